package core

import (
	"cmp"
	"errors"
	"slices"
)

// term is one grant. It ends when its work must stop, is over when that work
// has stopped or had its grace, and is settled when its outcome is known.
type term struct {
	id      TermID
	tickets []*ticket
	ended   error // why its work must stop
	doubt   error // why exclusion may not have lasted

	bound    bool // the claim still stands on these tickets
	pinned   bool // it vouches for them: it is in no doubt, and not over
	leased   bool // it counts among the lease's terms
	resumes  bool // the claim's next term may have the same node
	revoked  bool
	released bool
	overdue  bool
	settled  bool
	calls    int // guarded requests on their way

	grace, nag timer
}

// over also waits for guarded requests, so that none takes effect after a
// successor in this session has been granted.
func (t *term) over() bool { return (t.released || t.overdue) && t.calls == 0 }

func (m *Machine) termOf(claimID ClaimID, id TermID) (*claim, *term) {
	if c := m.claims[claimID]; c != nil && c.term != nil && c.term.id == id {
		return c, c.term
	}
	return nil, nil
}

func (m *Machine) grantIfLeased(c *claim) {
	reentry := !slices.ContainsFunc(c.parts, func(p part) bool { return p.ticket.holders == 0 })
	switch {
	case !m.link.up && !c.spec.Tolerate:
	case reentry || m.leaseIsAmple():
		m.grant(c)
	default:
		m.awaitLease(c)
	}
}

func (m *Machine) grant(c *claim) {
	t := &term{id: TermID(m.nextSerial()), tickets: make([]*ticket, len(c.parts)), bound: true, pinned: true, leased: true}
	nodes := make([]Held, len(c.parts))
	for i, p := range c.parts {
		p.ticket.holders++
		t.tickets[i] = p.ticket
		nodes[i] = Held{Node: p.ticket.node, Token: p.ticket.token}
	}
	c.term = t
	m.timers.stop(&c.timer)
	m.lease.terms++
	m.stats.Grants++
	m.stats.Holds++
	m.emit(Granted{Claim: c.id, Term: t.id, Nodes: nodes})
	m.passOnRevocation(c)
}

func (m *Machine) passOnRevocation(c *claim) {
	t := c.term
	if t.ended == nil && !t.revoked && slices.ContainsFunc(t.tickets, func(tk *ticket) bool { return tk.revoked }) {
		t.revoked = true
		m.emit(Revoked{Term: t.id})
	}
}

// end is the one place where a term's work is told to stop.
func (m *Machine) end(c *claim, cause error) {
	t := c.term
	if t.ended != nil {
		return
	}
	t.ended = cause
	m.stats.Holds--
	m.emit(Ended{Term: t.id, Cause: cause})
	if !t.released {
		m.timers.set(&t.nag, m.after(m.link.timeout), func() {
			if !t.grace.running() && !t.overdue { // the grace has a warning of its own
				m.emit(Warning{Text: "a hold has ended but is not released", Path: m.shown(c.parts[0].Path), Err: cause})
			}
		})
	}
	switch {
	case c.closing:
	case c.spec.Requeue:
		m.startGrace(c)
	case t.released:
		c.closing = true
	default:
		c.closing, c.err = true, cause
	}
	m.stirClaim(c)
}

// startGrace bounds the time for which c waits for its term's release.
func (m *Machine) startGrace(c *claim) {
	if t := c.term; t != nil && !t.released && c.spec.Grace != Never {
		m.timers.set(&t.grace, m.after(cmp.Or(c.spec.Grace, m.link.timeout)), func() {
			m.emit(Warning{Text: "a hold was not released within its grace", Path: m.shown(c.parts[0].Path), Err: t.ended})
			m.doubt(t, t.ended)
			t.overdue = true
			m.stirClaim(c)
		})
	}
}

// doubt records that exclusion is no longer certain. What happens after a
// release is no concern of the term's, but an eviction may have come before it.
func (m *Machine) doubt(t *term, cause error) {
	if t.doubt == nil && (!t.released || errors.Is(cause, ErrEvicted)) {
		t.doubt = cause
	}
	m.unpin(t)
	m.unlease(t)
}

func (m *Machine) unpin(t *term) {
	if t.pinned {
		t.pinned = false
		for _, tk := range t.tickets {
			if tk.holders--; tk.holders == 0 && tk.state == standing {
				m.stirLine(tk.line)
			}
		}
	}
}

func (m *Machine) unlease(t *term) {
	if t.leased {
		t.leased = false
		m.lease.terms--
	}
}

func (m *Machine) suspendTerm(c *claim) {
	t := c.term
	if t == nil {
		return
	}
	if t.ended == nil {
		// An election's node stays, so that a blip moves no leadership.
		t.resumes = c.spec.Requeue
		m.end(c, ErrSuspended)
	}
	m.doubt(t, ErrSuspended)
}

// termLost ends a term that has lost a node. Its other nodes stay until release.
func (m *Machine) termLost(c *claim, cause error) {
	t := c.term
	m.end(c, cause)
	m.doubt(t, cause)
	if !slices.ContainsFunc(t.tickets, func(tk *ticket) bool { return tk.state == standing }) {
		t.bound = false
		m.withdraw(c, nil)
		m.settle(c, t)
	}
}

func (in Release) apply(m *Machine) {
	c, t := m.termOf(in.Claim, in.Term)
	if c == nil || t.released {
		return
	}
	t.released = true
	m.stopTimers(t)
	m.end(c, ErrReleased)
	if in.Rest > 0 && !c.closing && !t.resumes {
		m.timers.set(&c.timer, m.after(in.Rest), func() { m.stirClaim(c) })
	}
	m.stirClaim(c)
}

// retire removes a term that is over, and with it the nodes, unless they are
// kept for the next term. Only now may a successor start.
func (m *Machine) retire(c *claim) {
	t := c.term
	c.term = nil
	m.stopTimers(t)
	m.unpin(t)
	if !t.bound || t.resumes && !c.closing {
		c.interrupted = t.bound
		m.settle(c, t)
		return
	}
	m.withdraw(c, func(evicted bool) {
		if evicted {
			m.doubt(t, ErrEvicted)
		}
		m.settle(c, t)
	})
}

func (m *Machine) settle(c *claim, t *term) {
	if t.settled {
		return
	}
	t.settled = true
	m.unlease(t)
	if c.closing && c.err == nil {
		c.err = t.doubt
	}
	m.emit(Settled{Term: t.id, Doubt: t.doubt})
}

func (m *Machine) stopTimers(t *term) {
	m.timers.stop(&t.grace)
	m.timers.stop(&t.nag)
}
