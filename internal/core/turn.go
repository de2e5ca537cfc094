package core

import (
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/watch"
	"github.com/tenure-go/tenure/internal/wire"
)

// needs is what a line's tickets and observers want of the server.
type needs uint8

const (
	needsPlainListing needs = 1 << iota
	needsWatchedListing
	needsAudit
)

// blockers sums up the entries that stand in a ticket's way.
type blockers struct {
	count   int
	nearest [2]int // their places, the nearest first
	ours    bool
}

func (b *blockers) add(place int, e *entry) {
	b.count++
	b.nearest = [2]int{place, b.nearest[0]}
	b.ours = b.ours || e.own != nil
}

// callTurns is the one queue algorithm. It finds the tickets whose turn has
// come, and has the others watch what they wait for.
func (m *Machine) callTurns(l *line) (n needs) {
	var everyone, nonReaders blockers
	// Behind our second exclusive ticket none can be first or next. Stopping
	// there keeps the cost of a grant the same for any number of waiters.
	left, exclusives := l.standing, 0
	for i := 0; left > 0 && exclusives < 2; i++ {
		e := &l.entries[i]
		if t := e.own; t != nil {
			switch {
			case t.refused || t.holders > 0:
			case m.atFront(t):
				if m.health.ailing {
					n |= m.awaitChildren(l) // it gives way if somebody comes
				}
			case t.writer != nil:
				n |= m.callTurn(t, blockers{}) // it took a holding writer's place
			case t.kind == seqnode.Read:
				n |= m.callTurn(t, nonReaders)
			case t.kind == seqnode.Lease && i < t.part.Leases:
				n |= m.callTurn(t, blockers{})
			default:
				n |= m.callTurn(t, everyone)
			}
			left--
			if t.kind.Exclusive() {
				exclusives++
			}
		}
		everyone.add(i, e)
		if e.Kind != seqnode.Read {
			nonReaders.add(i, e)
		}
	}
	return n
}

func (m *Machine) callTurn(t *ticket, b blockers) needs {
	l := t.line
	if t.listedIn != l.epoch {
		return needsPlainListing
	}
	if b.count > 0 {
		return m.wait(t, b)
	}
	// Nobody joins a line ahead of us, so once all whom a listing showed are
	// gone, it is our turn without another. That rests on three things. The link
	// is unbroken and no writer has left, or the epoch would have moved. And our
	// own node is watched, so news of its end would have come first.
	if l.exact || m.watches.IsSet(watch.Node(t.node)) {
		t.frontOn = m.link.id
		m.lease.keep(t)
		m.stirClaims(t)
	} else {
		m.watchNode(t.node)
	}
	return 0
}

// wait has a blocked ticket watch its own node and its two nearest blockers.
// The second tells it in time that it is next, so that one notice grants.
func (m *Machine) wait(t *ticket, b blockers) (n needs) {
	l := t.line
	if !t.blocked {
		t.blocked = true
		m.stirClaims(t)
		if len(t.claims) > 0 && t.claims[0].impatient {
			return 0 // it is about to leave
		}
	}
	m.watchNode(t.node)
	if t.kind == seqnode.Lease {
		// Any holder may be the one to leave. Only the gate's holder waits here,
		// so watching them all wakes no herd.
		m.lease.keep(t)
		return m.awaitChildren(l)
	}
	if b.count == 1 {
		m.lease.keep(t)
	}
	for nth, i := range b.nearest[:min(b.count, len(b.nearest))] {
		node := l.nodeAt(i)
		switch e := &l.entries[i]; {
		case e.own != nil:
		case m.watches.Asked(watch.Node(node)):
			if b.count == 1 {
				l.awaited, n = node, needsAudit
			}
		case e.refusal != wire.OK:
			// We may not read it. Listings show its end too, though they wake us more often.
			if nth == 0 {
				n |= m.awaitChildren(l)
			}
		case !l.exact && !b.ours && b.count > len(b.nearest):
			return needsPlainListing // most are long gone; one listing shows which
		default:
			m.watchNode(node)
		}
	}
	return n
}

// watchNode reads a contender's node and watches it, unless that is done. It
// uses getData, since exists would leave a watch on a node that never returns.
func (m *Machine) watchNode(path string) {
	key := watch.Node(path)
	if !m.link.up || !m.watches.Ask(key) {
		return
	}
	m.send(normalLane, wire.Request{Op: wire.OpGetData, Path: path, Watch: true}, func(r *wire.Reply) {
		if r.Code == wire.OK {
			m.watches.Set(key, watch.Value{Data: string(r.Data), Czxid: r.Stat.Czxid, Ctime: r.Stat.Ctime})
		} else {
			m.watches.Fail(key)
		}
		l, i := m.find(path)
		if l == nil || r.Code.Unanswered() {
			return
		}
		m.stirLine(l)
		switch t := l.entries[i].own; {
		case r.Code == wire.NoNode:
			m.nodeGone(path)
		case r.Code != wire.OK:
			l.entries[i].refusal = r.Code
			if t != nil {
				m.refuseTicket(t, m.refusal("watch", path, r.Code))
			}
		case t != nil:
			m.readOwnData(t, string(r.Data), r.Stat.Version)
		case r.Stat.EphemeralOwner == 0:
			m.warnOnce(path, "a contender's node is persistent, so it blocks the line until it is evicted")
		}
	})
}

// nodeGone handles the news that a contender's node no longer exists.
func (m *Machine) nodeGone(path string) {
	l, i := m.find(path)
	if l == nil {
		return
	}
	if t := l.entries[i].own; t != nil {
		m.loseTicket(t, ErrEvicted)
		return
	}
	l.remove(i)
	m.stirLine(l)
}
