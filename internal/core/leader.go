package core

import (
	"slices"

	"github.com/tenure-go/tenure/internal/core/timers"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/watch"
	"github.com/tenure-go/tenure/internal/wire"
)

// tellLeader tells a queue's observers who is first. It watches only that node, so
// candidates that come and go behind it wake nobody. It tells them only what is being
// watched, so that a change is sure to be told too.
func (q *queue) tellLeader() needs {
	switch {
	case len(q.view.observers[Leader]) == 0:
		return 0
	case !q.listed:
		return needsListing
	case q.line.Len() == 0:
		if q.m.watches.IsSet(q.view.childWatch()) {
			q.announceLeader("", watch.Value{})
		}
		return needsChildWatch
	}
	first, path := q.line.At(0), q.pathAt(0)
	value, watched := q.m.watches.Get(watch.Node(path))
	switch {
	case first.Own != nil && !first.Listed():
		return needsListing // others may have joined before it
	case watched:
		q.announceLeader(path, value)
	case first.Refusal != wire.OK:
		q.view.refuseObservers(Leader, q.m.refusal("watch", path, first.Refusal))
	case !q.line.Exact() && !q.m.watches.Asked(watch.Node(path)):
		return needsListing
	default:
		q.m.watchNode(path)
	}
	return needsAudit
}

// lastID is how long observers keep the ID of a leader whose node has a request to let go in its
// place. Our own leaders write their IDs back at once, and observers should see no gap. After
// that time the ID is empty, as it is for anyone who reads the node.
type lastID struct {
	node  string       // the revoked node, or empty
	timer timers.Timer // runs while the ID stands
}

func (q *queue) announceLeader(node string, read watch.Value) {
	revoked := read.Data == seqnode.RevokeData
	switch {
	case !revoked:
		q.lastID.node = ""
		q.m.timers.Stop(&q.lastID.timer)
	case q.lastID.node != node:
		q.lastID.node = node
		q.m.timers.Set(&q.lastID.timer, q.m.after(q.m.link.timeout.idWait()), q.view.markDirty)
	}
	for _, o := range q.view.observers[Leader] {
		value := read
		value.Version = 0 // a write of the same ID is no news
		if revoked {
			value.Data = ""
		}
		if q.lastID.timer.Running() && o.last.Node == node {
			value.Data = o.last.Value.Data
		}
		q.m.tell(o, Observed{Node: node, Value: value})
	}
}

// tellLine tells a queue's observers who is in it. That takes a listing and its watch.
func (q *queue) tellLine() needs {
	if len(q.view.observers[Line]) == 0 {
		return 0
	}
	if q.listed && q.m.watches.IsSet(q.view.childWatch()) {
		line := q.line.Names()
		for _, o := range q.view.observers[Line] {
			if !o.told || !slices.Equal(*o.last.Line, line) {
				q.m.tell(o, Observed{Line: &line})
			}
		}
	}
	return needsChildWatch
}
