package core

import (
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/watch"
	"github.com/tenure-go/tenure/internal/wire"
)

// tellLeader tells a queue's observers who is first. It watches only that node, so
// candidates that come and go behind it wake nobody. It tells them only what is being
// watched, so that a change is sure to be told too.
func (m *Machine) tellLeader(q *queue) needs {
	switch {
	case len(q.view.observers[Leader]) == 0:
		return 0
	case !q.view.listed:
		return needsListing
	case len(q.line) == 0:
		if m.watches.IsSet(q.view.childWatch()) {
			m.announceLeader(q, "", watch.Value{})
		}
		return needsChildWatch
	}
	first, path := q.line[0], q.pathAt(0)
	switch value, watched := m.watches.Get(watch.Node(path)); {
	case first.own != nil && first.own.listedIn == 0:
		return needsListing // others may have joined before it
	case watched:
		m.announceLeader(q, path, value)
	case first.refusal != wire.OK:
		m.refuseObservers(q.view, Leader, m.refusal("watch", path, first.refusal))
	case !q.exact && !m.watches.Asked(watch.Node(path)):
		return needsListing
	default:
		m.watchNode(path)
	}
	return needsAudit
}

func (m *Machine) announceLeader(q *queue, node string, read watch.Value) {
	for _, o := range q.view.observers[Leader] {
		value := watch.Value{Data: read.Data, Czxid: read.Czxid, Ctime: read.Ctime}
		if value.Data == seqnode.RevokeData {
			// That is a request to let go, and not an ID. The last ID stands, if we saw one.
			if value.Data = ""; o.last.Node == node {
				value.Data = o.last.Value.Data
			}
		}
		m.tell(o, Observed{Node: node, Value: value})
	}
}
