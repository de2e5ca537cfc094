package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/oiweiwei/gokrb5.fork/v9/types"

	"github.com/tenure-go/tenure"
)

// maxHops ends a walk between realms that refer us to each other.
const maxHops = 10

// kdc asks the KDCs for tickets. It uses only the library's messages and ciphers, because the
// library's own client renews on goroutines that no context can end.
type kdc struct {
	conf      *krb5Conf
	lookupSRV func(ctx context.Context, service, proto, name string) (string, []*net.SRV, error)
}

// logIn gets a ticket-granting ticket with a principal's own keys.
func (k *kdc) logIn(ctx context.Context, who principal, keys []types.EncryptionKey) (*ticket, error) {
	kdcs, err := k.locate(ctx, who.realm)
	if err != nil {
		return nil, err
	}
	t, err := k.logInAt(ctx, kdcs, who, keys)
	primaries := k.conf.primaryKDCs(who.realm)
	if errors.Is(err, tenure.ErrNoAuth) && len(primaries) > 0 && !slices.Equal(primaries, kdcs) {
		// A replica may not have heard of a new key yet.
		second, secondErr := k.logInAt(ctx, primaries, who, keys)
		if secondErr == nil {
			return second, nil
		}
	}
	return t, err
}

// renew extends a renewable ticket-granting ticket.
func (k *kdc) renew(ctx context.Context, tgt *ticket) (*ticket, error) {
	return k.grant(ctx, tgt, "krbtgt/"+tgt.client.realm, true)
}

// serviceTicket gets a ticket for a service. If nothing gives its realm, then it asks our own
// realm, which may refer us to another, and after that the realm that is named after the host's domain.
func (k *kdc) serviceTicket(ctx context.Context, tgt *ticket, service principal) (*ticket, error) {
	_, host, _ := strings.Cut(service.name, "/")
	realm := cmp.Or(service.realm, k.conf.realmOf(host))
	t, err := k.ticketIn(ctx, tgt, cmp.Or(realm, tgt.client.realm), service.name)
	guess := k.conf.guessRealm(host)
	if realm != "" || !errors.Is(err, tenure.ErrNoAuth) || guess == "" || guess == tgt.client.realm {
		return t, err
	}
	t, guessErr := k.ticketIn(ctx, tgt, guess, service.name)
	switch {
	case guessErr == nil:
		return t, nil
	case errors.Is(guessErr, tenure.ErrNoAuth):
		return nil, err // which says more than the refusal of a guess
	}
	return nil, fmt.Errorf("the realm %s refused it, and on the way to %s: %w", tgt.client.realm, guess, guessErr)
}

// ticketIn goes from our realm to another, and gets a ticket there or wherever it is referred.
func (k *kdc) ticketIn(ctx context.Context, tgt *ticket, realm, service string) (_ *ticket, err error) {
	path := k.conf.trustPath(tgt.client.realm, realm)
	arrived := false
	for range maxHops {
		arrived = arrived || tgt.opens() == realm
		if arrived {
			tgt, err = k.grant(ctx, tgt, service, false)
		} else {
			tgt, err = k.advance(ctx, tgt, path[slices.Index(path, tgt.opens())+1:])
		}
		if err != nil || tgt.opens() == "" {
			return tgt, err
		}
	}
	return nil, fmt.Errorf("%w: the KDCs referred us on more than %d times", tenure.ErrNoAuth, maxHops)
}

// advance gets a ticket-granting ticket for the farthest realm of a path that will have us.
// The KDC may give one for another realm on the way instead.
func (k *kdc) advance(ctx context.Context, tgt *ticket, path []string) (t *ticket, err error) {
	for _, realm := range slices.Backward(path) {
		t, err = k.grant(ctx, tgt, "krbtgt/"+realm, false)
		if !errors.Is(err, tenure.ErrNoAuth) {
			break
		}
	}
	return t, err
}

// survive is deferred around the library's parsers, which panic on some damaged input.
func survive(err *error, what string) {
	if recover() != nil {
		*err = fmt.Errorf("%s is damaged", what)
	}
}
