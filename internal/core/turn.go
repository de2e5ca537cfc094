package core

import (
	"slices"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/watch"
	"github.com/tenure-go/tenure/internal/wire"
)

// evaluate is the queue algorithm of every recipe. It finds the nodes of ours whose
// turn has come, and has the others watch what they wait for. Who blocks whom is up to
// seqnode.Ahead.
func (q *queue) evaluate() (want needs) {
	var ahead, oursAhead seqnode.Ahead
	q.awaited, q.deep.behind = "", ""
	// No node behind our second exclusive one can be first or next. Stopping there keeps
	// the cost of a grant the same for any number of waiters.
	for i, left, exclusive := 0, q.own, 0; left > 0 && exclusive < 2; i++ {
		c := &q.line[i]
		if n := c.own; n != nil {
			switch {
			case n.refused || n.terms > 0:
			case n.isFirst():
				if q.m.health.Ailing() {
					want |= needsChildWatch // it gives way if somebody comes
				}
			case n.listedIn != q.epoch:
				want |= needsListing
			default:
				if b := ahead.Blocking(c.Node, n.part.Permits); b.Count > 0 {
					want |= n.waitFor(b, oursAhead.Blocking(c.Node, n.part.Permits).Count > 0)
				} else {
					n.takeTurn()
				}
			}
			oursAhead.Add(i, c.Node)
			if left--; n.kind.Exclusive() {
				exclusive++
			}
		}
		ahead.Add(i, c.Node)
	}
	return want
}

// takeTurn makes n first, now that all who blocked it are gone.
//
// Nobody joins a line ahead of us, so that needs no new listing if three things hold.
// The link is unbroken and no writer has left since the last one, or the epoch would
// have changed. And n itself is watched, so news of its eviction would have come first.
func (n *ownNode) takeTurn() {
	// Others may pass a ranked node for as long as the server has any node ahead of it. So
	// it waits until those of our own that are ahead are deleted.
	behindOurs := n.name.Ranked() && n.isBehindOurDeletes()
	if behindOurs || !n.queue.exact && !n.m.watches.IsSet(watch.Node(n.path)) {
		n.m.watchNode(n.path)
		return
	}
	if n.firstOn == 0 {
		n.firstSince = n.m.now
	}
	n.firstOn = n.m.link.id
	n.m.beatFor(n)
	n.m.markClaimsDirty(n.claims...)
}

// waitFor has a blocked node watch itself and its two nearest blockers. The end of the
// second tells it in good time that it is next, so that the end of the first grants it.
func (n *ownNode) waitFor(b seqnode.Blockers, behindOurs bool) (want needs) {
	q := n.queue
	if !n.blocked {
		n.blocked = true
		if n.m.markClaimsDirty(n.claims...); len(n.claims) > 0 && n.claims[0].noWait {
			return 0 // it is about to leave
		}
		if n.early {
			q.view.markDirty() // in case its claim finds that it may stay
			return 0
		}
	}
	n.m.watchNode(n.path)
	if b.Count == 1 || n.kind == seqnode.Permit {
		n.m.beatFor(n) // so that the lease is ready when its turn comes
	}
	if n.kind == seqnode.Permit {
		// Any holder may be the one to leave. Only the holder of the gate waits here, so
		// watching them all wakes no herd.
		return needsChildWatch
	}
	if b.Count > 1 && !behindOurs && q.deep.behind == "" {
		q.deep.behind, want = q.pathAt(b.Nearest[0]), needsAudit
	}
	for _, i := range b.Nearest[:min(b.Count, len(b.Nearest))] {
		switch c, path := &q.line[i], q.pathAt(i); {
		case c.own != nil:
		case n.m.watches.Asked(watch.Node(path)):
			n.m.watchNode(path) // an observer's read may be far back in its lane
			if b.Count == 1 {
				q.awaited, want = path, needsAudit
			}
		case c.refusal != wire.OK:
			// We may not read it. Listings show its end too, though they wake us more often. That
			// goes for the second as well, in case the server drops the event for the first.
			want |= needsChildWatch
		case !q.exact && !behindOurs && b.Count > len(b.Nearest):
			return want | q.findBlockers(b)
		default:
			n.m.watchNode(path)
		}
	}
	if !behindOurs {
		n.m.watchFarAhead(n, b)
	}
	return want
}

// namesPerRead is about how many names in a listing cost as much as the reading of one node.
const namesPerRead = 16

// findBlockers learns which blockers are left, now that most are long gone. One listing shows
// that. But in a long line it is cheaper to read each of them, and then the cost of a grant
// does not grow with the line.
func (q *queue) findBlockers(b seqnode.Blockers) needs {
	ahead := q.line[:b.Nearest[0]+1]
	if len(ahead)*namesPerRead > len(q.line) || slices.ContainsFunc(ahead, func(c contender) bool { return c.refusal != wire.OK }) {
		return needsListing
	}
	for i := range ahead {
		q.m.watchNode(q.pathAt(i))
	}
	return 0
}

// onContenderRead handles the answer to a read of what may be a contender's node.
func (m *Machine) onContenderRead(path string, value watch.Value, code wire.Code) {
	q, i := m.find(path)
	if q == nil {
		return
	}
	q.view.markDirty()
	switch n := q.line[i].own; {
	case code == wire.NoNode:
		m.onContenderGone(path)
	case code != wire.OK:
		if q.line[i].refusal = code; n != nil {
			n.refuse(m.refusal("watch", path, code))
		}
	case n != nil:
		n.onData(value.Data, value.Version)
	case value.Owner == 0:
		m.warnOnce(path, WarnPersistent)
	}
}

// onContenderChanged handles new data in a node. That is no release, but it has used
// up the watch.
func (m *Machine) onContenderChanged(path string) {
	if q, i := m.find(path); q != nil {
		if q.view.markDirty(); q.line[i].own != nil {
			m.watchNode(path)
		}
	}
}

// onContenderGone handles the news that a node no longer exists.
func (m *Machine) onContenderGone(path string) {
	switch q, i := m.find(path); {
	case q == nil:
	case q.line[i].own != nil:
		q.line[i].own.lose(ErrEvicted)
	default:
		q.remove(i)
		q.view.markDirty()
	}
}
