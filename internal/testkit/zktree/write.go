package zktree

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/serverwire"
	"github.com/tenure-go/tenure/internal/wire"
)

// txn is one transaction. Its steps change the tree at once, so that later
// steps see them, but fire no watch until it commits.
//
// Each step makes its checks in the order that a real server does, since that
// decides which error a request with two faults gets.
type txn struct {
	*Tree
	millis  int64
	undo    []func()
	changes []change
}

// begin takes a zxid, which a transaction keeps even if it fails.
func (t *Tree) begin(now time.Time) *txn {
	t.zxid++
	return &txn{Tree: t, millis: now.UnixMilli()}
}

func (tx *txn) commit() []Notification {
	var fired []Notification
	for _, change := range tx.changes {
		fired = tx.fire(fired, change)
	}
	return fired
}

func (tx *txn) rollBack() {
	for _, undo := range slices.Backward(tx.undo) {
		undo()
	}
}

// save arranges for a roll-back to restore n, apart from its children.
func (tx *txn) save(n *node) {
	data, meta, creates := n.data, n.meta, n.creates
	tx.undo = append(tx.undo, func() { n.data, n.meta, n.creates = data, meta, creates })
}

func (tx *txn) changed(how wire.Change, path string, n *node) {
	tx.changes = append(tx.changes, change{wire.WatchEvent{Change: how, Path: path}, n.acl})
}

func (tx *txn) write(c Caller, req wire.Request) wire.Reply {
	switch req.Op {
	case wire.OpCreate, serverwire.OpCreateStat, wire.OpCreateContainer:
		return tx.create(c, req)
	case wire.OpDelete:
		return wire.Reply{Code: tx.delete(c, req)}
	case wire.OpSetData:
		return tx.setData(c, req)
	case serverwire.OpSetACL:
		return tx.setACL(c, req)
	case wire.OpCheck:
		_, code := tx.lookUpVersion(c, req, permRead)
		return wire.Reply{Code: code}
	default:
		return wire.Reply{Code: wire.Unimplemented}
	}
}

func (tx *txn) create(c Caller, req wire.Request) wire.Reply {
	if req.Flags < 0 || req.Flags > wire.FlagContainer || !splittable(req.Path) {
		return wire.Reply{Code: wire.BadArguments}
	}
	acl, ok := c.resolve(req.ACL)
	if !ok {
		return wire.Reply{Code: wire.InvalidACL}
	}
	dir, _ := split(req.Path)
	parent, code := tx.lookUp(c, dir, permCreate)
	if code != wire.OK {
		return wire.Reply{Code: code}
	}
	path := req.Path
	if req.Flags&wire.FlagSequence != 0 {
		path = fmt.Sprintf("%s%010d", path, parent.creates)
	}
	switch {
	case !validPath(path):
		return wire.Reply{Code: wire.BadArguments}
	case tx.nodes[path] != nil:
		return wire.Reply{Code: wire.NodeExists}
	case parent.meta.EphemeralOwner != 0:
		return wire.Reply{Code: wire.NoChildrenForEphemerals}
	}

	n := &node{
		data:      req.Data,
		acl:       acl,
		meta:      wire.Stat{Czxid: tx.zxid, Mzxid: tx.zxid, Pzxid: tx.zxid, Ctime: tx.millis, Mtime: tx.millis},
		container: req.Op == wire.OpCreateContainer, // the flag alone makes a plain node
	}
	if req.Flags&wire.FlagEphemeral != 0 && !n.container {
		n.meta.EphemeralOwner = c.Session
	}
	tx.save(parent)
	if parent.creates < math.MaxInt32 {
		parent.creates++
		parent.meta.Pzxid = tx.zxid
	}
	tx.link(path, n)
	tx.undo = append(tx.undo, func() { tx.unlink(path) })
	tx.changed(wire.Created, path, n)
	tx.changed(wire.ChildrenChanged, dir, parent)
	return wire.Reply{Path: path, Stat: n.stat()}
}

func (tx *txn) delete(c Caller, req wire.Request) wire.Code {
	if !splittable(req.Path) || reserved(req.Path) {
		return wire.BadArguments
	}
	dir, _ := split(req.Path)
	if _, code := tx.lookUp(c, dir, permDelete); code != wire.OK {
		return code
	}
	switch n := tx.nodes[req.Path]; {
	case n == nil:
		return wire.NoNode
	case !matches(req.Version, n.meta.Version):
		return wire.BadVersion
	case len(n.children) > 0:
		return wire.NotEmpty
	}
	tx.remove(req.Path)
	return wire.OK
}

// remove deletes a node that exists and has no children.
func (tx *txn) remove(path string) {
	dir, _ := split(path)
	parent, n := tx.nodes[dir], tx.nodes[path]
	tx.save(parent)
	parent.meta.Pzxid = tx.zxid
	tx.unlink(path)
	tx.undo = append(tx.undo, func() { tx.link(path, n) })
	tx.changed(wire.Deleted, path, n)
	tx.changed(wire.ChildrenChanged, dir, parent)
}

func (tx *txn) setData(c Caller, req wire.Request) wire.Reply {
	n, code := tx.lookUpVersion(c, req, permWrite)
	if code != wire.OK {
		return wire.Reply{Code: code}
	}
	tx.save(n)
	n.data = req.Data
	n.meta.Version++
	n.meta.Mzxid, n.meta.Mtime = tx.zxid, tx.millis
	tx.changed(wire.DataChanged, req.Path, n)
	return wire.Reply{Stat: n.stat()}
}

// setACL keeps nothing to undo, since a multi cannot hold it.
func (tx *txn) setACL(c Caller, req wire.Request) wire.Reply {
	if !validPath(req.Path) {
		return wire.Reply{Code: wire.BadArguments}
	}
	acl, ok := c.resolve(req.ACL)
	if !ok {
		return wire.Reply{Code: wire.InvalidACL}
	}
	n, code := tx.lookUp(c, req.Path, permAdmin)
	if code != wire.OK {
		return wire.Reply{Code: code}
	}
	if !matches(req.Version, n.meta.Aversion) {
		return wire.Reply{Code: wire.BadVersion}
	}
	n.acl = acl
	n.meta.Aversion++
	return wire.Reply{Stat: n.stat()}
}

// lookUpVersion finds the node that req names, at the version that it names.
func (tx *txn) lookUpVersion(c Caller, req wire.Request, perms int32) (*node, wire.Code) {
	if !validPath(req.Path) {
		return nil, wire.BadArguments
	}
	n, code := tx.lookUp(c, req.Path, perms)
	if code == wire.OK && !matches(req.Version, n.meta.Version) {
		return nil, wire.BadVersion
	}
	return n, code
}

func matches(want, have int32) bool { return want == wire.AnyVersion || want == have }

// link enters n in its parent's children and in every index.
func (t *Tree) link(path string, n *node) {
	dir, name := split(path)
	parent := t.nodes[dir]
	i, _ := slices.BinarySearch(parent.children, name)
	parent.children = slices.Insert(parent.children, i, name)
	t.nodes[path] = n
	if n.container {
		t.containers[path] = struct{}{}
	}
	if owner := n.meta.EphemeralOwner; owner != 0 {
		if t.ephemerals[owner] == nil {
			t.ephemerals[owner] = pathSet{}
		}
		t.ephemerals[owner][path] = struct{}{}
	}
}

// unlink undoes link.
func (t *Tree) unlink(path string) {
	dir, name := split(path)
	parent := t.nodes[dir]
	i, _ := slices.BinarySearch(parent.children, name)
	parent.children = slices.Delete(parent.children, i, i+1)
	delete(t.ephemerals[t.nodes[path].meta.EphemeralOwner], path)
	delete(t.containers, path)
	delete(t.nodes, path)
}
