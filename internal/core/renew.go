package core

import "github.com/tenure-go/tenure/internal/core/fifo"

// reliance is what depends on the lease. Package lease works out when that ends.
type reliance struct {
	terms     int                // how many terms rest on it
	renewing  bool               // it has been renewed since we began to beat, so a lapse means a bad server
	waiters   fifo.Queue[*claim] // the claims that lack only a lease
	announced Time               // its end, as Leased last gave it
}

// renewLease extends the lease for a write that was sent at the given time.
func (m *Machine) renewLease(sent Time) {
	m.lease.Written(sent)
	m.announceLease()
	m.onLease.renewing = len(m.beats.nodes) > 0 && m.lease.Until() > m.now
	for _, c := range m.onLease.waiters.Take() {
		c.awaitsLease = false
		m.markClaimsDirty(c)
	}
}

func (m *Machine) announceLease() {
	if until := m.lease.Until(); until != m.onLease.announced {
		m.onLease.announced = until
		m.emit(Leased{Until: until})
	}
}

// awaitLease has c advanced again at the next renewal.
func (m *Machine) awaitLease(c *claim) {
	if !c.awaitsLease {
		c.awaitsLease = true
		m.onLease.waiters.Push(c)
	}
}

// lapseAt returns when the lease's end must be acted on.
func (m *Machine) lapseAt() Time {
	if m.onLease.terms > 0 || m.onLease.renewing {
		return m.lease.Until()
	}
	return Never
}

// lapse ends every term, and leaves the server that could not renew the lease.
func (m *Machine) lapse() {
	if m.link.up {
		m.suspend(errLapsed)
	}
	m.suspendTerms()
}

func (m *Machine) suspendTerms() {
	for _, c := range inOrder(m.claims) {
		m.suspendTerm(c)
	}
}

func (in Lapsed) apply(m *Machine) {
	if c, t := m.termOf(in.Claim, in.Term); c != nil && !t.doubted {
		m.lapse()
	}
}
