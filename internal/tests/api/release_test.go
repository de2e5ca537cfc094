package api

import (
	"context"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// The tests here pin when a node goes, for each way in which a hold can end.

func TestReleaseRemovesTheNodeNow(t *testing.T) {
	onBoth(t, func(f *fixture) {
		claim, h := f.win(f.ctx, f.mutex())
		f.ok(h.Release())
		f.nodeIsGone(h)
		f.ends(h, tenure.ErrReleased)
		f.ok(h.Release())
		f.ok(f.done(claim))
	})
}

func TestEndedScopeKeepsTheNodeUntilRelease(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		for _, c := range []contest{s.Mutex(f.Path), s.Election(f.Path)} {
			ctx, end := f.scope()
			claim, h := f.win(ctx, c)
			successor := f.queue(f.ctx, s.Mutex(f.Path))
			end()
			f.is(f.expect(claim.Events(), tenure.Ended).Err, errScope)
			f.ends(h, errScope)
			f.waits(s, successor)
			f.nodeStays(h)

			f.ok(h.Release())
			f.nodeIsGone(h)
			f.is(f.done(claim), errScope)
			f.ok(f.granted(successor).Release())
		}
	})
}

func TestEndedScopeKeepsTheNodeOnlyForTheGrace(t *testing.T) {
	for name, c := range map[string]struct {
		grace     time.Duration
		suspended bool
	}{
		"connected":          {grace: time.Minute},
		"after a suspension": {grace: bubbleTimeout, suspended: true},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				s := f.session()
				ctx, end := f.scope()
				claim, h := f.win(ctx, s.Mutex(f.Path, tenure.WithGrace(c.grace)))
				if c.suspended {
					f.Proxy(s).Disconnect()
					pass(time.Second)
				}
				end()
				pass(c.grace - time.Millisecond)
				f.nodeStays(h)
				pass(time.Millisecond)
				f.nodeIsGone(h)
				f.is(f.done(claim), h.Err())
				f.is(h.Release(), h.Err()) // exclusion did not last
			})
		})
	}
}

func TestHoldThatNobodyReceivedCountsAsReleased(t *testing.T) {
	inBubble(t, func(f *fixture) {
		ctx, end := f.scope()
		claim := f.queue(ctx, f.mutex())
		pass(0)
		h, held := claim.Hold() // which is not receiving it
		equal(f, "held", held, true)
		end()
		pass(0)
		f.nodeIsGone(h)
		f.expect(claim.Events(), tenure.Granted, tenure.Ended, closed)
	})
}

func TestNoGraceCutsRunOrDoShort(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s, grace := f.session(), tenure.WithGrace(time.Second)
		for _, call := range []func(context.Context, func(context.Context) error) error{
			s.Mutex(f.Path, grace).Do, s.Election(f.Path, grace).Run,
		} {
			ctx, end := f.scope()
			f.is(call(ctx, func(ctx context.Context) error {
				end()
				pass(10 * bubbleTimeout)
				f.nodeStays(f.holdIn(ctx))
				return ctx.Err()
			}), context.Canceled)
			f.lineIs(s.Mutex(f.Path), "")
		}
	})
}

func TestShutdownKeepsTheNodeUntilRelease(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		h := f.acquire(f.ctx, s.Mutex(f.Path))
		waiter := f.queue(f.ctx, s.Mutex(f.Path))
		shutdown := f.start(func() error { return s.Shutdown(f.ctx) })
		f.ends(h, tenure.ErrClosed)
		f.is(f.done(waiter), tenure.ErrClosed)
		f.is(errOf(s.Mutex(f.Path).Join(f.ctx)), tenure.ErrClosed)
		f.nodeStays(h)

		f.ok(h.Release())
		f.ok(shutdown())
		f.nodeIsGone(h)
		equal(f, "connected", s.Stats().Connected, false)
	})
}

func TestShutdownClosesWhenItsContextEnds(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		h := f.acquire(f.ctx, s.Mutex(f.Path))
		ctx, end := f.scope()
		shutdown := f.start(func() error { return s.Shutdown(ctx) })
		pass(10 * bubbleTimeout)
		f.nodeStays(h)
		end()
		f.is(shutdown(), context.Canceled)
		f.nodeIsGone(h)
		f.is(h.Release(), tenure.ErrClosed)
	})
}

func TestSuspendedLockKeepsItsNodeUntilRelease(t *testing.T) {
	inBubble(t, func(f *fixture) {
		const warning = "a hold has ended but is not released"
		log := new(logBook)
		s := f.session(log.option())
		for i, c := range []contest{s.Mutex(f.Path), s.Election(f.Path, tenure.SingleTerm())} {
			claim, h := f.win(f.ctx, c)
			f.Proxy(s).Disconnect()
			pass(bubbleTimeout - time.Millisecond)
			f.ends(h, tenure.ErrSuspended)
			equal(f, "warnings", log.count(warning), i)
			pass(10 * bubbleTimeout)
			equal(f, "warnings", log.count(warning), i+1)
			f.nodeStays(h)

			f.is(h.Release(), tenure.ErrSuspended)
			f.nodeIsGone(h)
			f.is(f.done(claim), tenure.ErrSuspended)
		}
	})
}

func TestSuspendedLeaderResumesWithItsTokenAfterRelease(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		claim, first := f.win(f.ctx, s.Election(f.Path))
		f.queue(f.ctx, f.election())
		f.Proxy(s).Disconnect()
		f.expect(claim.Events(), tenure.Suspended, tenure.Ended, tenure.Reconnected)
		f.waits(s, claim)

		f.is(first.Release(), tenure.ErrSuspended)
		second := f.granted(claim)
		equal(f, "the token", second.Token(), first.Token())
		equal(f, "the node", second.Node(), first.Node())
		f.ok(second.Err())
		f.is(first.Err(), tenure.ErrSuspended)
	})
}

func TestNextTermWaitsOnlyForTheGrace(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		claim, _ := f.win(f.ctx, s.Election(f.Path, tenure.WithGrace(20*time.Second)))
		f.Proxy(s).Disconnect()
		ended := f.expect(claim.Events(), tenure.Suspended, tenure.Ended)
		next := f.expect(claim.Events(), tenure.Reconnected, tenure.Granted)
		equal(f, "the time between the terms", next.Time.Sub(ended.Time), 20*time.Second)
	})
}

func TestLossAndEvictionNeedNoRelease(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		lost := f.acquire(f.ctx, s.Mutex(f.Path))
		f.Expire(s)
		evicted := f.acquire(f.ctx, s.Mutex(f.Path))
		f.Admin.Delete(evicted.Node())
		f.ends(evicted, tenure.ErrEvicted)
		f.acquire(f.ctx, s.Mutex(f.Path))
		f.is(lost.Release(), tenure.ErrSuspended)
		f.is(evicted.Release(), tenure.ErrEvicted)
	})
}

func TestReleaseReportsAnEvictionThatNoWatchSaw(t *testing.T) {
	inBubble(t, func(f *fixture) {
		h := f.acquire(f.ctx, f.mutex())
		f.Admin.Delete(h.Node())
		f.is(h.Release(), tenure.ErrEvicted)
	})
}

func TestReleaseWaitsForTheServerOnlyWhileTheLeaseRuns(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		h := f.acquire(f.ctx, s.Mutex(f.Path))
		f.Proxy(s).HoldUp(proxy.Frame.IsRequest)
		start, lease := time.Now(), s.Stats().LeaseRemaining
		f.ok(h.Release())
		equal(f, "the wait", time.Since(start), lease)
		pass(time.Second)
		f.nodeIsGone(h)
	})
}

func TestReleaseWhileCutOffLeavesTheNodeToTheSession(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		claim, h := f.win(f.ctx, s.Mutex(f.Path))
		f.cut(s)
		f.is(h.Release(), tenure.ErrSuspended)
		f.is(f.done(claim), tenure.ErrSuspended)
		f.nodeStays(h)
		f.heal(s)
		suite.Eventually(f, "the node to go", func() bool { return !f.Admin.Exists(h.Node()) })
	})
}

func TestTolerantHoldSurvivesABreakWhileItsLeaseRuns(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		claim, h := f.win(f.ctx, s.Mutex(f.Path, tenure.TolerateReconnects()))
		f.Proxy(s).Disconnect()
		f.expect(claim.Events(), tenure.Suspended, tenure.Reconnected)
		pass(10 * bubbleTimeout)
		f.ok(h.Verify(f.ctx))

		lease := s.Stats().LeaseRemaining
		f.Cut(s)
		pass(lease - time.Millisecond)
		f.ok(h.Err())
		pass(time.Millisecond)
		f.is(context.Cause(h.Context()), tenure.ErrSuspended)
	})
}
