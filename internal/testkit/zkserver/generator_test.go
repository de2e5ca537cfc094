package zkserver_test

import (
	"math/rand/v2"

	"github.com/tenure-go/tenure/internal/testkit/serverwire"
	"github.com/tenure-go/tenure/internal/testkit/zktree"
	"github.com/tenure-go/tenure/internal/wire"
)

// action is one step of a random history: a client authenticates, or else
// reconnects and replays watches, or else sends a request.
type action struct {
	client      int
	credentials string
	replay      *serverwire.Replay
	behind      int64 // transactions that the replaying client has missed
	req         wire.Request
}

// generator draws from few names, versions and users, so that requests collide.
//
// Releases disagree on what a client may learn of a node that it cannot read.
// Newer ones drop its watch events, as our server does. They also refuse
// it exists, which our server does not. So a history with such nodes has only the
// requests on which both servers should agree.
type generator struct {
	*rand.Rand
	root    string
	secrets bool // nodes can be unreadable
	strict  bool // the real server is one of those newer releases
}

func pick[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) rarely() bool { return g.IntN(12) == 0 }

func (g generator) action(clients int) action {
	a := action{client: g.IntN(clients)}
	switch n := g.IntN(100); {
	case n < 2:
		a.req = wire.Request{Op: wire.OpClose}
	case n < 6:
		a.credentials = pick(g, "ann:secret", "ann:wrong", "bob:secret")
	case n < 10 && !g.secrets:
		a.replay, a.behind = &serverwire.Replay{Data: g.nodes(), Exist: g.nodes(), Children: g.nodes()}, g.Int64N(20)
	case n < 12:
		a.req = wire.Request{Op: serverwire.OpSetACL, Path: g.path(), ACL: g.acl(), Version: g.version()}
	case n < 24:
		a.req = wire.Request{Op: wire.OpMulti}
		for range g.IntN(4) {
			check := wire.Request{Op: wire.OpCheck, Path: g.path(), Version: g.version()}
			a.req.Ops = append(a.req.Ops, pick(g, check, g.write(), g.write()))
		}
	case n < 64:
		a.req = g.write()
	default:
		a.req = g.read()
	}
	return a
}

func (g generator) read() wire.Request {
	if g.rarely() { // valid paths only: a real sync garbles an emoji as it echoes it
		return wire.Request{Op: pick(g, wire.OpSync, wire.OpPing), Path: g.node()}
	}
	if g.rarely() { // the prefix is plain text, so it need not be a whole path
		return wire.Request{Op: wire.OpEphemerals, Path: pick(g, "/", g.root, g.root+"/", g.root[:3], g.node())}
	}
	if g.rarely() {
		return wire.Request{Op: wire.OpRemoveWatch, Path: g.node(), Version: pick(g, wire.DataWatch, wire.ChildWatch)}
	}
	op := pick(g, wire.OpGetData, wire.OpChildren, serverwire.OpChildrenOnly, wire.OpGetACL)
	if (!g.secrets || !g.strict) && g.IntN(3) == 0 {
		op = wire.OpExists
	}
	watch := (!g.secrets || g.strict) && g.IntN(4) > 0
	return wire.Request{Op: op, Path: pick(g, g.path(), g.path(), g.path(), g.root), Watch: watch}
}

func (g generator) write() wire.Request {
	req := wire.Request{Path: g.path(), Data: pick(g, nil, []byte{}, []byte("x"), []byte("yz"))}
	switch g.IntN(8) {
	case 0, 1, 2:
		req.Op, req.Version = wire.OpDelete, g.version()
	case 3:
		req.Op, req.Version = wire.OpSetData, g.version()
	default:
		req.Op, req.ACL = pick(g, wire.OpCreate, serverwire.OpCreateStat), zktree.OpenACL()
		req.Flags = pick(g, 0, 0, 0, wire.FlagEphemeral, wire.FlagEphemeral, wire.FlagEphemeral|wire.FlagSequence)
		if g.rarely() {
			req.Flags = pick(g, wire.FlagSequence, wire.FlagContainer)
		} else if g.rarely() {
			req.Op, req.Flags = wire.OpCreateContainer, wire.FlagContainer
		}
		if g.IntN(4) == 0 {
			req.ACL = g.acl()
		}
	}
	return req
}

func (g generator) version() int32 { return pick[int32](g, wire.AnyVersion, wire.AnyVersion, 0, 0, 1) }

func (g generator) node() string {
	return g.root + pick(g, "/a", "/a", "/b", "/b", "/订 单", "/a/a", "/a/b", "/b/a", "/a/a/a")
}

func (g generator) nodes() (paths []string) {
	for range g.IntN(3) {
		paths = append(paths, g.node())
	}
	return paths
}

func (g generator) path() string {
	if !g.rarely() {
		return g.node()
	}
	if g.rarely() {
		return pick(g, "relative", "relative/a", "/"+g.root)
	}
	return g.node() + pick(g, "/", "//a", "/.", "/..", "/../a", "/...", "\x00", "\x01", "\u007f", "\u00a0", "\ue000", "\ufff0", "😀")
}

func (g generator) acl() (acl []wire.ACL) {
	for range pick(g, 0, 1, 1, 1, 2, 2, 2, 3) {
		id := pick(g, zktree.ID{Scheme: "world", Name: "anyone"}, zktree.ID{Scheme: "auth"}, zktree.Digest("ann:secret"))
		if g.rarely() {
			id = pick(g, zktree.ID{Scheme: "world", Name: "ann"}, zktree.ID{Scheme: "digest", Name: "ann"}, zktree.ID{Scheme: "none"})
		}
		acl = append(acl, wire.ACL{Perms: pick(g, 31, g.Int32N(32)), Scheme: id.Scheme, ID: id.Name})
	}
	if !g.secrets {
		acl = append(acl, wire.ACL{Perms: 1, Scheme: "world", ID: "anyone"})
	}
	return acl
}
