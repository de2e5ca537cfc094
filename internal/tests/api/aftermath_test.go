package api

import (
	"context"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/wire"
)

// These tests are of one event that comes in the aftermath of another.

func TestShutdownAfterABlipStillWaitsForTheRelease(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		_, h := f.win(f.ctx, s.Election(f.Path))
		f.Proxy(s).Disconnect()
		pass(time.Second)
		shutdown := f.start(func() error { return s.Shutdown(f.ctx) })
		pass(10 * bubbleTimeout)
		f.nodeStays(h)
		f.is(h.Release(), tenure.ErrSuspended)
		f.ok(shutdown())
		f.nodeIsGone(h)
	})
}

func TestCloseAfterTheScopesEndDoesNotProlongTheGrace(t *testing.T) {
	inBubble(t, func(f *fixture) {
		ctx, end := f.scope()
		claim, h := f.win(ctx, f.mutex(tenure.WithGrace(time.Second)))
		end()
		pass(900 * time.Millisecond)
		closing := f.start(claim.Close)
		pass(200 * time.Millisecond)
		f.nodeIsGone(h)
		f.ok(closing())
	})
}

func TestCloseBetweenTwoDialsStillEndsTheSession(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		h := f.acquire(f.ctx, s.Mutex(f.Path))
		f.Cut(s)
		pass(time.Second)
		f.is(h.Release(), tenure.ErrSuspended)
		f.Heal(s)
		f.ok(s.Close())
		f.nodeIsGone(h)
	})
}

func TestStuckLeaderStaysOutOfLineOnceItsNodeIsGone(t *testing.T) {
	inBubble(t, func(f *fixture) {
		log := new(logBook)
		s := f.session(log.option())
		e := s.Election(f.Path, tenure.WithID("stuck"))
		ctx, end := f.scope()
		unstick := make(chan struct{})
		run := f.start(func() error {
			return e.Run(ctx, func(ctx context.Context) error {
				<-unstick
				<-ctx.Done()
				return nil
			})
		})
		pass(time.Second)
		f.ok(s.Evict(f.ctx, f.line(e)[0].Node))
		pass(2 * bubbleTimeout)
		line, warnings := len(f.line(e)), log.count("a hold has ended but is not released")
		close(unstick)
		equal(f, "the length of the line", line, 0)
		equal(f, "warnings", warnings, 1)

		pass(time.Second)
		f.lineIs(e, "stuck*")
		end()
		f.is(run(), context.Canceled)
	})
}

func TestAbandonedCallsDoNotPileUp(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		record := f.Proxy(s).Record()
		f.Blackhole(s)
		for range 2000 {
			ctx, cancel := context.WithTimeout(f.ctx, time.Microsecond)
			_, _, err := s.Get(ctx, f.Path)
			cancel()
			f.is(err, context.DeadlineExceeded)
		}
		f.Heal(s)
		pass(time.Second)
		if n := len(record.Requests()); n == 0 || n > 256 {
			f.Errorf("%d requests were sent for callers who had given up; want 1 to 256", n)
		}
	})
}

func TestRedialsSlowDownWhenARequestKeepsBreakingTheLink(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		cure := f.Proxy(s).AddHook(func(_ context.Context, frame proxy.Frame) proxy.Verdict {
			if frame.Op == wire.OpCreate {
				return proxy.Disconnect
			}
			return proxy.Pass
		})
		do := f.start(func() error { return s.Mutex(f.Path).Do(f.ctx, noWork) })
		pass(2 * time.Second)
		redials := s.Stats().Suspensions
		cure()
		f.ok(do())
		if redials < 5 || redials > 20 {
			f.Errorf("%d redials in 2 s; want 5 to 20", redials)
		}
	})
}

func TestReadIsRepeatedAfterItsSyncWasThrottled(t *testing.T) {
	f := inProcess(t)
	f.timeout = 20 * time.Second // the pause is a fiftieth of it
	f.Admin.Create(f.Path, "x")
	fg := &forgery{op: wire.OpSync, forge: func(xid int32) []byte { return reply(xid, wire.Throttled) }}
	fg.left.Store(1)
	f.holds(f.connect(f.forger(fg)), f.Path, "x", 0)
	// The throttled sync, its retry, and the one before the second read.
	equal(f, "syncs", 1-fg.left.Load(), 3)
}
