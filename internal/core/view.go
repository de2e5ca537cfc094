package core

import (
	"github.com/tenure-go/tenure/internal/watch"
	"github.com/tenure-go/tenure/internal/wire"
)

// view is what the session knows of one path. It lists and watches the path for
// whoever uses it, so that they all share those requests. It knows nothing of what
// the children mean: that is up to the queue.
type view struct {
	path  string
	queue queue

	listed  bool // a listing has been answered on the present link
	absent  bool // the last listing found no such path, and no watch has fired since
	listing bool // a listing is unanswered
	dirty   bool // it is among the machine's dirtyViews

	// A server uses up a watch without telling the watcher if that may no longer read
	// the node. So while a watch is all that stands between us and a grant, or between
	// an observer and the truth, an audit checks every T/2 that nothing was missed.
	audit timer
}

// needs is what a view's users want of it. They say so anew each time that it advances.
type needs uint8

const (
	needsListing    needs = 1 << iota // a new listing
	needsChildWatch                   // news of the next change to the children, or of the path's creation
	needsAudit                        // an audit, for a watch that they have set themselves
)

// viewOf returns the view of path, which the caller is about to use.
func (m *Machine) viewOf(path string) *view {
	v := m.views[path]
	if v == nil {
		v = &view{path: path}
		v.queue = queue{view: v, epoch: 1}
		m.views[path] = v
	}
	m.markViewDirty(v)
	return v
}

// childWatch returns the watch that fires when the path next has other children.
func (v *view) childWatch() watch.Key {
	if v.absent {
		return watch.Node(v.path)
	}
	return watch.Children(v.path)
}

func (m *Machine) advanceView(v *view) {
	if v.queue.unused() && !v.listing {
		m.timers.stop(&v.audit)
		if m.views[v.path] == v {
			delete(m.views, v.path)
			m.watches.Forget(v.path)
		}
		return
	}
	if !m.link.up {
		return
	}
	want := m.advanceQueue(&v.queue)
	unwatched := want&needsChildWatch != 0 && !m.watches.IsSet(v.childWatch())
	switch {
	case want&needsListing != 0 || unwatched && !v.absent:
		m.sendListing(v, unwatched)
	case unwatched:
		m.watchForPath(v)
	}
	if want&(needsChildWatch|needsAudit) != 0 && !v.audit.running() {
		m.timers.set(&v.audit, m.after(m.link.timeout/2), func() {
			m.watches.Forget(v.path) // so the view reads the path again if that is still needed
			m.auditQueue(&v.queue)
			m.markViewDirty(v)
		})
	}
}

func (m *Machine) sendListing(v *view, watched bool) {
	if v.listing {
		return
	}
	v.listing = true
	m.send(normalLane, wire.Request{Op: wire.OpChildren, Path: v.path, Watch: watched}, func(r *wire.Reply) {
		v.listing = false
		m.markViewDirty(v)
		switch {
		case r.Code.Unanswered():
		case r.Code == wire.OK || r.Code == wire.NoNode:
			v.listed, v.absent = true, r.Code == wire.NoNode
			if watched && !v.absent {
				m.watches.Set(watch.Children(v.path), watch.Value{})
			}
			m.onListing(&v.queue, r.Children)
		default:
			m.refuseQueue(&v.queue, m.refusal("list", v.path, r.Code))
		}
	})
}

// watchForPath waits for a missing path. Only an exists can watch a missing node.
func (m *Machine) watchForPath(v *view) {
	key := watch.Node(v.path)
	if !m.watches.Ask(key) {
		return
	}
	m.send(normalLane, wire.Request{Op: wire.OpExists, Path: v.path, Watch: true}, func(r *wire.Reply) {
		m.markViewDirty(v)
		if v.absent = v.absent && r.Code == wire.NoNode; v.absent {
			m.watches.Set(key, watch.Value{})
		} else {
			m.watches.Fail(key) // a listing comes next, and meets any refusal too
		}
	})
}

func (in WatchEvent) apply(m *Machine) {
	if !m.link.is(in.Link) {
		return
	}
	m.watches.Fire(in.WatchEvent)
	if v := m.views[in.Path]; v != nil {
		v.absent = false
		m.markViewDirty(v)
	}
	switch in.Change {
	case wire.Deleted:
		m.onContenderGone(in.Path)
	case wire.DataChanged:
		m.onContenderChanged(in.Path)
	default:
	}
}
