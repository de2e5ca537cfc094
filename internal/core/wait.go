package core

import (
	"github.com/tenure-go/tenure/internal/core/pipeline"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/watch"
	"github.com/tenure-go/tenure/internal/wire"
)

// waits is the watches that a queue's waiters rely on, and that its audit therefore checks.
type waits struct {
	next    string // the one node in the way of a node of ours that is next
	relists bool   // we rely on a watch of the children

	// deep is the nearest blocker of our first waiter that is not next. The rest need none, since
	// what it finds out holds for the whole line.
	deep       string
	deepAudits int // how many audits there have been since that node was read
}

func (w *waits) forget() { w.next, w.deep = "", "" }

// waitFor has a blocked node watch itself and its blockers. behindOurs says that one is ours.
func (n *ownNode) waitFor(b seqnode.Blockers, behindOurs bool) (want needs) {
	if !n.blocked {
		n.markBlocked()
		if len(n.claims) > 0 && n.claims[0].noWait {
			return 0 // it is about to leave
		}
		if n.tentative {
			n.queue.view.markDirty() // in case its claim finds that it may stay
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
	return n.watchNearest(b, behindOurs)
}

// watchNearest watches n's two nearest blockers. The end of the second tells it in good time that
// it is next, so that the end of the first grants it.
func (n *ownNode) watchNearest(b seqnode.Blockers, behindOurs bool) (want needs) {
	q := n.queue
	if b.Count > 1 && !behindOurs && q.waits.deep == "" {
		q.waits.deep, want = q.pathAt(b.Nearest[0]), needsAudit
	}
	for _, place := range b.Nearest[:min(b.Count, len(b.Nearest))] {
		c, path := q.line.At(place), q.pathAt(place)
		switch {
		case c.Own != nil:
		case n.m.watches.Asked(watch.Node(path)):
			n.m.watchNode(path) // an observer's read may be far back in its lane
			if b.Count == 1 {
				q.waits.next, want = path, needsAudit
			}
		case c.Refusal != wire.OK:
			// We may not read it. Listings show its end too, though they wake us more often. That
			// goes for the second as well, in case the server drops the event for the first.
			want |= needsChildWatch
		case !q.line.Exact() && !behindOurs && b.Count > len(b.Nearest):
			return want | q.findBlockers(b)
		default:
			n.m.watchNode(path)
		}
	}
	if !behindOurs {
		for _, f := range q.features {
			f.blocked(n, b)
		}
	}
	return want
}

// namesPerRead is about how many names in a listing cost as much as the reading of one node.
const namesPerRead = 16

// findBlockers learns which blockers are left, now that most are long gone. One listing shows
// that. But in a long line it is cheaper to read each of them, and then the cost of a grant
// does not grow with the line.
func (q *queue) findBlockers(b seqnode.Blockers) needs {
	ahead := b.Nearest[0] + 1
	if ahead*namesPerRead > q.line.Len() {
		return needsListing
	}
	for place := range ahead {
		if q.line.At(place).Refusal != wire.OK {
			return needsListing
		}
	}
	for place := range ahead {
		q.m.watchNode(q.pathAt(place))
	}
	return 0
}

// audit checks the nodes that we wait for, and the one that observers were told of.
func (q *queue) audit() {
	q.auditDeepWait()
	if q.waits.next != "" {
		q.m.checkAtNextBeat(q.waits.next)
	}
	if q.line.Len() > 0 && len(q.view.observers[Leader]) > 0 && q.line.At(0).Own == nil {
		q.m.checkAtNextBeat(q.pathAt(0))
	}
	if q.waits.relists {
		q.m.watches.Forget(q.view.path)
	}
	for place, c := range q.line.All() {
		// A semaphore's waiter reads no node, so it would not notice a persistent one.
		if c.Kind == seqnode.Permit && c.Own == nil && q.line.Own() > 0 {
			q.m.watchNode(q.pathAt(place))
		}
	}
	q.sweep.retry()
}

// auditsPerDeepRead makes that one read every 2 T.
const auditsPerDeepRead = 4

// auditDeepWait serves a waiter that is not next. If the server drops the events for both of the
// nodes that it watches, it would never learn that its turn has come. So now and then it asks
// whether the nearer node exists, which it cannot once that turn has come. That is a read and not
// a beat's check, since a line may have thousands of such waiters and the server logs every beat.
func (q *queue) auditDeepWait() {
	w := &q.waits
	if w.deep == "" || !q.m.link.up {
		return
	}
	w.deepAudits++
	if w.deepAudits < auditsPerDeepRead {
		return
	}
	w.deepAudits = 0
	path := w.deep
	q.m.send(pipeline.Claims, wire.Request{Op: wire.OpExists, Path: path}, func(r *wire.Reply) {
		if r.Code == wire.OK || r.Code.Unanswered() {
			return
		}
		// It has gone or cannot be read, so we may have missed other events too.
		q.m.readAgain(path)
		q.line.Distrust()
		q.view.markDirty()
	})
}
