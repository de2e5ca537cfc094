package api

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
)

func TestConnectRetriesUntilAServerAnswers(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.Stop()
		time.AfterFunc(20*time.Second, f.Start)
		equal(f, "connected", f.session().Stats().Connected, true)
	})
}

func TestConnectNamesEachServerAndWhyItFailed(t *testing.T) {
	inBubble(t, func(f *fixture) {
		ctx, cancel := context.WithTimeout(f.ctx, time.Second)
		defer cancel()
		_, err := tenure.Connect(ctx, "a,b:7", quiet, tenure.WithDialer(func(_ context.Context, _, addr string) (net.Conn, error) {
			return nil, errors.New("no route to " + addr[:1])
		}))
		f.is(err, context.DeadlineExceeded)
		f.says(err, "a:2181: no route to a", "b:7: no route to b")
	})
}

func TestConnectsContextBoundsOnlyTheConnecting(t *testing.T) {
	onBoth(t, func(f *fixture) {
		ctx, end := f.scope()
		s, err := tenure.Connect(ctx, f.Addr(), f.options(nil)...)
		f.ok(err)
		defer s.Close()
		end()
		f.ok(s.Mutex(f.Path).Do(f.ctx, noWork))
		f.is(errOf(tenure.Connect(ctx, f.Addr())), context.Canceled, errScope)
	})
}

func TestTimeoutIsWhatTheServerGranted(t *testing.T) {
	onBoth(t, func(f *fixture) {
		equal(f, "the default", f.Connect(f, quiet).Timeout(), 10*time.Second)
		equal(f, "within the server's range", f.session().Timeout(), realTimeout)
		equal(f, "past it", f.session(tenure.WithSessionTimeout(100*24*time.Hour)).Timeout(), 10*time.Minute)
	})
}

func TestSessionOutlivesBreaksAndExpiries(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		events, id := s.Subscribe(f.ctx), s.Stats().SessionID
		f.expect(events, tenure.Connected)

		f.Proxy(s).Disconnect()
		f.expect(events, tenure.Suspended, tenure.Reconnected)
		equal(f, "the session's id", s.Stats().SessionID, id)

		f.Expire(s)
		f.expect(events, tenure.Suspended, tenure.Lost, tenure.Reconnected)
		stats := s.Stats()
		if stats.SessionID == id || stats.SessionID != f.Proxy(s).Session().Session {
			f.Errorf("the session's id went from %#x to %#x", id, stats.SessionID)
		}
		equal(f, "suspensions and expiries", [2]int64{stats.Suspensions, stats.Expiries}, [2]int64{2, 1})
		f.ok(s.Mutex(f.Path).Do(f.ctx, noWork))
	})
}

func TestSubscriptionStartsWithThePresentState(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		f.Cut(s)
		pass(0)
		events := s.Subscribe(f.ctx)
		suspended := f.expect(events, tenure.Suspended)
		lost := f.expect(events, tenure.Lost)
		equal(f, "the time to a loss with no server", lost.Time.Sub(suspended.Time), bubbleTimeout)
		equal(f, "the lost session's id", s.Stats().SessionID, 0)
		f.expect(s.Subscribe(f.ctx), tenure.Lost)
		f.heal(s)
		f.expect(s.Subscribe(f.ctx), tenure.Connected)
	})
}

func TestSubscriptionEndsWithItsContextOrTheSession(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		ctx, end := f.scope()
		scoped, other := s.Subscribe(ctx), s.Subscribe(f.ctx)
		end()
		f.expect(scoped, tenure.Connected, closed)
		f.Proxy(s).Disconnect()
		f.expect(other, tenure.Connected, tenure.Suspended, tenure.Reconnected)
		f.ok(s.Close())
		f.expect(other, closed)
		f.expect(s.Subscribe(f.ctx), closed)
	})
}

func TestStatsCountHoldsWaitersAndWaits(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		want := tenure.Stats{Connected: true, SessionID: f.Proxy(s).Session().Session, Server: f.Addr()}
		check := func() {
			f.Helper()
			got := s.Stats()
			if lease := got.LeaseRemaining; lease > bubbleTimeout/2 || got.Holds > 0 && lease <= 0 {
				f.Errorf("%d holds with a lease of %v", got.Holds, lease)
			}
			got.LeaseRemaining = 0
			equal(f, "the statistics", got, want)
		}
		check()

		first := f.acquire(f.ctx, s.Mutex(f.Path))
		waiter := f.queue(f.ctx, s.Mutex(f.Path))
		pass(time.Minute)
		want.Grants, want.Holds, want.Waiters = 1, 1, 1
		check()

		f.ok(first.Release())
		f.ok(f.granted(waiter).Release())
		pass(bubbleTimeout)
		want.Grants, want.Holds, want.Waiters, want.WaitTime = 2, 0, 0, time.Minute
		check()
		equal(f, "an idle session's lease", s.Stats().LeaseRemaining, 0)
	})
}

func TestUnreadStreamCountsWhatItDrops(t *testing.T) {
	inBubble(t, func(f *fixture) {
		const breaks = 40
		s := f.session()
		events := s.Subscribe(f.ctx)
		for range breaks {
			f.Proxy(s).Disconnect()
			pass(time.Second)
		}
		f.ok(s.Close())
		var last tenure.Event
		read, missed := 0, 0
		for last = range events {
			read, missed = read+1, missed+last.Missed
		}
		equal(f, "the last event", last.Kind, tenure.Reconnected)
		equal(f, "events read", read, 64)
		equal(f, "events read or missed", read+missed, 1+2*breaks)
		equal(f, "DroppedEvents", s.Stats().DroppedEvents, int64(missed))
	})
}

func TestCloseEndsEverythingAndIsIdempotent(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		lock, election := s.Mutex(f.Path), s.Election(f.Path)
		h := f.acquire(f.ctx, lock)
		waiter := f.queue(f.ctx, lock)
		acquire := f.start(func() error { return errOf(lock.Acquire(f.ctx)) })
		run := f.start(func() error { return election.Run(f.ctx, noWork) })
		f.awaitLine(lock, 4)

		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() { _ = s.Close() })
		}
		wg.Wait()
		f.is(h.Err(), tenure.ErrClosed)
		equal(f, "connected", s.Stats().Connected, false)
		f.awaitLine(f.mutex(), 0)
		f.expect(waiter.Events(), closed)
		for _, err := range []error{
			waiter.Err(), acquire(), run(), h.Release(), h.Verify(f.ctx), h.Txn(f.ctx),
			errOf(lock.Join(f.ctx)), errOf(lock.TryAcquire(f.ctx)), errOf(lock.Participants(f.ctx)), lock.Do(f.ctx, noWork),
			errOf(election.Leader(f.ctx)), errOf(election.Observe(f.ctx)), errOf(s.Children(f.ctx, "/")), s.Evict(f.ctx, h.Node()),
		} {
			f.is(err, tenure.ErrClosed)
		}
		f.ok(s.Close())
		f.ok(s.Shutdown(f.ctx))
	})
}

func TestCloseDoesNotWaitForASilentServer(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		h := f.acquire(f.ctx, s.Mutex(f.Path))
		f.Blackhole(s)
		start := time.Now()
		f.ok(s.Close())
		f.is(h.Err(), tenure.ErrClosed)
		if took := time.Since(start); took > time.Second {
			f.Errorf("Close took %v", took)
		}
	})
}

func TestChrootIsMadeWhenNeededAndNeverShown(t *testing.T) {
	onBoth(t, func(f *fixture) {
		root := f.Path + "/app"
		s := f.ConnectString(f, f.Addr()+root, f.options(nil)...)
		equal(f, "whether the chroot exists", f.Admin.Exists(root), false)

		e := s.Election("/leader")
		_, h := f.win(f.ctx, e)
		equal(f, "whether the node is under the chroot", strings.HasPrefix(h.Node(), "/leader/") && f.Admin.Exists(root+h.Node()), true)
		equal(f, "the participant's node", f.line(e)[0].Node, h.Node())
		changes, err := e.Observe(f.ctx)
		f.ok(err)
		equal(f, "the observed node", f.expect(changes, tenure.LeaderChanged).Leader.Node, h.Node())

		f.ok(h.Txn(f.ctx, tenure.OpCreate("/data", []byte("x"))))
		f.holds(s, "/data", "x", 0)
		f.says(h.Txn(f.ctx, tenure.OpCreate("/data", nil)), `"/data"`)
		f.says(errOf(s.Mutex("/leader").TryAcquire(f.ctx)), `"/leader"`)
		names, err := s.Children(f.ctx, "/")
		f.ok(err)
		equal(f, "the root's children", names, []string{"data", "leader"})

		f.ok(s.Revoke(f.ctx, h.Node()))
		f.ok(s.Evict(f.ctx, h.Node()))
		f.ends(h, tenure.ErrEvicted)
	})
}

func TestParentsAreReapedUnlessPersistent(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.ConnectString(f, f.Addr()+"/app", f.options(nil)...)
		f.ok(s.Mutex("/brief/a/b").Do(f.ctx, noWork))
		pass(time.Minute)
		equal(f, "whether the chroot exists", f.Admin.Exists("/app"), true)
		equal(f, "what is left", len(f.Admin.Children("/app")), 0)
		f.ok(s.Mutex("/kept/a/b", tenure.PersistentParents()).Do(f.ctx, noWork))
		pass(time.Minute)
		equal(f, "whether the parent exists", f.Admin.Exists("/app/kept/a/b"), true)
	})
}
