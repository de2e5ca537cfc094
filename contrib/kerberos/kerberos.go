// Package kerberos lets a tenure Session authenticate with Kerberos, through the SASL
// mechanism GSSAPI. Give the result of [New] to [tenure.WithSASL].
//
// While a Session lives, it keeps a ticket for each of its servers and replaces it when half
// of its life has gone. So a reconnect needs no KDC, and a connection that is up needs no
// ticket. If one KDC is unavailable, or silent for a second, the next is asked. If all fail, the
// Session warns, and asks again after a pause that grows from a second to a minute. A ticket
// that a server refuses is replaced, in case the server's key has changed.
//
// Only AES keys are used, and under GODEBUG=fips140=only just the types aes256-sha2 and
// aes128-sha2. The messages and ciphers are those of github.com/oiweiwei/gokrb5.fork/v9.
//
// # krb5.conf
//
// The file has MIT's format, with include and includedir. DNS is asked for the KDCs of a realm
// that it lacks. These settings are used, and all others are ignored:
//
//   - in libdefaults: default_ccache_name, default_realm, dns_lookup_kdc, dns_fallback,
//     realm_try_domains, ticket_lifetime and udp_preference_limit
//   - in realms: kdc (an address, a Unix socket or an HTTPS proxy), primary_kdc, master_kdc
//     and http_anchors
//   - all of domain_realm and capaths
package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/oiweiwei/gokrb5.fork/v9/iana/nametype"
	"github.com/oiweiwei/gokrb5.fork/v9/types"

	"github.com/tenure-go/tenure"
)

// Config says who we are, and who the servers are. Its zero value uses the tickets that
// kinit has left. Set at most one of Keytab, KeytabFunc and Cache.
type Config struct {
	// Keytab names a keytab file. It is read again at each login, so it may be replaced.
	// If it is then missing or damaged, the old keys are kept.
	Keytab string
	// KeytabFunc gives a keytab's contents at each login. It must return quickly.
	KeytabFunc func() []byte
	// Principal chooses among those of a keytab that has several, as "app" or "app@REALM".
	Principal string

	// Cache names a ticket cache of the type FILE or DIR. The default is the one that klist shows.
	// It is read again at each renewal, and never written. A renewable ticket is renewed in
	// memory for as long as the KDC allows; after that, something must run kinit again.
	Cache string

	// Service is the servers' principal. The default is "zookeeper/_HOST", where _HOST stands
	// for a server's name in the connect string, in lower case and not looked up in DNS. A
	// name with no slash gets "/_HOST" added. Without "@REALM" at its end, the realm is the
	// one that krb5.conf gives the host. Failing that it is our own, or one to which our KDC
	// refers us, or the one that is named after the host's domain.
	Service string

	// Krb5Conf names the file that lists the KDCs, in the format of MIT Kerberos. The default
	// is the list of files in $KRB5_CONFIG, or else /etc/krb5.conf.
	Krb5Conf string
}

// A Mechanism is a [tenure.Renewer] for Kerberos. It has no goroutine of its own, needs no
// closing, and may serve several Sessions.
type Mechanism struct {
	service principal // may have _HOST in its name, and may lack a realm
	tickets *tickets
}

// New reads the files that cfg names, and does not contact the KDC. Its errors wrap
// [tenure.ErrInvalidOption].
//
// If the KDC then refuses us, or a server refuses our ticket, [tenure.Connect] fails with
// [tenure.ErrNoAuth]. If no KDC answers, Connect tries until its context ends.
func New(cfg Config) (*Mechanism, error) {
	service, serviceErr := parseService(cfg.Service)
	conf, err := readKrb5Conf(cfg.Krb5Conf)
	var login login
	if err == nil {
		login, err = newLogin(cfg, conf)
	}
	err = cmp.Or(serviceErr, err)
	if err != nil {
		return nil, fmt.Errorf("%w: kerberos: %w", tenure.ErrInvalidOption, err)
	}
	return &Mechanism{service, newTickets(&kdc{conf: conf, lookupSRV: net.DefaultResolver.LookupSRV}, login)}, nil
}

// Start is for the Session to call, as [tenure.Mechanism] describes.
func (m *Mechanism) Start(ctx context.Context, server string) (token []byte, next func(reply []byte) ([]byte, error), err error) {
	service := m.serviceOf(server)
	t, err := m.tickets.get(ctx, service)
	if err != nil {
		return nil, nil, err
	}
	x := &exchange{ticket: t, service: service, judged: func(accepted bool) { m.tickets.judged(service, accepted) }}
	token, err = x.first()
	return token, x.next, err
}

// Renew is for the Session to call, as [tenure.Renewer] describes.
func (m *Mechanism) Renew(ctx context.Context, servers []string) (err error) {
	for _, server := range servers {
		err = cmp.Or(err, m.tickets.renew(ctx, m.serviceOf(server)))
	}
	return err
}

func (m *Mechanism) serviceOf(server string) principal {
	host, _, _ := net.SplitHostPort(server)
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	return principal{strings.ReplaceAll(m.service.name, "_HOST", host), m.service.realm}
}

// A principal is a name such as "zookeeper/zk1", and its realm if that is known.
type principal struct{ name, realm string }

func parsePrincipal(text string) principal {
	text = strings.TrimSpace(text)
	if at := strings.LastIndex(text, "@"); at >= 0 {
		return principal{text[:at], text[at+1:]}
	}
	return principal{name: text}
}

func (p principal) String() string { return strings.TrimSuffix(p.name+"@"+p.realm, "@") }

func (p principal) kerberosName() types.PrincipalName {
	return types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, p.name)
}

func parseService(text string) (principal, error) {
	p := parsePrincipal(cmp.Or(text, "zookeeper"))
	if !strings.Contains(p.name, "/") {
		p.name += "/_HOST"
	}
	if strings.HasPrefix(p.name, "/") || strings.HasSuffix(p.name, "/") {
		return principal{}, errors.New("the service must be like zookeeper, zookeeper/_HOST or zookeeper/zk.example.com@REALM")
	}
	return p, nil
}
