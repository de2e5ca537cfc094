package zktree

import (
	"slices"

	"github.com/tenure-go/tenure/internal/wire"
)

// Notification is a fired watch and the session to tell.
type Notification struct {
	Session int64
	wire.Notice
}

// watch is what sessions can wait on: a node's children, or else its data and
// its existence, which a server doesn't tell apart.
type watch struct {
	path     string
	children bool
}

func (t *Tree) addWatch(session int64, w watch) {
	if !slices.Contains(t.watches[w], session) {
		t.watches[w] = append(t.watches[w], session)
	}
}

// fire uses up the watches that change sets off, and appends their
// notifications to fired. Unlike the latest servers, it also tells a session
// that may not read the node.
func (t *Tree) fire(fired []Notification, change wire.Notice) []Notification {
	sessions := t.takeWatches(watch{change.Path, change.Change == wire.ChildrenChanged})
	if change.Change == wire.Deleted {
		// A session that watches both ways is told once.
		for _, session := range t.takeWatches(watch{change.Path, true}) {
			if !slices.Contains(sessions, session) {
				sessions = append(sessions, session)
			}
		}
	}
	for _, session := range sessions {
		fired = append(fired, Notification{session, change})
	}
	return fired
}

func (t *Tree) takeWatches(w watch) []int64 {
	sessions := t.watches[w]
	delete(t.watches, w)
	return sessions
}

// DropWatches forgets a session's watches, as a server does when the
// connection that set them closes.
func (t *Tree) DropWatches(session int64) {
	for w, sessions := range t.watches {
		switch i := slices.Index(sessions, session); {
		case i < 0:
		case len(sessions) == 1:
			delete(t.watches, w)
		default:
			t.watches[w] = slices.Delete(sessions, i, i+1)
		}
	}
}

// SetWatches sets again the watches of a session that has reconnected. Those
// whose node has changed meanwhile fire instead.
func (t *Tree) SetWatches(session int64, r wire.Replay) []Notification {
	var fired []Notification
	tell := func(change wire.Change, path string) {
		fired = append(fired, Notification{session, wire.Notice{Change: change, Path: path}})
	}
	for _, path := range r.Data {
		switch n := t.nodes[path]; {
		case n == nil:
			tell(wire.Deleted, path)
		case n.meta.Mzxid > r.Since:
			tell(wire.DataChanged, path)
		default:
			t.addWatch(session, watch{path: path})
		}
	}
	for _, path := range r.Exist {
		if t.nodes[path] != nil {
			tell(wire.Created, path)
		} else {
			t.addWatch(session, watch{path: path})
		}
	}
	for _, path := range r.Children {
		switch n := t.nodes[path]; {
		case n == nil:
			tell(wire.Deleted, path)
		case n.meta.Pzxid > r.Since:
			tell(wire.ChildrenChanged, path)
		default:
			t.addWatch(session, watch{path: path, children: true})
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
