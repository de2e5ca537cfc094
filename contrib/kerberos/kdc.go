package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/oiweiwei/gokrb5.fork/v9/client"
	"github.com/oiweiwei/gokrb5.fork/v9/config"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/etypeID"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/nametype"
	"github.com/oiweiwei/gokrb5.fork/v9/krberror"
	"github.com/oiweiwei/gokrb5.fork/v9/messages"
	"github.com/oiweiwei/gokrb5.fork/v9/types"

	"github.com/tenure-go/tenure"
)

// How long one KDC may take before the next is tried. When all have failed over UDP they are
// tried over TCP, where the library waits 5 s for an answer.
const (
	udpPatience  = time.Second
	dialPatience = 3 * time.Second
)

// aesTypes are the types of key whose GSSAPI tokens have the form of RFC 4121, best first.
var aesTypes = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96,
	etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128,
}

// kdc asks the KDCs for tickets. It uses only the library's single exchanges, because the
// library's own logins renew on goroutines that no context can end.
type kdc struct {
	conf      *config.Config
	lookupSRV func(ctx context.Context, service, proto, name string) (string, []*net.SRV, error)
}

// logIn gets a ticket-granting ticket with a principal's own keys.
func (k *kdc) logIn(ctx context.Context, who principal, keys []types.EncryptionKey) (*ticket, error) {
	return k.ask(ctx, who, who.realm, func(cl *client.Client) (messages.KDCRepFields, error) {
		// The KDC answers under the first type for which it has our key, and may need one of
		// the others for the new ticket's key.
		var kinds []int32
		for _, key := range keys {
			kinds = appendNew(kinds, key.KeyType)
		}
		cl.Config.LibDefaults.DefaultTktEnctypeIDs = appendNew(kinds, aesTypes...)
		cl.Credentials.WithEncryptionKey(keys...)
		request, err := messages.NewASReqForTGT(who.realm, cl.Config, cl.Credentials.CName())
		if err != nil {
			return messages.KDCRepFields{}, err
		}
		reply, err := cl.ASExchange(who.realm, request, 0)
		return reply.KDCRepFields, err
	})
}

// renew extends a renewable ticket-granting ticket.
func (k *kdc) renew(ctx context.Context, tgt *ticket) (*ticket, error) {
	return k.grant(ctx, tgt, principal{"krbtgt/" + tgt.client.realm, tgt.client.realm}, true)
}

// serviceTicket gets a ticket for a service in our realm, or in one that trusts ours directly.
func (k *kdc) serviceTicket(ctx context.Context, tgt *ticket, service principal) (_ *ticket, err error) {
	_, host, _ := strings.Cut(service.name, "/")
	home := tgt.client.realm
	if service.realm = cmp.Or(service.realm, k.conf.ResolveRealm(host), home); service.realm != home {
		if tgt, err = k.grant(ctx, tgt, principal{"krbtgt/" + service.realm, home}, false); err != nil {
			return nil, err
		}
	}
	return k.grant(ctx, tgt, service, false)
}

func (k *kdc) grant(ctx context.Context, tgt *ticket, service principal, renewal bool) (*ticket, error) {
	return k.ask(ctx, tgt.client, service.realm, func(cl *client.Client) (messages.KDCRepFields, error) {
		name := types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, service.name)
		_, reply, err := cl.TGSREQGenerateAndExchange(name, service.realm, tgt.Ticket, tgt.key, renewal)
		return reply.KDCRepFields, err
	})
}

// ask makes one exchange with a realm's KDCs. Its error wraps tenure.ErrNoAuth if one answered.
func (k *kdc) ask(ctx context.Context, who principal, realm string, exchange func(*client.Client) (messages.KDCRepFields, error)) (_ *ticket, err error) {
	defer survive(&err, "the KDC's answer")
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conf, err := k.confFor(ctx, realm)
	if err != nil {
		return nil, err
	}
	// Active Directory fails the library's check for FAST, which we do not use.
	cl := client.NewWithPassword(who.name, who.realm, "", conf, client.Dialer(dialer{ctx}), client.DisablePAFXFAST(true))
	defer cl.Destroy() // a referral to another realm starts a goroutine
	reply, err := exchange(cl)
	if failure, ok := errors.AsType[krberror.Krberror](err); ok && failure.RootCause == krberror.NetworkingError {
		return nil, fmt.Errorf("no answer from the KDC: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("%w: the KDC did not grant it to %s: %w", tenure.ErrNoAuth, who, err)
	}
	part := reply.DecryptedEncPart
	return &ticket{Ticket: reply.Ticket, key: part.Key, client: who, start: time.Now().Round(0), end: part.EndTime, renewUntil: part.RenewTill}, nil
}

// confFor returns a configuration that lists the realm's KDCs. If krb5.conf has none it finds
// them in DNS, which the library would do without a context.
func (k *kdc) confFor(ctx context.Context, realm string) (*config.Config, error) {
	conf := *k.conf
	conf.LibDefaults.DNSLookupKDC, conf.LibDefaults.DefaultTGSEnctypeIDs = false, aesTypes
	if slices.ContainsFunc(conf.Realms, func(r config.Realm) bool { return r.Realm == realm && len(r.KDC) > 0 }) {
		return &conf, nil
	}
	if !k.conf.LibDefaults.DNSLookupKDC {
		return nil, fmt.Errorf("%w: krb5.conf has no KDC for the realm %q, and turns dns_lookup_kdc off", tenure.ErrNoAuth, realm)
	}
	_, records, err := k.lookupSRV(ctx, "kerberos", "tcp", realm)
	if len(records) == 0 {
		return nil, fmt.Errorf("neither krb5.conf nor DNS has a KDC for the realm %q: %w", realm, err)
	}
	found := config.Realm{Realm: realm}
	for _, r := range records {
		found.KDC = append(found.KDC, net.JoinHostPort(r.Target, strconv.Itoa(int(r.Port))))
	}
	conf.Realms = append(slices.DeleteFunc(slices.Clone(conf.Realms), func(r config.Realm) bool { return r.Realm == realm }), found)
	return &conf, nil
}

// dialer gives the library connections that are closed when ctx ends.
type dialer struct{ ctx context.Context }

func (d dialer) Dial(network, addr string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialPatience}).DialContext(d.ctx, network, addr)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(d.ctx, func() { _ = conn.Close() })
	if udp, ok := conn.(*net.UDPConn); ok {
		return briefUDP{udp}, nil
	}
	return conn, nil
}

// briefUDP keeps a dead KDC from costing 5 s whenever it is tried ahead of a live one.
type briefUDP struct{ *net.UDPConn }

func (c briefUDP) SetDeadline(time.Time) error {
	return c.UDPConn.SetDeadline(time.Now().Add(udpPatience))
}

// survive is deferred around the library's parsers, which panic on some damaged input.
func survive(err *error, what string) {
	if recover() != nil {
		*err = fmt.Errorf("%s is damaged", what)
	}
}
