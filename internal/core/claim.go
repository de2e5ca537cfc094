package core

import (
	"fmt"
	"slices"

	"github.com/tenure-go/tenure/internal/seqnode"
)

// claim is one caller's wish to hold some paths. It takes them one after
// another, and is granted when it is at the front of them all.
type claim struct {
	id    ClaimID
	spec  Spec
	parts []part
	term  *term // from a grant until that term's work is known to have stopped

	left        bool // its scope has ended
	closing     bool
	err         error // why
	owed        int   // discarded tickets that have yet to go
	queued      bool  // Queued was emitted for its present place
	impatient   bool  // it gives up when someone is in the way
	interrupted bool  // a suspension has ended a term in its present place
	timer       timer // a lock's longest wait, or an election's rest between terms

	waiting           bool
	waitingSince      Time
	stirred, unleased bool
}

// part is a claim's progress on one path.
type part struct {
	*Part
	// gate is held only while ticket gets its place: a semaphore's mutex, or
	// the writer that a reader downgrades from.
	gate   *ticket
	ticket *ticket
}

func (in Join) apply(m *Machine) {
	if m.draining {
		m.emit(Done{Claim: in.Claim, Err: ErrClosed})
		return
	}
	c := &claim{id: in.Claim, spec: in.Spec, parts: make([]part, len(in.Spec.Parts)), impatient: in.Spec.Try}
	for i := range c.parts {
		c.parts[i].Part = &in.Spec.Parts[i]
	}
	m.claims[c.id] = c
	if m.nodeBytes+c.leastNodeBytes() > maxLogRecord {
		m.closeClaim(c, errTooManyNodes)
		return
	}
	if c.spec.MaxWait > 0 {
		m.timers.set(&c.timer, m.after(c.spec.MaxWait), func() { m.waitedOut(c) })
	}
	m.stirClaim(c)
}

// leastNodeBytes returns what c's new nodes will add to the session's total.
func (c *claim) leastNodeBytes() (total int) {
	for _, p := range c.parts {
		switch {
		case p.Under != 0:
		case p.Kind == seqnode.Lease:
			total += nodeBytes(p.Path + seqnode.LeaseDir)
		default:
			total += nodeBytes(p.Path)
		}
	}
	return total
}

// waitedOut gives a claim that nobody has blocked a moment more, so that a very
// short wait still takes a free lock.
func (m *Machine) waitedOut(c *claim) {
	giveUp := func() {
		m.closeClaim(c, fmt.Errorf("%w: no server answered in time: %w", ErrLocked, ErrSuspended))
	}
	if !m.link.up {
		giveUp()
		return
	}
	c.impatient = true
	m.stirClaim(c)
	for _, p := range c.parts {
		if p.ticket != nil && p.ticket.state == unborn {
			m.stirLine(p.ticket.line) // it may have been staying out
		}
	}
	m.timers.set(&c.timer, m.after(m.link.timeout/10), giveUp)
}

func (in Leave) apply(m *Machine) {
	if c := m.claims[in.Claim]; c != nil && !c.left {
		c.left = true
		m.closeClaim(c, in.Cause)
		m.startGrace(c)
	}
}

// closeClaim ends c's term and has c leave its lines once that is safe.
func (m *Machine) closeClaim(c *claim, err error) {
	if !c.closing {
		c.closing, c.err = true, err
	}
	if c.term != nil {
		m.end(c, err)
	}
	m.timers.stop(&c.timer)
	m.stirClaim(c)
}

// claimLost handles the loss of one of c's nodes.
func (m *Machine) claimLost(c *claim, cause error) {
	m.stirClaim(c)
	if c.term != nil && c.term.bound {
		m.termLost(c, cause)
	} else {
		m.withdraw(c, nil) // all or none: it starts again
	}
}

func (m *Machine) advanceClaim(c *claim) {
	if m.claims[c.id] != c {
		return
	}
	if c.term != nil && c.term.over() {
		m.retire(c)
	}
	switch {
	case c.term != nil && c.term.bound:
		// Its nodes stay while its work may be running.
		m.passOnRevocation(c)
	case c.closing:
		m.withdraw(c, nil)
		if c.owed == 0 {
			m.finish(c)
		}
	case c.spec.Requeue && c.timer.running(): // it rests
	case c.term != nil && c.spec.Grace == Never:
		// Its last work may never stop, and a new node would then block everyone.
	default:
		if first := m.climb(c); m.mustGiveWay(c, first) {
			m.emit(Warning{Text: "the link is too slow or unsteady to keep a hold; letting others go first", Path: m.shown(c.parts[0].Path)})
			m.health.benched = true
			m.withdraw(c, nil)
			m.stirClaim(c)
		} else if first && c.term == nil {
			m.grantIfLeased(c)
		}
	}
	m.setWaiting(c, !c.closing && (c.term == nil || c.term.ended != nil && c.spec.Requeue))
}

// climb takes c's next place, and reports whether it is at the front everywhere.
func (m *Machine) climb(c *claim) bool {
	for i := range c.parts {
		p := &c.parts[i]
		if p.ticket == nil && !m.enter(c, p) || !m.passed(c, p, p.ticket) {
			return false
		}
		if p.gate != nil {
			m.drop(c, []*ticket{p.gate}, nil)
			p.gate = nil
		}
	}
	return true
}

// enter gives p its ticket, unless it must wait at its gate first.
func (m *Machine) enter(c *claim, p *part) bool {
	if p.Kind == seqnode.Lease && c.impatient && p.gate != nil && !m.atFront(p.gate) {
		m.drop(c, []*ticket{p.gate}, nil)
		p.gate = nil
	}
	if p.gate == nil {
		held, err := m.heldAbove(p)
		switch {
		case err != nil:
			m.closeClaim(c, err)
			return false
		case held != nil:
			held.claims = append(held.claims, c)
			if held.kind == p.Kind {
				p.ticket = held
				return true
			}
			p.gate = held
		case p.Kind == seqnode.Lease && !c.impatient:
			// A claim that waits no longer skips the gate, where it could not tell one
			// who passes from one who waits. Counting the leases ahead is safe without it.
			p.gate = m.newTicket(c, p.Part, p.Path+seqnode.GateDir, seqnode.Mutex)
		}
	}
	if p.gate != nil && !m.passed(c, p, p.gate) {
		return false
	}
	if p.Kind == seqnode.Lease {
		p.ticket = m.newTicket(c, p.Part, p.Path+seqnode.LeaseDir, p.Kind)
	} else {
		p.ticket = m.newTicket(c, p.Part, p.Path, p.Kind)
		p.ticket.writer = p.gate
	}
	return true
}

// heldAbove returns the ticket of the unreleased term that p is under, if any.
func (m *Machine) heldAbove(p *part) (*ticket, error) {
	above := m.claims[p.Under]
	if above == nil || above.term == nil || above.term.released {
		return nil, nil
	}
	if above.term.ended != nil {
		return nil, above.term.ended
	}
	i := slices.IndexFunc(above.parts, func(q part) bool { return q.Path == p.Path })
	return above.parts[i].ticket, nil
}

func (m *Machine) passed(c *claim, p *part, t *ticket) bool {
	if m.atFront(t) {
		return true
	}
	if c.impatient && t.blocked {
		m.closeClaim(c, fmt.Errorf("%w: %q is held", ErrLocked, m.shown(p.Path)))
	}
	return false
}

// withdraw takes c out of every line, the last entered first.
func (m *Machine) withdraw(c *claim, whenGone func(evicted bool)) {
	var tickets []*ticket
	for i := len(c.parts) - 1; i >= 0; i-- {
		p := &c.parts[i]
		for _, t := range [...]*ticket{p.ticket, p.gate} {
			if t != nil {
				tickets = append(tickets, t)
			}
		}
		p.ticket, p.gate = nil, nil
	}
	c.queued, c.interrupted = false, false
	m.drop(c, tickets, whenGone)
}

// drop lets go of tickets, and discards those that no other claim shares.
func (m *Machine) drop(c *claim, tickets []*ticket, whenGone func(evicted bool)) {
	tickets = slices.DeleteFunc(tickets, func(t *ticket) bool {
		t.claims = slices.DeleteFunc(t.claims, func(other *claim) bool { return other == c })
		return len(t.claims) > 0
	})
	if len(tickets) == 0 {
		if whenGone != nil {
			whenGone(false)
		}
		return
	}
	c.owed++
	left, anyEvicted := len(tickets), false
	m.discardInOrder(tickets, func(evicted bool) {
		anyEvicted = anyEvicted || evicted
		if left--; left > 0 {
			return
		}
		if whenGone != nil {
			whenGone(anyEvicted)
		}
		c.owed--
		m.stirClaim(c)
	})
}

// discardInOrder keeps the order of the deletes even if the first node is still
// being made: a pending lease must go before its gate opens to the next.
func (m *Machine) discardInOrder(tickets []*ticket, each func(evicted bool)) {
	if first := tickets[0]; first.state == creating && len(tickets) > 1 {
		m.discard(first, func(evicted bool) {
			each(evicted)
			m.discardInOrder(tickets[1:], each)
		})
		return
	}
	for _, t := range tickets {
		m.discard(t, each)
	}
}

func (m *Machine) finish(c *claim) {
	if c.term != nil {
		m.stopTimers(c.term)
	}
	delete(m.claims, c.id)
	m.emit(Done{Claim: c.id, Err: c.err})
}

func (m *Machine) setWaiting(c *claim, waiting bool) {
	switch {
	case waiting && !c.waiting:
		m.stats.Waiters++
		c.waitingSince = m.now
	case !waiting && c.waiting:
		m.stats.Waiters--
		m.stats.WaitTime += m.now - c.waitingSince
	}
	c.waiting = waiting
}
