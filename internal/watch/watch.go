// Package watch records the server watches of one connection, so that all who
// wait on a path share one watch and the read that set it.
//
// A server sends the watch event for a change before it answers any read that shows the
// change. So what a read returned stays the latest known value while its watch is set.
package watch

import "github.com/tenure-go/tenure/internal/wire"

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
}

// Table holds the watches that are set or asked for. Its zero value is empty.
type Table struct{ watches map[Key]state }

// Ask reports whether the caller must send the read that sets k, and if so
// notes that it is on its way. Set or Fail must follow.
func (t *Table) Ask(k Key) bool {
	if t.Asked(k) {
		return false
	}
	t.put(k, state{})
	return true
}

// Asked reports whether k is set or on its way.
func (t *Table) Asked(k Key) bool {
	_, ok := t.watches[k]
	return ok
}

// Set records that a read returned v and left a watch.
func (t *Table) Set(k Key, v Value) { t.put(k, state{value: v, set: true}) }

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
	if k := Node(n.Path); n.Change != wire.ChildrenChanged && t.IsSet(k) {
		delete(t.watches, k)
	}
	if k := Children(n.Path); (n.Change == wire.ChildrenChanged || n.Change == wire.Deleted) && t.IsSet(k) {
		delete(t.watches, k)
	}
}

// Forget drops the watches that are set on path. The server keeps them until
// they fire. Opcode 18 would remove one, but go-zookeeper/zk has no call for it.
func (t *Table) Forget(path string) { t.Fire(wire.WatchEvent{Change: wire.Deleted, Path: path}) }

// Reset forgets every watch, as the server does when the connection ends.
func (t *Table) Reset() { t.watches = nil }

func (t *Table) put(k Key, s state) {
	if t.watches == nil {
		t.watches = make(map[Key]state)
	}
	t.watches[k] = s
}
