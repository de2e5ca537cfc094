package core

import "github.com/tenure-go/tenure/internal/wire"

// lease is the time until which the ensemble cannot have expired the session.
//
// Being connected proves nothing, since a server answers pings by itself. Only
// a write that succeeds shows that a quorum still knew the session. Even that
// does not reset the leader's expiry timer: a follower reports its clients'
// activity only when the leader pings it, up to T/4 later. So a write sent at w
// gives a lease until the earlier of
//
//	w + T/2
//	a + 0.9 T
//
// where a is when we sent the handshake, or the newest request or ping that was
// answered at least T/4 before w and so was reported before the write passed.
type lease struct {
	until     Time
	lastWrite Time           // when the last write that succeeded was sent
	reported  Time           // a, above
	recent    fifo[exchange] // answered too lately to count as reported

	keepers []*ticket // at the front of a line or next in it: we beat for them
	terms   int       // terms that rest on the lease
	beating bool      // a beat is on its way
	running bool      // renewed since we began to beat

	beats     int      // how many have been sent
	toCheck   []string // nodes that audits ask the beats to check
	lastCheck Time     // when a beat last left none of those over
}

type exchange struct{ sent, answered Time }

func (m *Machine) shookHands(sent Time) {
	ls := &m.lease
	ls.reported = sent
	ls.recent.take() // the last server may never have reported these
	// This server may have granted a shorter timeout than the last.
	m.setLease(min(ls.until, ls.lastWrite+m.link.timeout/2))
	if m.now >= m.lapseAt() {
		m.suspendTerms()
	}
}

func (in Pong) apply(m *Machine) {
	if m.link.is(in.Link) {
		m.noteDelay(in.Sent)
		m.heard(in.Sent)
	}
}

// heard notes that the server has answered something sent at the given time.
func (m *Machine) heard(sent Time) {
	ls, timeout := &m.lease, m.link.timeout
	// Skipping a sample only shortens the lease, and keeps the list small.
	if ls.recent.len() == 0 || m.now-ls.recent.last().answered >= timeout/64 {
		ls.recent.push(exchange{sent: sent, answered: m.now})
	}
	// No write that can still succeed was sent more than T/2 ago.
	ls.countAsReported(m.now - timeout)
}

func (ls *lease) countAsReported(answeredBy Time) {
	for ls.recent.len() > 0 && ls.recent.first().answered <= answeredBy {
		e, _ := ls.recent.pop()
		ls.reported = max(ls.reported, e.sent)
	}
}

// renew extends the lease for a write that was sent at the given time.
func (m *Machine) renew(sent Time) {
	ls, timeout := &m.lease, m.link.timeout
	ls.countAsReported(sent - timeout/4)
	ls.lastWrite = sent
	m.setLease(max(ls.until, min(sent+timeout/2, ls.reported+timeout/10*9)))
	ls.running = len(ls.keepers) > 0 && ls.until > m.now
	for _, c := range m.unleased.take() {
		c.unleased = false
		m.stirClaim(c)
	}
}

func (m *Machine) setLease(until Time) {
	if until != m.lease.until {
		m.lease.until = until
		m.emit(Leased{Until: until})
	}
}

// leaseIsAmple reports whether a new term would last until the next renewal.
func (m *Machine) leaseIsAmple() bool { return m.lease.until-m.now >= m.link.timeout/4 }

// awaitLease stirs c at the next renewal.
func (m *Machine) awaitLease(c *claim) {
	if !c.unleased {
		c.unleased = true
		m.unleased.push(c)
	}
}

// keep makes the session beat for as long as t stands in line.
func (ls *lease) keep(t *ticket) {
	if t.keeper == 0 {
		ls.keepers = append(ls.keepers, t)
		t.keeper = len(ls.keepers)
	}
}

func (ls *lease) unkeep(t *ticket) {
	if t.keeper == 0 {
		return
	}
	n := len(ls.keepers) - 1
	last := ls.keepers[n]
	ls.keepers[t.keeper-1], last.keeper = last, t.keeper
	ls.keepers[n], t.keeper = nil, 0
	ls.keepers = ls.keepers[:n]
	if n == 0 {
		ls.running, ls.toCheck = false, nil
	}
}

// beatAt is when the next beat is due. Each is a logged transaction, so a session
// beats only while it holds or is next. Any write stands in for a beat that has no
// node to check for an audit.
func (m *Machine) beatAt() Time {
	ls := &m.lease
	switch {
	case !m.link.up || ls.beating || len(ls.keepers) == 0:
		return Never
	case len(ls.toCheck) > 0:
		return min(ls.lastWrite, ls.lastCheck) + m.link.timeout/6
	}
	return ls.lastWrite + m.link.timeout/6
}

// beat checks a node of our own, the one kind that ACLs surely let us read. It
// takes those in turn, and so in time finds one whose deletion went untold.
func (m *Machine) beat() {
	if m.now < m.beatAt() {
		return
	}
	ls := &m.lease
	t := ls.keepers[ls.beats%len(ls.keepers)]
	steps := []wire.Request{check(t.node)}
	for size := 0; len(ls.toCheck) > 0 && size < LargeFrame/2; ls.toCheck = ls.toCheck[1:] {
		steps = append(steps, check(ls.toCheck[0]))
		size += steps[len(steps)-1].Size(0)
	}
	if len(ls.toCheck) == 0 {
		ls.lastCheck = m.now
	}
	ls.beats, ls.beating = ls.beats+1, true
	m.send(beatLane, multi(steps...), func(r *wire.Reply) {
		ls.beating = false
		if r.Code == wire.OK || r.Code.Unanswered() {
			return
		}
		// Reads show what is wrong with the others, and leave the next beat free to pass.
		for _, step := range steps[max(r.Failed, 1):] {
			ls.toCheck = append(ls.toCheck, step.Path)
		}
		for _, node := range ls.toCheck {
			m.readAgain(node)
		}
		switch ls.toCheck = nil; {
		case r.Failed > 0:
		case r.Code == wire.NoNode:
			m.nodeGone(t.node)
		default:
			m.refuseTicket(t, m.refusal("check", t.node, r.Code))
		}
	})
}

func (m *Machine) lapseAt() Time {
	if m.lease.terms > 0 || m.lease.running {
		return m.lease.until
	}
	return Never
}

// lapse ends every term, and leaves a server that cannot renew the lease.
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
	if c, t := m.termOf(in.Claim, in.Term); c != nil && t.pinned {
		m.lapse()
	}
}
