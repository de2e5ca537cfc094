package api

import (
	"context"
	"path"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure-go/tenure"
)

// pair returns mutexes on two paths, in path order.
func (f *fixture) pair(s *tenure.Session, opts ...tenure.ClaimOption) (a, b *tenure.Lock) {
	return s.Mutex(f.Path+"/a", opts...), s.Mutex(f.Path+"/b", opts...)
}

func TestMultiLockHasItsPartsInPathOrder(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		a, b := f.pair(s, tenure.WithID("x"))
		all := tenure.MultiLock(s.Semaphore(f.Path+"/c", 1, tenure.WithID("y")), tenure.MultiLock(b, a))
		h := f.acquire(f.ctx, all)
		equal(f, "its own token", h.Token(), 0)
		equal(f, "its own node", h.Node(), "")
		var dirs []string
		for _, part := range h.Parts() {
			_, stat := f.Admin.Get(part.Node())
			equal(f, "a part's token", part.Token(), stat.Czxid)
			dirs = append(dirs, path.Dir(part.Node())[len(f.Path):])
		}
		equal(f, "the parts", dirs, []string{"/a", "/b", "/c/leases"})
		f.lineIs(all, "x* x* y*")

		f.ok(h.Parts()[1].Release())
		f.ends(h, tenure.ErrReleased)
		f.lineIs(all, "")
		equal(f, "a plain hold's parts", f.acquire(f.ctx, a).Parts(), nil)
	})
}

func TestMultiLockTakesAllOrNone(t *testing.T) {
	onBoth(t, func(f *fixture) {
		a, b := f.pair(f.session())
		f.acquire(f.ctx, b)
		f.is(errOf(tenure.MultiLock(f.pair(f.session())).TryAcquire(f.ctx)), tenure.ErrLocked)
		f.awaitLine(a, 0)
		f.awaitLine(b, 1)
	})
}

func TestOppositeMultiLocksDoNotDeadlock(t *testing.T) {
	onBoth(t, func(f *fixture) {
		a, b := f.pair(f.session())
		var g errgroup.Group
		var inside atomic.Int32
		for _, lock := range []*tenure.Lock{tenure.MultiLock(b, a), tenure.MultiLock(f.pair(f.session()))} {
			for range 10 {
				g.Go(func() error {
					return lock.Do(f.ctx, func(ctx context.Context) error {
						defer inside.Add(-1)
						if inside.Add(1) > 1 {
							f.Error("two holders at once")
						}
						h, _ := tenure.HoldFrom(ctx)
						return h.Verify(ctx)
					})
				})
			}
		}
		f.ok(g.Wait())
	})
}

func TestMultiLockStartsAgainIfAPartEndsBeforeTheGrant(t *testing.T) {
	onBoth(t, func(f *fixture) {
		a, b := f.pair(f.session())
		blocker := f.acquire(f.ctx, b)
		claim := f.queue(f.ctx, tenure.MultiLock(a, b))
		f.awaitLine(b, 2)
		second := f.line(b)[1]
		f.Admin.Delete(f.line(a)[0].Node)
		f.expect(claim.Events(), tenure.Queued)
		equal(f, "whether the other part's old node exists", f.Admin.Exists(second.Node), false)
		f.ok(blocker.Release())
		f.ok(f.granted(claim).Verify(f.ctx))
	})
}

func TestLossOfOnePartEndsTheHoldAndKeepsTheOthersUntilRelease(t *testing.T) {
	onBoth(t, func(f *fixture) {
		h := f.acquire(f.ctx, tenure.MultiLock(f.pair(f.session())))
		f.Admin.Delete(h.Parts()[1].Node())
		f.ends(h, tenure.ErrEvicted)
		f.nodeStays(h.Parts()[0])
		f.is(h.Release(), tenure.ErrEvicted)
		f.nodeIsGone(h.Parts()[0])
	})
}

func TestMultiLockTakesTheMostCarefulOptionOfEachKind(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		lock := tenure.MultiLock(
			s.Mutex("/a", tenure.WithMaxWait(time.Minute), tenure.WithGrace(time.Second), tenure.TolerateReconnects()),
			s.Mutex("/b", tenure.WithMaxWait(time.Second), tenure.WithGrace(20*time.Second)))
		claim, h := f.win(f.ctx, lock)
		start := time.Now()
		f.is(errOf(lock.Acquire(f.ctx)), tenure.ErrLocked)
		equal(f, "the wait", time.Since(start), time.Second)

		f.Proxy(s).Disconnect()
		pass(time.Second)
		f.is(h.Err(), tenure.ErrSuspended)
		start = time.Now()
		f.ok(claim.Close())
		equal(f, "the grace", time.Since(start), 20*time.Second)
	})
}
