package api

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
)

func TestLockClaimEndsWithItsOneHold(t *testing.T) {
	onBoth(t, func(f *fixture) {
		start := time.Now()
		claim := f.queue(f.ctx, f.mutex())
		events := claim.Events()
		equal(f, "the channel of a second call", claim.Events(), events)
		granted := f.expect(events, tenure.Granted)
		equal(f, "the event's path", granted.Path, f.Path)
		if granted.Time.Before(start) || granted.Time.After(time.Now()) {
			f.Errorf("the event's time is %v", granted.Time)
		}
		f.ok(claim.Err())

		f.ok(granted.Hold.Release())
		ended := f.expect(events, tenure.Ended)
		equal(f, "whether Ended has the same hold", ended.Hold == granted.Hold, true)
		f.is(ended.Err, tenure.ErrReleased)
		f.expect(events, closed)
		f.ok(f.done(claim))
		f.is(errOf(claim.Await(f.ctx)), tenure.ErrReleased)
	})
}

func TestJoinDoesNotWaitForAServer(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		f.cut(s)
		claim, err := s.Mutex(f.Path).Join(f.ctx)
		f.ok(err)
		f.expect(claim.Events(), tenure.Suspended)
		f.Heal(s)
		f.expect(claim.Events(), tenure.Reconnected, tenure.Queued, tenure.Granted)
	})
}

func TestAwaitTakesNoEventAndItsContextEndsNoClaim(t *testing.T) {
	onBoth(t, func(f *fixture) {
		first := f.acquire(f.ctx, f.mutex())
		claim := f.queue(f.ctx, f.mutex())
		ctx, end := f.scope()
		end()
		f.is(errOf(claim.Await(ctx)), context.Canceled, errScope)

		f.ok(first.Release())
		h, err := claim.Await(f.ctx)
		f.ok(err)
		again, err := claim.Await(f.ctx)
		f.ok(err)
		live, _ := claim.Hold()
		equal(f, "whether all give one hold", again == h && live == h && f.granted(claim) == h, true)

		f.ok(h.Release())
		_, held := claim.Hold()
		equal(f, "held after the release", held, false)
	})
}

func TestClosedWaiterLeavesNoNodeAndNoError(t *testing.T) {
	onBoth(t, func(f *fixture) {
		lock := f.mutex(tenure.WithID("holder"))
		f.acquire(f.ctx, lock)
		claim := f.queue(f.ctx, f.mutex())
		for range 2 {
			f.ok(claim.Close())
			f.ok(claim.Err())
			f.lineIs(lock, "holder*")
		}
		f.expect(claim.Events(), closed)
		f.is(errOf(claim.Await(f.ctx)), tenure.ErrClosed)
	})
}

func TestCloseWaitsForTheRelease(t *testing.T) {
	inBubble(t, func(f *fixture) {
		claim, h := f.win(f.ctx, f.election())
		start := time.Now()
		time.AfterFunc(time.Second, func() { _ = h.Release() })
		f.ok(claim.Close())
		equal(f, "the wait", time.Since(start), time.Second)
		f.ends(h, context.Canceled)
		f.nodeIsGone(h)
		f.ok(claim.Err())
	})
}

func TestClaimWhoseScopeEndsSaysWhy(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		f.acquire(f.ctx, s.Mutex(f.Path+"/busy"))
		ctx, end := f.scope()
		claim := f.queue(ctx, s.Mutex(f.Path+"/busy"))
		end()
		f.is(f.done(claim), errScope)
		f.is(errOf(claim.Await(f.ctx)), errScope)
		f.is(errOf(s.Mutex(f.Path).Join(ctx)), errScope)
	})
}

// Nobody closed the inner claim, so its end must not look like a Close.
func TestClaimUnderAClosedClaimsHoldSaysWhy(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		f.acquire(f.ctx, s.Mutex(f.Path+"/busy"))
		outer, h := f.win(f.ctx, s.Election(f.Path+"/leader"))
		inner := f.queue(h.Context(), s.Mutex(f.Path+"/busy"))
		closing := f.start(outer.Close)
		err := f.done(inner)
		f.ok(h.Release())
		f.ok(closing())
		f.is(err, tenure.ErrClosed)
	})
}

func TestWaiterRejoinsByItself(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, lock := f.session(), f.mutex()
		h := f.acquire(f.ctx, lock)
		claim := f.queue(f.ctx, s.Mutex(f.Path))
		f.Admin.Delete(f.line(lock)[1].Node)
		f.expect(claim.Events(), tenure.Queued)
		f.Expire(s)
		f.expect(claim.Events(), tenure.Suspended, tenure.Lost, tenure.Reconnected, tenure.Queued)
		f.ok(h.Release())
		f.rises(h, f.granted(claim))
	})
}

func TestKindsHaveTheirNumbersAndNames(t *testing.T) {
	var names []tenure.Kind
	for k := range tenure.Kind(15) {
		names = append(names, k)
	}
	equal(t, "the names", fmt.Sprint(names),
		"[Kind(0) Connected Suspended Reconnected Lost Queued Granted RevokeRequested Ended LeaderChanged DataChanged MembersChanged LinkHealthy LinkAiling Kind(14)]")
}
