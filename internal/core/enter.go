package core

import (
	"fmt"
	"slices"

	"github.com/tenure-go/tenure/internal/seqnode"
)

// enterLines takes c's next place in line, and reports whether c is now first in
// all of its lines. It enters a line only once it is first in those before, so that
// two claims on the same paths cannot deadlock.
func (m *Machine) enterLines(c *claim) bool {
	for i := range c.parts {
		p := &c.parts[i]
		if p.node == nil && !m.enter(c, p) || !m.hasPassed(c, p, p.node) {
			return false
		}
		m.leaveGate(c, p)
	}
	return true
}

// enter gives p its node, and reports false if p must first wait at its gate.
func (m *Machine) enter(c *claim, p *part) bool {
	// At a semaphore's gate, a claim cannot tell one who is passing from one who waits.
	// So a claim that will not wait skips the gate. Counting the permits ahead is safe
	// without it.
	if p.Kind == seqnode.Permit && c.noWait && p.gate != nil && !m.isFirst(p.gate) {
		m.leaveGate(c, p)
	}
	if p.gate == nil {
		outer, err := m.outerNode(p)
		switch {
		case err != nil:
			m.closeClaim(c, err)
			return false
		case outer != nil:
			outer.claims = append(outer.claims, c)
			if outer.kind == p.Kind { // a re-entry
				p.node = outer
				return true
			}
			p.gate = outer // a downgrade
		case p.Kind == seqnode.Permit && !c.noWait:
			p.gate = m.newNode(c, p.Part, p.Path+seqnode.GateDir, seqnode.Mutex)
		}
	}
	if p.gate != nil && !m.hasPassed(c, p, p.gate) {
		return false
	}
	if p.node = m.newNode(c, p.Part, p.Kind.Dir(p.Path), p.Kind); p.Kind == seqnode.Read {
		p.node.writer = p.gate
	}
	return true
}

// outerNode returns the node of the unreleased hold that p is taken inside, if there
// is one. If that hold has ended, it returns the cause.
func (m *Machine) outerNode(p *part) (*ownNode, error) {
	outer := m.claims[p.Under]
	if outer == nil || outer.term == nil || outer.term.phase == termStopped {
		return nil, nil
	}
	if outer.term.cause != nil {
		return nil, outer.term.cause
	}
	i := slices.IndexFunc(outer.parts, func(q part) bool { return q.Path == p.Path })
	return outer.parts[i].node, nil
}

// hasPassed reports whether n is first in line. It ends a claim that will not wait for that.
func (m *Machine) hasPassed(c *claim, p *part, n *ownNode) bool {
	if m.isFirst(n) {
		return true
	}
	if c.noWait && n.blocked {
		m.closeClaim(c, fmt.Errorf("%w: %q is held", ErrLocked, m.userPath(p.Path)))
	}
	return false
}

func (m *Machine) leaveGate(c *claim, p *part) {
	if p.gate != nil {
		m.letGo(c, []*ownNode{p.gate}, nil)
		p.gate = nil
	}
}

// leaveLines takes c out of every line, starting with the last that it entered.
func (m *Machine) leaveLines(c *claim, whenGone func(evicted bool)) {
	var nodes []*ownNode
	for i := len(c.parts) - 1; i >= 0; i-- {
		p := &c.parts[i]
		for _, n := range [...]*ownNode{p.node, p.gate} {
			if n != nil {
				nodes = append(nodes, n)
			}
		}
		p.node, p.gate = nil, nil
	}
	c.announced = false
	m.letGo(c, nodes, whenGone)
}

// letGo parts c from nodes, and discards those that no other claim shares. Once they
// are gone it calls whenGone, if that is set, with whether any had been evicted.
func (m *Machine) letGo(c *claim, nodes []*ownNode, whenGone func(evicted bool)) {
	nodes = slices.DeleteFunc(nodes, func(n *ownNode) bool {
		n.claims = slices.DeleteFunc(n.claims, func(other *claim) bool { return other == c })
		return len(n.claims) > 0
	})
	c.deletes++
	left, anyEvicted := len(nodes)+1, false
	onGone := func(evicted bool) {
		anyEvicted = anyEvicted || evicted
		if left--; left > 0 {
			return
		}
		if whenGone != nil {
			whenGone(anyEvicted)
		}
		c.deletes--
		m.markClaimsDirty(c)
	}
	m.discardInOrder(nodes, onGone)
	onGone(false) // this stands for the list itself, which may be empty
}

// discardInOrder keeps the order of the deletes even if the first node is still being
// created, because a semaphore's permit must go before its gate opens to the next.
func (m *Machine) discardInOrder(nodes []*ownNode, onGone func(evicted bool)) {
	if len(nodes) > 1 && nodes[0].state == nodeCreating {
		m.discard(nodes[0], func(evicted bool) {
			onGone(evicted)
			m.discardInOrder(nodes[1:], onGone)
		})
		return
	}
	for _, n := range nodes {
		m.discard(n, onGone)
	}
}
