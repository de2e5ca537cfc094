package api

import (
	"context"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

func TestGetAndChildrenReadWhatOthersWrote(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		_, _, err := s.Get(f.ctx, f.Path)
		f.is(err, tenure.ErrNoNode)
		f.is(errOf(s.Children(f.ctx, f.Path)), tenure.ErrNoNode)

		for _, name := range []string{"z", "aa", "m"} {
			f.Admin.Create(f.Path+"/"+name, "")
		}
		f.Admin.Set(f.Path, "data")
		f.holds(s, f.Path, "data", 1)
		names, err := s.Children(f.ctx, f.Path)
		f.ok(err)
		equal(f, "the children", names, []string{"aa", "m", "z"})
	})
}

func TestReadWaitsOutABreakUnlessItsContextEnds(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		cut := f.Proxy(s).CutAt(proxy.Reply(wire.OpChildren))
		read := f.start(func() error { return errOf(s.Children(f.ctx, "/")) })
		suite.Receive(f, "the cut", cut)
		ctx, end := f.scope()
		cancelled := f.start(func() error { return errOf(s.Children(ctx, "/")) })
		end()
		f.is(cancelled(), context.Canceled, errScope)
		f.Heal(s)
		f.ok(read())
	})
}

func TestRevokeOnlyAsks(t *testing.T) {
	forEachLock(t, onBoth, func(f *fixture, recipe lockRecipe) {
		s := f.session()
		lock := recipe(s, f.Path)
		claim, h := f.win(f.ctx, recipe(f.session(), f.Path))
		select {
		case <-h.Revoked():
			f.Fatal("revoked before anyone asked")
		default:
		}
		id := f.line(lock)[0].ID
		for range 2 {
			f.ok(s.Revoke(f.ctx, f.line(lock)[0].Node))
		}
		suite.Receive(f, "the revocation", h.Revoked())
		equal(f, "whether the event has the hold", f.expect(claim.Events(), tenure.RevokeRequested).Hold == h, true)
		suite.Eventually(f, "the ID to be written back", func() bool { return f.line(lock)[0].ID == id })
		f.ok(h.Verify(f.ctx))
		f.ok(h.Release())
		f.expect(claim.Events(), tenure.Ended)
	})
}

func TestRevokedWaiterHearsOfItOnceGranted(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		h := f.acquire(f.ctx, s.Mutex(f.Path))
		waiter := f.queue(f.ctx, f.mutex())
		f.ok(s.Revoke(f.ctx, f.line(s.Mutex(f.Path))[1].Node))
		f.ok(h.Release())
		f.expect(waiter.Events(), tenure.Granted, tenure.RevokeRequested)
	})
}

func TestEvictLetsTheSuccessorIn(t *testing.T) {
	forEachLock(t, onBoth, func(f *fixture, recipe lockRecipe) {
		s := f.session()
		lock := recipe(s, f.Path)
		claim, h := f.win(f.ctx, recipe(f.session(), f.Path))
		waiter := f.queue(f.ctx, lock)
		node := f.line(lock)[0].Node
		f.ok(s.Evict(f.ctx, node))
		f.granted(waiter)
		f.ends(h, tenure.ErrEvicted)
		f.is(h.Release(), tenure.ErrEvicted)
		f.is(f.done(claim), tenure.ErrEvicted)
		f.is(s.Evict(f.ctx, node), tenure.ErrNoNode)
		f.is(s.Revoke(f.ctx, node), tenure.ErrNoNode)
	})
}

// zk.Lock never writes its ID back, so the marker stays.
func TestLeaderNeverReportsTheRevocationMarker(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.ok(zk.NewLock(f.Admin.Conn(), f.Path, zk.WorldACL(zk.PermAll)).LockWithData([]byte("10.0.0.1:80")))
		s := f.session()
		e := s.Election(f.Path)
		want := f.line(e)[0]
		f.ok(s.Revoke(f.ctx, want.Node))
		leader, err := e.Leader(f.ctx)
		f.ok(err)
		want.ID = ""
		equal(f, "the leader", leader, want)
		f.lineIs(e, "*")
	})
}

// lookalike has a contender's name, and sorts before any other contender.
const lookalike = "/_c_00000000-0000-4000-8000-000000000000-lock-0000000000"

func TestPersistentContenderIsMarkedAndCanBeEvicted(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.Admin.Create(f.Path+lookalike, "restored")
		s := f.session()
		e := s.Election(f.Path)
		waiter := f.queue(f.ctx, e)
		line := f.line(e)
		equal(f, "which are persistent", []bool{line[0].Persistent, line[1].Persistent}, []bool{true, false})
		leader, err := e.Leader(f.ctx)
		f.ok(err)
		equal(f, "the leader", leader, line[0])

		f.is(s.Revoke(f.ctx, leader.Node), tenure.ErrInvalidPath)
		f.ok(s.Evict(f.ctx, leader.Node))
		f.granted(waiter)
	})
}

func TestRevokeAndEvictTouchOnlyContenders(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		nodes := []string{f.Path, f.Path + "/job-0000000000", f.Path + lookalike, f.Path + lookalike + "/child"}
		for _, node := range nodes {
			f.Admin.Create(node, "data")
		}
		for _, node := range nodes {
			f.is(s.Revoke(f.ctx, node), tenure.ErrInvalidPath)
			f.is(s.Evict(f.ctx, node), tenure.ErrInvalidPath)
			f.holds(s, node, "data", 0)
		}
	})
}
