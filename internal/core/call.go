package core

import "github.com/tenure-go/tenure/internal/wire"

func (in Call) apply(m *Machine) {
	c, t := m.termOf(in.Claim, in.Term)
	switch {
	case in.Term != 0 && c == nil:
		m.emit(Answer{Call: in.Call, Err: ErrReleased})
	case c != nil && t.ended != nil:
		m.emit(Answer{Call: in.Call, Err: t.ended})
	case !m.link.up:
		m.emit(Answer{Call: in.Call, Reply: wire.Reply{Code: wire.NotSent}})
	case c != nil:
		m.callGuarded(c, in)
	default:
		m.send(normalLane, in.Request, func(r *wire.Reply) { m.emit(Answer{Call: in.Call, Reply: *r}) })
	}
}

// callGuarded puts a check of each of the term's nodes before the caller's steps.
func (m *Machine) callGuarded(c *claim, in Call) {
	t := c.term
	ops := make([]wire.Request, 0, len(t.tickets)+len(in.Request.Ops))
	for _, tk := range t.tickets {
		ops = append(ops, check(tk.node))
	}
	t.calls++
	m.send(normalLane, multi(append(ops, in.Request.Ops...)...), func(r *wire.Reply) {
		t.calls--
		m.stirClaim(c)
		answer := Answer{Call: in.Call, Reply: *r}
		switch {
		case r.Code == wire.ConnectionLoss:
			// It may yet take effect, and must not after our next grant.
			for _, tk := range t.tickets {
				tk.line.sweep = needsBarrier
			}
		case r.Code == wire.OK || r.Code == wire.NotSent:
		case r.Failed >= len(t.tickets):
			answer.Reply.Failed -= len(t.tickets)
		case r.Code == wire.NoNode:
			answer.Err = ErrEvicted
			m.nodeGone(t.tickets[r.Failed].node)
		default:
			answer.Err = m.refusal("check", t.tickets[r.Failed].node, r.Code)
		}
		m.emit(answer)
	})
}
