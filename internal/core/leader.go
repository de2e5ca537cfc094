package core

import (
	"slices"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/watch"
	"github.com/tenure-go/tenure/internal/wire"
)

// observer follows the first node of a queue.
type observer struct {
	last Leader
	told bool // last has been emitted
}

func (in Observe) apply(m *Machine) {
	q := &m.viewOf(in.Path).queue
	q.observers = append(q.observers, &observer{last: Leader{Observer: in.Observer}})
}

func (in Unobserve) apply(m *Machine) {
	q := &m.viewOf(in.Path).queue
	q.observers = slices.DeleteFunc(q.observers, func(o *observer) bool { return o.last.Observer == in.Observer })
}

// tellObservers tells a queue's observers who is first. It watches only that node, so
// candidates that come and go behind it wake nobody. It tells them only what is being
// watched, so that a change is sure to be told too.
func (m *Machine) tellObservers(q *queue) needs {
	switch {
	case len(q.observers) == 0:
		return 0
	case !q.view.listed:
		return needsListing
	case len(q.line) == 0:
		if m.watches.IsSet(q.view.childWatch()) {
			m.tellLeader(q, "", watch.Value{})
		}
		return needsChildWatch
	}
	first, path := q.line[0], q.pathAt(0)
	switch value, watched := m.watches.Get(watch.Node(path)); {
	case first.own != nil && first.own.listedIn == 0:
		return needsListing // others may have joined before it
	case watched:
		m.tellLeader(q, path, value)
	case first.refusal != wire.OK:
		m.refuseObservers(q, m.refusal("watch", path, first.refusal))
	case !q.exact && !m.watches.Asked(watch.Node(path)):
		return needsListing
	default:
		m.watchContender(path)
	}
	return needsAudit
}

func (m *Machine) tellLeader(q *queue, node string, value watch.Value) {
	for _, o := range q.observers {
		value := value
		if value.Data == seqnode.RevokeData {
			// That is a request to let go, and not an ID. The last ID stands, if we saw one.
			if value.Data = ""; o.last.Node == node {
				value.Data = o.last.Value.Data
			}
		}
		if !o.told || o.last.Node != node || o.last.Value != value {
			o.told, o.last.Node, o.last.Value = true, node, value
			m.emit(o.last)
		}
	}
}

func (m *Machine) refuseObservers(q *queue, err error) {
	for _, o := range q.observers {
		m.emit(Leader{Observer: o.last.Observer, Err: err})
	}
	q.observers = nil
	m.markViewDirty(q.view)
}
