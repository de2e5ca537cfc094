// Package zktree models ZooKeeper's data tree: nodes, access lists and
// watches. It has no goroutine, clock or socket, and the same calls always give
// the same answers, so it serves both the test server and seeded simulations.
//
// A Tree is not safe for concurrent use. It keeps the data that it is given and
// shares the data that it returns, so callers must change neither.
package zktree

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/serverwire"
	"github.com/tenure-go/tenure/internal/wire"
)

// Caller is who sends a request.
type Caller struct {
	Session int64 // not zero
	Auth    []ID  // what its connection has authenticated as
}

// Tree is the state of a ZooKeeper server, apart from its sessions' timers.
type Tree struct {
	zxid       int64
	nodes      map[string]*node
	ephemerals map[int64]pathSet
	containers pathSet
	watches    map[watch][]Caller // in the order that they asked
}

type pathSet map[string]struct{}

func (s pathSet) sorted() []string { return slices.Sorted(maps.Keys(s)) }

type node struct {
	data      []byte
	acl       []wire.ACL
	meta      wire.Stat // without the fields that stat derives
	creates   int32     // children ever created, and so the next sequence number
	children  []string  // sorted
	container bool
}

func (n *node) stat() wire.Stat {
	s := n.meta
	s.DataLength, s.NumChildren = int32(len(n.data)), int32(len(n.children))
	s.Cversion = 2*n.creates - s.NumChildren // creates plus deletes
	return s
}

// New returns the tree of a server that has just been installed.
func New() *Tree {
	return &Tree{
		nodes: map[string]*node{
			"/":                 {data: []byte{}, acl: openACL, children: []string{"zookeeper"}},
			"/zookeeper":        {data: []byte{}, acl: openACL, children: []string{"config", "quota"}},
			"/zookeeper/config": {data: []byte{}, acl: readOnlyACL},
			"/zookeeper/quota":  {data: []byte{}, acl: openACL},
		},
		ephemerals: map[int64]pathSet{},
		containers: pathSet{},
		watches:    map[watch][]Caller{},
	}
}

// Backup returns a copy of the nodes, with no watches.
func (t *Tree) Backup() *Tree {
	backup := New()
	backup.zxid, backup.containers = t.zxid, maps.Clone(t.containers)
	for path, n := range t.nodes {
		copied := *n
		copied.children = slices.Clone(n.children)
		backup.nodes[path] = &copied
	}
	for session, paths := range t.ephemerals {
		backup.ephemerals[session] = maps.Clone(paths)
	}
	return backup
}

// Zxid returns the id of the last transaction.
func (t *Tree) Zxid() int64 { return t.zxid }

// Apply runs one request. A server sends the notifications, in order, before
// the reply. The caller must know that c's session is alive.
func (t *Tree) Apply(c Caller, req wire.Request, now time.Time) (wire.Reply, []Notification) {
	switch req.Op {
	case wire.OpMulti:
		reply, results, fired := t.Multi(c, req.Ops, now)
		for _, r := range results {
			reply.Paths = append(reply.Paths, r.Path)
			reply.Stats = append(reply.Stats, r.Stat)
		}
		return reply, fired
	case wire.OpCreate, serverwire.OpCreateStat, wire.OpCreateContainer, wire.OpDelete, wire.OpSetData, serverwire.OpSetACL:
		tx := t.begin(now)
		reply := tx.write(c, req)
		reply.Zxid = t.zxid
		return reply, tx.commit()
	default:
		reply := t.read(c, req)
		reply.Zxid = t.zxid
		return reply, nil
	}
}

// Multi runs all of steps or none. It is Apply for a caller that also wants
// each step's result, which it gets only on success.
func (t *Tree) Multi(c Caller, steps []wire.Request, now time.Time) (wire.Reply, []wire.Reply, []Notification) {
	tx := t.begin(now)
	results := make([]wire.Reply, len(steps))
	for i, step := range steps {
		results[i] = tx.write(c, step)
		if code := results[i].Code; code != wire.OK {
			tx.rollBack()
			return wire.Reply{Code: code, Failed: i, Zxid: t.zxid}, nil, nil
		}
	}
	return wire.Reply{Zxid: t.zxid}, results, tx.commit()
}

func (t *Tree) read(c Caller, req wire.Request) wire.Reply {
	switch req.Op {
	case wire.OpPing:
		return wire.Reply{}
	case wire.OpSync:
		return wire.Reply{Path: req.Path}
	case wire.OpEphemerals:
		paths := t.ephemerals[c.Session].sorted()
		return wire.Reply{Children: slices.DeleteFunc(paths, func(p string) bool { return !strings.HasPrefix(p, req.Path) })}
	case wire.OpRemoveWatch:
		if !t.removeWatch(c.Session, watch{req.Path, req.Version == wire.ChildWatch}) {
			return wire.Reply{Code: wire.NoWatcher}
		}
		return wire.Reply{}
	case wire.OpExists:
		return t.exists(c, req)
	case wire.OpGetACL:
		return t.getACL(c, req.Path)
	case wire.OpGetData:
		n, code := t.lookUp(c, req.Path, permRead)
		if code != wire.OK {
			return wire.Reply{Code: code}
		}
		if req.Watch {
			t.addWatch(c, watch{path: req.Path})
		}
		return wire.Reply{Data: n.data, Stat: n.stat()}
	case wire.OpChildren, serverwire.OpChildrenOnly:
		n, code := t.lookUp(c, req.Path, permRead)
		if code != wire.OK {
			return wire.Reply{Code: code}
		}
		if req.Watch {
			t.addWatch(c, watch{path: req.Path, children: true})
		}
		return wire.Reply{Children: slices.Clone(n.children), Stat: n.stat()}
	default:
		return wire.Reply{Code: wire.Unimplemented}
	}
}

// exists needs no permission, and is the one read that watches a missing node.
func (t *Tree) exists(c Caller, req wire.Request) wire.Reply {
	if hasNUL(req.Path) {
		return wire.Reply{Code: wire.BadArguments}
	}
	if req.Watch {
		t.addWatch(c, watch{path: req.Path})
	}
	stat, ok := t.Stat(req.Path)
	if !ok {
		return wire.Reply{Code: wire.NoNode}
	}
	return wire.Reply{Stat: stat}
}

// lookUp finds a node on which c has one of perms.
func (t *Tree) lookUp(c Caller, path string, perms int32) (*node, wire.Code) {
	n := t.nodes[path]
	if n == nil {
		return nil, wire.NoNode
	}
	if !c.may(perms, n.acl) {
		return nil, wire.NoAuth
	}
	return n, wire.OK
}

// Stat returns a node's metadata, and whether the node exists.
func (t *Tree) Stat(path string) (wire.Stat, bool) {
	if n := t.nodes[path]; n != nil {
		return n.stat(), true
	}
	return wire.Stat{}, false
}

// Children returns the names under path, sorted, whatever its access list.
func (t *Tree) Children(path string) []string {
	if n := t.nodes[path]; n != nil {
		return slices.Clone(n.children)
	}
	return nil
}

// OpenSession takes the zxid that a new session costs. Nothing else depends on
// it, so a caller that doesn't need a real server's numbering can leave it out.
func (t *Tree) OpenSession() { t.zxid++ }

// CloseSession deletes a session's ephemeral nodes in one transaction, and then
// drops its watches. As on a real server, the session is told of the deletions
// that it was watching for.
func (t *Tree) CloseSession(session int64) []Notification {
	tx := t.begin(time.Time{})
	for _, path := range t.ephemerals[session].sorted() {
		tx.remove(path)
	}
	delete(t.ephemerals, session)
	fired := tx.commit()
	t.DropWatches(session)
	return fired
}

// Reap deletes the containers that are empty and once had a child, each in its
// own transaction. One that this leaves empty waits for the next call.
func (t *Tree) Reap() []Notification {
	var due []string
	for path := range t.containers {
		if n := t.nodes[path]; n.creates > 0 && len(n.children) == 0 {
			due = append(due, path)
		}
	}
	slices.Sort(due)
	var fired []Notification
	for _, path := range due {
		tx := t.begin(time.Time{})
		tx.remove(path)
		fired = append(fired, tx.commit()...)
	}
	return fired
}

// SetSequence sets the number that the next child of path gets, and reports
// whether path exists. The counter sticks at math.MaxInt32.
func (t *Tree) SetSequence(path string, next int32) bool {
	n := t.nodes[path]
	if n != nil {
		n.creates = next
	}
	return n != nil
}
