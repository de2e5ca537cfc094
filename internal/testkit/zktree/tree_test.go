package zktree_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/zktree"
	"github.com/tenure-go/tenure/internal/wire"
)

// These tests cover what a client cannot ask a real server to do on cue. The
// rest is compared with a real server, in package zkserver.

var alice, bob = zktree.Caller{Session: 1}, zktree.Caller{Session: 2}

func create(path string, flags int32) wire.Request {
	req := wire.Request{Op: wire.OpCreate, Path: path, Flags: flags, ACL: zktree.OpenACL()}
	if flags == wire.FlagContainer {
		req.Op = wire.OpCreateContainer
	}
	return req
}

func remove(path string) wire.Request {
	return wire.Request{Op: wire.OpDelete, Path: path, Version: wire.AnyVersion}
}

func watchData(path string) wire.Request {
	return wire.Request{Op: wire.OpGetData, Path: path, Watch: true}
}

func deleted(c zktree.Caller, path string) zktree.Notification {
	return zktree.Notification{Session: c.Session, WatchEvent: wire.WatchEvent{Change: wire.Deleted, Path: path}}
}

// apply runs requests that must succeed, and returns the last reply.
func apply(tb testing.TB, tree *zktree.Tree, c zktree.Caller, reqs ...wire.Request) (reply wire.Reply) {
	tb.Helper()
	for _, req := range reqs {
		reply, _ = tree.Apply(c, req, time.Time{})
		if reply.Code != wire.OK {
			tb.Fatalf("%+v: %v", req, reply.Code)
		}
	}
	return reply
}

func TestSequenceSticksAtItsLimit(t *testing.T) {
	tree := zktree.New()
	apply(t, tree, alice, create("/p", 0))
	tree.SetSequence("/p", math.MaxInt32-1)
	for _, want := range []string{"/p/a2147483646", "/p/b2147483647", "/p/c2147483647"} {
		if got := apply(t, tree, alice, create(want[:4], wire.FlagSequence)).Path; got != want {
			t.Errorf("created %s, want %s", got, want)
		}
	}
}

func TestReapTakesOnlyUsedEmptyContainers(t *testing.T) {
	tree := zktree.New()
	apply(t, tree, alice,
		create("/unused", wire.FlagContainer),
		create("/full", wire.FlagContainer), create("/full/x", 0),
		create("/outer", wire.FlagContainer), create("/outer/inner", wire.FlagContainer),
		create("/outer/inner/x", 0), remove("/outer/inner/x"),
		watchData("/outer"), watchData("/outer/inner"))
	for _, path := range []string{"/outer/inner", "/outer"} {
		if got := tree.Reap(); !slices.Equal(got, []zktree.Notification{deleted(alice, path)}) {
			t.Errorf("Reap fired %v, want the deletion of %s", got, path)
		}
	}
	if got, want := tree.Children("/"), []string{"full", "unused", "zookeeper"}; !slices.Equal(got, want) {
		t.Errorf("left %v, want %v", got, want)
	}
}

func TestCloseSessionNotifiesInAFixedOrder(t *testing.T) {
	tree := zktree.New()
	for _, path := range []string{"/c", "/a", "/b"} {
		apply(t, tree, alice, create(path, wire.FlagEphemeral))
		apply(t, tree, bob, watchData(path))
	}
	apply(t, tree, alice, watchData("/"))
	want := []zktree.Notification{deleted(bob, "/a"), deleted(bob, "/b"), deleted(bob, "/c")}
	if got := tree.CloseSession(alice.Session); !slices.Equal(got, want) {
		t.Errorf("fired %v, want %v", got, want)
	}
	if n := tree.Watches(); n != 0 {
		t.Errorf("%d watches are left", n)
	}
}

func TestFailedMultiLeavesOnlyAUsedZxid(t *testing.T) {
	tree := zktree.New()
	apply(t, tree, alice, create("/e", wire.FlagEphemeral), watchData("/e"))
	before, _ := tree.Stat("/")
	steps := []wire.Request{remove("/e"), create("/e", 0), create("/e/x", 0), remove("/missing")}
	reply, fired := tree.Apply(bob, wire.Request{Op: wire.OpMulti, Ops: steps}, time.Time{})
	if reply.Code != wire.NoNode || reply.Failed != 3 || reply.Zxid != 2 || len(fired) != 0 {
		t.Errorf("got %+v and %v, want no node at step 3 of zxid 2", reply, fired)
	}
	if after, _ := tree.Stat("/"); after != before {
		t.Errorf("the root went from %+v to %+v", before, after)
	}
	if got := tree.CloseSession(alice.Session); !slices.Equal(got, []zktree.Notification{deleted(alice, "/e")}) {
		t.Errorf("closing fired %v: the node lost its owner or its watch", got)
	}
}

func BenchmarkCreateAndDeleteAmongTenThousand(b *testing.B) {
	tree := zktree.New()
	for range 10_000 {
		apply(b, tree, alice, create("/n", wire.FlagSequence))
	}
	add, drop := create("/a", wire.FlagEphemeral), remove("/a")
	for b.Loop() {
		apply(b, tree, alice, add, drop)
	}
}
