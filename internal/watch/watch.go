// Package watch records the server watches of one connection, so that all who
// wait on a path share one watch and the read that set it.
//
// A server sends the watch event for a change before it answers any read that shows the
// change. So what a read returned stays the latest known value while its watch is set.
package watch

import (
	"cmp"
	"slices"

	"github.com/tenure-go/tenure/internal/wire"
)

// Key names a server watch.
type Key struct {
	Path     string
	Children bool // on the node's children, not on the node itself
}

// Node is the key of a watch on a node's existence and data.
func Node(path string) Key { return Key{Path: path} }

// Children is the key of a watch on a node's children.
func Children(path string) Key { return Key{Path: path, Children: true} }

// Value is what the read that set a watch returned.
type Value struct {
	Data         string
	Version      int32
	Czxid, Ctime int64
	Owner        int64 // the session of an ephemeral node, or zero
}

// Exists is false for the zero Value, which stands for a missing node.
func (v Value) Exists() bool { return v.Czxid != 0 }

type state struct {
	value Value
	set   bool // false while the read is on its way
	lane  int  // in which that read was sent
}

// Table holds the watches that are set or asked for. Its zero value is empty.
type Table struct {
	watches  map[Key]state
	onServer map[Key]bool // those that are set, and those forgotten that have not fired
}

// Ask reports whether the caller must send the read that sets k, and if so
// notes that it is on its way. Set or Fail must follow. A lower lane is a faster one, and
// nobody has to wait for a read in a slower lane than their own.
func (t *Table) Ask(k Key, lane int) bool {
	if s, asked := t.watches[k]; s.set || asked && s.lane <= lane {
		return false
	}
	t.put(k, state{lane: lane})
	return true
}

// Asked reports whether k is set or on its way.
func (t *Table) Asked(k Key) bool {
	_, ok := t.watches[k]
	return ok
}

// Set records that a read returned v and left a watch.
func (t *Table) Set(k Key, v Value) {
	t.put(k, state{value: v, set: true})
	t.onServer[k] = true
}

// Fail records that a read left no watch.
func (t *Table) Fail(k Key) { delete(t.watches, k) }

// Get returns the latest value of k, if its watch is set.
func (t *Table) Get(k Key) (Value, bool) {
	s := t.watches[k]
	return s.value, s.set
}

// IsSet reports whether the server will tell of the next change to k.
func (t *Table) IsSet(k Key) bool { return t.watches[k].set }

// Fire removes the watches that the event used up. It keeps one whose read is still on
// its way, because that read is answered after the event and sets the watch anew.
func (t *Table) Fire(n wire.WatchEvent) {
	if n.Change != wire.ChildrenChanged {
		t.remove(Node(n.Path))
	}
	if n.Change == wire.ChildrenChanged || n.Change == wire.Deleted {
		t.remove(Children(n.Path))
	}
}

// Forget stops relying on the watches that are set on path. The server still has them.
func (t *Table) Forget(path string) {
	t.forget(Node(path))
	t.forget(Children(path))
}

// NoteOnServer records a watch that a read has left, although we do not rely on it. The read
// must have been asked for since the last Reset.
func (t *Table) NoteOnServer(k Key) { t.onServer[k] = true }

// OnServer returns how many watches the server may have.
func (t *Table) OnServer() int { return len(t.onServer) }

// Drop removes the server's watches that are not wanted, and returns them in order. The caller
// must have the server remove them too.
func (t *Table) Drop(wanted func(Key) bool) (dropped []Key) {
	for k := range t.onServer {
		if !wanted(k) {
			t.remove(k)
			dropped = append(dropped, k)
		}
	}
	slices.SortFunc(dropped, compare)
	return dropped
}

func compare(a, b Key) int {
	switch {
	case a.Path != b.Path:
		return cmp.Compare(a.Path, b.Path)
	case a.Children:
		return 1
	}
	return -1
}

func (t *Table) remove(k Key) {
	t.forget(k)
	delete(t.onServer, k)
}

func (t *Table) forget(k Key) {
	if t.IsSet(k) {
		delete(t.watches, k)
	}
}

// Reset forgets every watch, as the server does when the connection ends.
func (t *Table) Reset() { *t = Table{} }

func (t *Table) put(k Key, s state) {
	if t.watches == nil {
		t.watches, t.onServer = make(map[Key]state), make(map[Key]bool)
	}
	t.watches[k] = s
}
