package core

import (
	"slices"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/watch"
	"github.com/tenure-go/tenure/internal/wire"
)

type observer struct {
	last Leader
	told bool
}

func (in Observe) apply(m *Machine) {
	l := m.lineAt(in.Path)
	l.observers = append(l.observers, &observer{last: Leader{Observer: in.Observer}})
	m.stirLine(l)
}

func (in Unobserve) apply(m *Machine) {
	if l := m.lines[in.Path]; l != nil {
		l.observers = slices.DeleteFunc(l.observers, func(o *observer) bool { return o.last.Observer == in.Observer })
		m.stirLine(l)
	}
}

// observe tells a line's observers who is first. It watches only that node, so
// candidates that come and go behind it wake nobody. It tells only what a watch
// vouches for, so the last word is always right.
func (m *Machine) observe(l *line) needs {
	switch {
	case len(l.observers) == 0:
		return 0
	case !l.listed:
		return needsPlainListing
	case len(l.entries) == 0:
		return m.observeEmpty(l)
	}
	first, node := l.entries[0], l.nodeAt(0)
	value, watched := m.watches.Get(watch.Node(node))
	switch {
	case first.own != nil && first.own.listedIn == 0:
		return needsPlainListing // others may have come before it
	case watched:
		m.tell(l, node, value)
	case first.refusal != wire.OK:
		m.refuseObservers(l, m.refusal("watch", node, first.refusal))
	case !l.exact && !m.watches.Asked(watch.Node(node)):
		return needsPlainListing
	default:
		m.watchNode(node)
	}
	return 0
}

func (m *Machine) observeEmpty(l *line) needs {
	key := watch.Children(l.path)
	if l.absent {
		key = watch.Node(l.path)
	}
	switch {
	case m.watches.IsSet(key):
		m.tell(l, "", watch.Value{})
	case !l.absent:
		return needsWatchedListing
	case m.watches.Ask(key):
		m.watchForPath(key)
	}
	return 0
}

func (m *Machine) watchForPath(key watch.Key) {
	m.send(normalLane, wire.Request{Op: wire.OpExists, Path: key.Path, Watch: true}, func(r *wire.Reply) {
		set := r.Code == wire.OK || r.Code == wire.NoNode
		if set {
			m.watches.Set(key, watch.Value{})
		} else {
			m.watches.Fail(key)
		}
		l := m.lines[key.Path]
		if l == nil || r.Code.Unanswered() {
			return
		}
		l.absent = l.absent && r.Code == wire.NoNode
		m.stirLine(l)
		if !set {
			m.refuseObservers(l, m.refusal("watch", l.path, r.Code))
		}
	})
}

func (m *Machine) tell(l *line, node string, value watch.Value) {
	for _, o := range l.observers {
		value := value
		if value.Data == seqnode.RevokeData {
			// That is a request to let go, and no ID. The last one stands, if we saw it.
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

func (m *Machine) refuseObservers(l *line, err error) {
	for _, o := range l.observers {
		m.emit(Leader{Observer: o.last.Observer, Err: err})
	}
	l.observers = nil
	m.stirLine(l)
}
