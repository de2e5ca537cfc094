package core

import (
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/watch"
)

// A server uses up a watch without a notice if the watcher may no longer read the
// node. So a line that is next, or is observed, checks every T/2 that what it
// waits for has not happened already. Waiters further back send nothing.

func (m *Machine) scheduleAudit(l *line) {
	if !l.audit.running() {
		m.timers.set(&l.audit, m.after(m.link.timeout/2), func() { m.audit(l) })
	}
}

// audit has the next beat check the one node that the line waits for, which costs
// no request. It forgets any other watch, and the line then reads again.
func (m *Machine) audit(l *line) {
	if l.awaited != "" && m.link.up {
		m.lease.toCheck = append(m.lease.toCheck, l.awaited)
	}
	m.watches.Forget(l.path)
	if len(l.entries) > 0 && len(l.observers) > 0 && l.entries[0].own == nil {
		m.watches.Forget(l.nodeAt(0))
	}
	for i, e := range l.entries {
		// A semaphore's waiter reads no node, so it would not notice a persistent one.
		if e.Kind == seqnode.Lease && e.own == nil && l.watchesChildren {
			m.watchNode(l.nodeAt(i))
		}
	}
	if l.sweep == sweepRefused {
		l.sweep = needsListing
	}
	m.stirLine(l)
}

// readAgain has a line read one of its nodes although that seems to be watched.
func (m *Machine) readAgain(node string) {
	if l, _ := m.find(node); l != nil {
		m.watches.Forget(node)
		m.watchNode(node)
	}
}

// awaitChildren keeps a watch on the children of l's path.
func (m *Machine) awaitChildren(l *line) needs {
	l.watchesChildren = true
	if m.watches.IsSet(watch.Children(l.path)) {
		return needsAudit
	}
	return needsWatchedListing
}
