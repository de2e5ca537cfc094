package kerberos

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/oiweiwei/gokrb5.fork/v9/messages"
	"github.com/oiweiwei/gokrb5.fork/v9/types"
)

// After a failure, the pause before the KDC is asked again doubles between these.
const (
	minPause = time.Second
	maxPause = time.Minute
)

// A ticket is for a service or for the KDC itself, and never changes. Its times have no
// monotonic reading, since it also ages while the machine sleeps.
type ticket struct {
	messages.Ticket
	key                    types.EncryptionKey
	client                 principal
	start, end, renewUntil time.Time
}

// opens returns the realm whose KDCs take a ticket-granting ticket. For any other it returns "".
func (t *ticket) opens() string {
	name := t.SName.NameString
	if len(name) != 2 || name[0] != "krbtgt" {
		return ""
	}
	return name[1]
}

// present returns the AP request of RFC 4120, section 3.2, which shows that we have the
// ticket's key and vouches for a checksum. It also returns the sequence number that it chose.
func (t *ticket) present(sum types.Checksum) (data []byte, sequence int64, err error) {
	authenticator, err := types.NewAuthenticator(t.client.realm, t.client.kerberosName())
	if err != nil {
		return nil, 0, err
	}
	authenticator.Cksum = sum
	request, err := messages.NewAPReq(t.Ticket, t.key, authenticator)
	if err != nil {
		return nil, 0, err
	}
	data, err = request.Marshal()
	return data, authenticator.SeqNumber, err
}

func (t *ticket) valid() bool { return t != nil && time.Now().Before(t.end) }

func (t *ticket) halfLife() time.Time { return t.start.Add(t.end.Sub(t.start) / 2) }

func (t *ticket) fresh() bool { return t != nil && time.Now().Before(t.halfLife()) }

// tickets keeps the latest ticket for each service.
type tickets struct {
	// turn is held while the KDC is asked, and guards the three fields below it. Whoever has
	// a valid ticket does not wait for it, so a slow KDC holds up no reconnect.
	turn  chan struct{}
	kdc   *kdc
	login login
	tgt   *ticket

	mu    sync.Mutex
	slots map[principal]slot
}

// A slot is what is known of one service.
type slot struct {
	ticket  *ticket
	refused bool // a server has refused a ticket, and none has accepted one since

	tried time.Time     // when the KDC was last asked
	err   error         // of that attempt
	pause time.Duration // the least time from then until the next renewal
}

func newTickets(k *kdc, l login) *tickets {
	return &tickets{turn: make(chan struct{}, 1), kdc: k, login: l, slots: make(map[principal]slot)}
}

// due reports whether the ticket should be replaced now. One that was refused may be for a
// key that the server no longer has. It stays in use meanwhile, since the KDC may be down.
func (s slot) due() bool { return (s.refused || !s.ticket.fresh()) && time.Since(s.tried) >= s.pause }

// needed reports whether a dial has to ask the KDC.
func (s slot) needed() bool { return !s.ticket.valid() && time.Since(s.tried) >= minPause }

// get returns a ticket for a dial.
func (ts *tickets) get(ctx context.Context, service principal) (*ticket, error) {
	if err := ts.fetchIf(ctx, service, slot.needed); err != nil {
		return nil, err
	}
	s := ts.slot(service)
	if !s.ticket.valid() && s.err != nil {
		return nil, s.err
	}
	return s.ticket, nil
}

func (ts *tickets) renew(ctx context.Context, service principal) error {
	return ts.fetchIf(ctx, service, slot.due)
}

// judged takes note of what a server has made of a ticket.
func (ts *tickets) judged(service principal, accepted bool) {
	ts.update(service, func(s *slot) { s.refused = !accepted })
}

// fetchIf gets a new ticket if the service's slot wants one, also after the wait for our turn.
func (ts *tickets) fetchIf(ctx context.Context, service principal, wanted func(slot) bool) (err error) {
	if !wanted(ts.slot(service)) {
		return nil
	}
	unanswered := func() error {
		return fmt.Errorf("kerberos: no ticket for %s: no answer from the KDC in time", service)
	}
	select {
	case ts.turn <- struct{}{}:
		defer func() { <-ts.turn }()
	case <-ctx.Done():
		return unanswered()
	}
	if !wanted(ts.slot(service)) {
		return nil
	}
	t, err := ts.fetch(ctx, service)
	if err != nil && ctx.Err() != nil {
		return unanswered() // it is not recorded, so a renewal that has more time goes next
	}
	if err != nil {
		err = fmt.Errorf("kerberos: no ticket for %s: %w", service, err)
	}
	ts.update(service, func(s *slot) {
		s.tried, s.err, s.pause = time.Now(), err, min(max(2*s.pause, minPause), maxPause)
		if err == nil {
			s.ticket = t
			if !s.refused {
				s.pause = 0
			}
		}
	})
	return err
}

func (ts *tickets) fetch(ctx context.Context, service principal) (*ticket, error) {
	tgt, err := ts.login.tgt(ctx, ts.kdc, ts.tgt)
	if err != nil {
		return nil, err
	}
	ts.tgt = tgt
	return ts.kdc.serviceTicket(ctx, tgt, service)
}

func (ts *tickets) slot(service principal) slot {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	return ts.slots[service]
}

func (ts *tickets) update(service principal, change func(*slot)) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	s := ts.slots[service]
	change(&s)
	ts.slots[service] = s
}
