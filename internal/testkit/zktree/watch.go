package zktree

import (
	"slices"

	"github.com/tenure-go/tenure/internal/testkit/serverwire"
	"github.com/tenure-go/tenure/internal/wire"
)

// Notification is a fired watch and the session to tell.
type Notification struct {
	Session int64
	wire.WatchEvent
}

// watch is what sessions can wait on: a node's children, or else its data and
// its existence, which a server doesn't tell apart.
type watch struct {
	path     string
	children bool
}

// change is a write's effect on one node, and that node's access list at the time.
type change struct {
	wire.WatchEvent
	acl []wire.ACL
}

func indexOf(watchers []Caller, session int64) int {
	return slices.IndexFunc(watchers, func(c Caller) bool { return c.Session == session })
}

func (t *Tree) addWatch(c Caller, w watch) {
	if i := indexOf(t.watches[w], c.Session); i >= 0 {
		t.watches[w][i] = c
	} else {
		t.watches[w] = append(t.watches[w], c)
	}
}

// fire uses up the watches that ch sets off, and appends their notifications to
// fired. As on servers from 3.8.4 and 3.9.2 on, a watcher that may not read the
// node loses its watch and is not told.
func (t *Tree) fire(fired []Notification, ch change) []Notification {
	watchers := t.takeWatches(watch{ch.Path, ch.Change == wire.ChildrenChanged})
	if ch.Change == wire.Deleted {
		// A session that watches both ways is told once.
		for _, c := range t.takeWatches(watch{ch.Path, true}) {
			if indexOf(watchers, c.Session) < 0 {
				watchers = append(watchers, c)
			}
		}
	}
	for _, c := range watchers {
		if c.may(permRead, ch.acl) {
			fired = append(fired, Notification{c.Session, ch.WatchEvent})
		}
	}
	return fired
}

func (t *Tree) takeWatches(w watch) []Caller {
	watchers := t.watches[w]
	delete(t.watches, w)
	return watchers
}

// DropWatches forgets a session's watches, as a server does when the
// connection that set them closes.
func (t *Tree) DropWatches(session int64) {
	for w := range t.watches {
		t.removeWatch(session, w)
	}
}

// removeWatch reports whether the session had the watch.
func (t *Tree) removeWatch(session int64, w watch) bool {
	watchers := t.watches[w]
	i := indexOf(watchers, session)
	switch {
	case i < 0:
	case len(watchers) == 1:
		delete(t.watches, w)
	default:
		t.watches[w] = slices.Delete(watchers, i, i+1)
	}
	return i >= 0
}

// Watched returns the paths on which a session has any watch, sorted.
func (t *Tree) Watched(session int64) []string {
	paths := pathSet{}
	for w, watchers := range t.watches {
		if indexOf(watchers, session) >= 0 {
			paths[w.path] = struct{}{}
		}
	}
	return paths.sorted()
}

// SetWatches sets again the watches of a session that has reconnected. Those
// whose node has changed meanwhile fire instead.
func (t *Tree) SetWatches(c Caller, r serverwire.Replay) []Notification {
	var fired []Notification
	tell := func(change wire.Change, path string) {
		fired = append(fired, Notification{c.Session, wire.WatchEvent{Change: change, Path: path}})
	}
	for _, path := range r.Data {
		switch n := t.nodes[path]; {
		case n == nil:
			tell(wire.Deleted, path)
		case n.meta.Mzxid > r.Since:
			tell(wire.DataChanged, path)
		default:
			t.addWatch(c, watch{path: path})
		}
	}
	for _, path := range r.Exist {
		if t.nodes[path] != nil {
			tell(wire.Created, path)
		} else {
			t.addWatch(c, watch{path: path})
		}
	}
	for _, path := range r.Children {
		switch n := t.nodes[path]; {
		case n == nil:
			tell(wire.Deleted, path)
		case n.meta.Pzxid > r.Since:
			tell(wire.ChildrenChanged, path)
		default:
			t.addWatch(c, watch{path: path, children: true})
		}
	}
	return fired
}

// Watches returns the number of watches that are set, over all sessions.
func (t *Tree) Watches() int {
	total := 0
	for _, sessions := range t.watches {
		total += len(sessions)
	}
	return total
}
