package api

import (
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

// A server sends no watch event about a node that the watcher may not read, and
// forgets the watch. These tests are of such nodes.

const allButRead = tenure.PermAll &^ tenure.PermRead

// awaitReplies waits until the server has answered n requests with op on path.
func (f *fixture) awaitReplies(sent *proxy.Recorder, n int, op wire.Op, path string) {
	f.Helper()
	suite.Eventually(f, "the watch on "+path, func() bool {
		return len(sent.Frames(func(fr proxy.Frame) bool { return fr.IsReply() && fr.Op == op && fr.Path == path })) >= n
	})
}

// findsOut makes a change that s cannot look at halfway, and then calls await.
// In a bubble, where time is exact, await must return within the timeout.
func (f *fixture) findsOut(s *tenure.Session, change, await func()) {
	f.Helper()
	f.Proxy(s).Blackhole(proxy.ToServer)
	change()
	f.Heal(s)
	start := time.Now()
	await()
	if took := time.Since(start); f.Server != nil && took > f.timeout {
		f.Fatalf("it took %v to find out; want at most %v", took, f.timeout)
	}
}

// nodeWatchers are recipes whose waiters watch single nodes, with where a blocker stands and its marker.
var nodeWatchers = map[string]struct {
	dir, marker string
	recipe      func(s *tenure.Session, path string) contest
}{
	"election": {"", "-lock-", func(s *tenure.Session, path string) contest { return s.Election(path) }},
	"reader":   {"", "-__WRIT__", func(s *tenure.Session, path string) contest { return s.RWMutex(path).Reader() }},
	"gate":     {"/locks", "-lock-", func(s *tenure.Session, path string) contest { return s.Semaphore(path, 1) }},
}

func TestWaiterFindsOutThatAnUnreadableNodeHasGone(t *testing.T) {
	t.Parallel()
	for name, c := range nodeWatchers {
		t.Run(name, func(t *testing.T) {
			inBubbleAndOnReal(t, func(f *fixture) {
				s, node := f.session(), f.contender(f.Path+c.dir, c.marker)
				sent := f.Proxy(s).Record()
				waiter := f.queue(f.ctx, c.recipe(s, f.Path))
				f.awaitReplies(sent, 1, wire.OpGetData, node)
				f.findsOut(s, func() {
					f.allow(node, allButRead)
					f.Admin.Delete(node)
				}, func() { f.ok(errOf(waiter.Await(f.ctx))) })
			})
		})
	}
}

func TestSemaphoresWaiterFindsOutThatAPermitWentUnseen(t *testing.T) {
	inBubbleAndOnReal(t, func(f *fixture) {
		permitDir := f.Path + "/leases"
		s, node := f.session(), f.contender(permitDir, "-lease-")
		sent := f.Proxy(s).Record()
		waiter := f.queue(f.ctx, s.Semaphore(f.Path, 1))
		f.awaitReplies(sent, 2, wire.OpChildren, permitDir) // the second listing sets the watch
		f.findsOut(s, func() {
			f.allow(permitDir, allButRead)
			f.Admin.Delete(node)
			f.allow(permitDir, tenure.PermAll)
		}, func() { f.ok(errOf(waiter.Await(f.ctx))) })
	})
}

func TestObserverFindsOutThatItsPathWasMadeUnreadable(t *testing.T) {
	inBubbleAndOnReal(t, func(f *fixture) {
		s := f.session()
		events, err := s.Election(f.Path).Observe(f.ctx)
		f.ok(err)
		f.expect(events, tenure.LeaderChanged)
		f.findsOut(s, func() {
			f.ok(errOf(f.Admin.Conn().Create(f.Path, nil, 0, zk.WorldACL(allButRead))))
		}, func() { f.is(f.expect(events, tenure.Ended).Err, tenure.ErrNoAuth) })
	})
}

func TestObserverFindsOutThatAnUnreadableLeaderHasGone(t *testing.T) {
	inBubbleAndOnReal(t, func(f *fixture) {
		s, first, second := f.session(), f.contender(f.Path, "-lock-"), f.contender(f.Path, "-lock-")
		events, err := s.Election(f.Path).Observe(f.ctx)
		f.ok(err)
		equal(f, "the leader", f.expect(events, tenure.LeaderChanged).Leader.Node, first)
		f.findsOut(s, func() {
			f.allow(first, allButRead)
			f.Admin.Delete(first)
		}, func() { equal(f, "the leader", f.expect(events, tenure.LeaderChanged).Leader.Node, second) })
	})
}

func TestClaimWaitsBehindAnUnreadableNode(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		for unreadable := range 2 { // two ahead, and then just ahead
			ahead := []string{f.contender(f.Path, "-lock-"), f.contender(f.Path, "-lock-")}
			f.allow(ahead[unreadable], allButRead)
			sent := f.Proxy(s).Record()
			waiter := f.queue(f.ctx, s.Election(f.Path))
			f.awaitReplies(sent, 1, wire.OpGetData, ahead[unreadable])
			for _, node := range ahead {
				f.waits(s, waiter)
				f.Admin.Delete(node)
			}
			h, err := waiter.Await(f.ctx)
			f.ok(err)
			closing := f.start(waiter.Close)
			f.ends(h, tenure.ErrClosed)
			f.ok(h.Release())
			f.ok(closing())
		}
	})
}
