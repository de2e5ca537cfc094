package core

// lease is the time until which the ensemble cannot have expired the session.
// docs/guarantees.md has the argument in full.
//
// Being connected proves nothing, since a server answers pings by itself. Only a write
// that succeeds shows that a quorum still knew the session. Even that write does not
// reset the leader's expiry timer, because a follower reports its clients' activity
// only when the leader pings it, up to T/4 later. So a write sent at w gives a lease
// until the earlier of
//
//	w + T/2
//	a + 0.9 T
//
// Here a is when we sent the last thing that the leader must have heard of. That is the
// handshake, or the newest request or ping that was answered at least T/4 before w.
type lease struct {
	until     Time
	lastWrite Time           // when the last write that succeeded was sent
	reported  Time           // a, above
	recent    fifo[exchange] // those answered too lately to count as reported

	terms   int          // how many terms rest on the lease
	running bool         // it has been renewed since we began to beat, so a lapse means a bad server
	waiters fifo[*claim] // the claims that lack only a lease
}

// exchange is a request or a ping, and its answer.
type exchange struct{ sent, answered Time }

// onHandshake starts the lease's bookkeeping for a new link.
func (m *Machine) onHandshake(sent Time) {
	ls := &m.lease
	ls.reported = sent
	ls.recent.take() // the last server may never have reported these
	// This server may have granted a shorter timeout than the last.
	if m.setLease(min(ls.until, ls.lastWrite+m.link.timeout/2)); m.now >= m.lapseAt() {
		m.suspendTerms()
	}
}

func (in Pong) apply(m *Machine) {
	if m.link.is(in.Link) {
		m.noteDelay(in.Sent)
		m.noteActivity(in.Sent)
	}
}

// noteActivity records that the server has answered something sent at the given time.
func (m *Machine) noteActivity(sent Time) {
	ls, timeout := &m.lease, m.link.timeout
	// Skipping a sample can only shorten the lease, and keeps the list small.
	if ls.recent.len() == 0 || m.now-ls.recent.last().answered >= timeout/64 {
		ls.recent.push(exchange{sent: sent, answered: m.now})
	}
	// What is older than T counts for every write that can still succeed, since none of
	// those was sent more than T/2 ago.
	ls.countAsReported(m.now - timeout)
}

func (ls *lease) countAsReported(answeredBy Time) {
	for ls.recent.len() > 0 && ls.recent.first().answered <= answeredBy {
		e, _ := ls.recent.pop()
		ls.reported = max(ls.reported, e.sent)
	}
}

// renewLease extends the lease for a write that was sent at the given time.
func (m *Machine) renewLease(sent Time) {
	ls, timeout := &m.lease, m.link.timeout
	ls.countAsReported(sent - timeout/4)
	ls.lastWrite = sent
	m.setLease(max(ls.until, min(sent+timeout/2, ls.reported+timeout/10*9)))
	ls.running = len(m.beats.nodes) > 0 && ls.until > m.now
	for _, c := range ls.waiters.take() {
		c.awaitsLease = false
		m.markClaimsDirty(c)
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

// awaitLease has c advanced again at the next renewal.
func (m *Machine) awaitLease(c *claim) {
	if !c.awaitsLease {
		c.awaitsLease = true
		m.lease.waiters.push(c)
	}
}

// lapseAt returns when the lease's end must be acted on.
func (m *Machine) lapseAt() Time {
	if m.lease.terms > 0 || m.lease.running {
		return m.lease.until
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
