package zktest_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/zktest"
)

func TestMain(m *testing.M) { suite.Main(m) }

func wantEvents(t *testing.T, events <-chan tenure.Event, kinds ...tenure.Kind) {
	t.Helper()
	for _, want := range kinds {
		if got := suite.Receive(t, want.String(), events).Kind; got != want {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

func subscribe(t *testing.T, s *tenure.Session) <-chan tenure.Event {
	t.Helper()
	events := s.Subscribe(t.Context())
	wantEvents(t, events, tenure.Connected)
	return events
}

func checkFaults(t *testing.T, srv *zktest.Server) {
	long := tenure.WithSessionTimeout(30 * time.Second)
	s, bystander := srv.Connect(t, long), srv.Connect(t, long)
	events, undisturbed := subscribe(t, s), subscribe(t, bystander)

	srv.Cut(s)
	wantEvents(t, events, tenure.Suspended)
	srv.Heal(s)
	wantEvents(t, events, tenure.Reconnected)

	for range 3 {
		srv.Expire(s)
		wantEvents(t, events, tenure.Suspended, tenure.Lost, tenure.Reconnected)
	}

	hold, err := s.Mutex("/m").Acquire(t.Context())
	suite.Must(t, err)
	srv.ExpireSilently(s)
	_, err = bystander.Mutex("/m").TryAcquire(t.Context())
	suite.Must(t, err)
	suite.Must(t, hold.Err())
	wantNoEvent(t, "the session that expired silently", events)
	srv.Heal(s)
	wantEvents(t, events, tenure.Suspended, tenure.Lost, tenure.Reconnected)
	wantNoEvent(t, "another session", undisturbed)

	srv.Restart(0)
	wantEvents(t, events, tenure.Suspended, tenure.Reconnected)
	wantEvents(t, undisturbed, tenure.Suspended, tenure.Reconnected)
}

func wantNoEvent(t *testing.T, who string, events <-chan tenure.Event) {
	t.Helper()
	select {
	case ev := <-events:
		t.Errorf("%s got %v", who, ev.Kind)
	default:
	}
}

func TestFaultsGiveTheirEvents(t *testing.T) {
	t.Parallel()
	t.Run("NewServer", func(t *testing.T) { checkFaults(t, zktest.NewServer(t)) })
	t.Run("NewZooKeeper", func(t *testing.T) {
		suite.Long(t)
		checkFaults(t, zktest.NewZooKeeper(t))
	})
	t.Run("NewMemoryServer", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { checkFaults(t, zktest.NewMemoryServer(t)) })
	})
}

func TestBlackholedHolderIsReplacedOnTheBubblesClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const timeout = 5 * time.Minute
		srv := zktest.NewMemoryServer(t)
		a, b := srv.Connect(t, tenure.WithSessionTimeout(timeout)), srv.Connect(t)
		hold, err := a.Mutex("/m").Acquire(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		srv.Blackhole(a)
		start := time.Now()
		if _, err := b.Mutex("/m").Acquire(t.Context()); err != nil {
			t.Fatal(err)
		}
		if waited := time.Since(start); hold.Err() == nil || waited != timeout {
			t.Errorf("granted after %v with the first hold's error %v, want %v and an error", waited, hold.Err(), timeout)
		}
	})
}

func TestDelayAndThrottleSlowOneSessionUntilHealed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := zktest.NewMemoryServer(t)
		s, bystander := srv.Connect(t, tenure.WithSessionTimeout(time.Minute)), srv.Connect(t)
		hold, err := bystander.Mutex("/m").Acquire(t.Context())
		suite.Must(t, err)
		suite.Must(t, hold.Txn(t.Context(), tenure.OpCreate("/data", make([]byte, 100_000))))
		wantGetIn := func(s *tenure.Session, want time.Duration) {
			t.Helper()
			start := time.Now()
			_, _, err := s.Get(t.Context(), "/data")
			suite.Must(t, err)
			// Headers add a few milliseconds on a throttled connection.
			if took := time.Since(start).Truncate(10 * time.Millisecond); took != want {
				t.Errorf("Get took %v, want %v", took, want)
			}
		}

		srv.Delay(s, 300*time.Millisecond)
		wantGetIn(s, 300*time.Millisecond)
		srv.Throttle(s, 50_000)
		wantGetIn(s, 2300*time.Millisecond)
		wantGetIn(bystander, 0)
		srv.Heal(s)
		wantGetIn(s, 0)
	})
}

func TestRestartLosesOnlySessionsShorterThanItsDowntime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const downtime = 20 * time.Second
		srv := zktest.NewMemoryServer(t)
		short, long := srv.Connect(t, tenure.WithSessionTimeout(downtime/2)), srv.Connect(t, tenure.WithSessionTimeout(3*downtime))
		hold, err := long.Mutex("/m", tenure.TolerateReconnects()).Acquire(t.Context())
		suite.Must(t, err)
		shortEvents, longEvents, start := subscribe(t, short), subscribe(t, long), time.Now()

		srv.Restart(downtime)

		if took := time.Since(start); took != downtime {
			t.Errorf("Restart took %v, want %v", took, downtime)
		}
		wantEvents(t, shortEvents, tenure.Suspended, tenure.Lost, tenure.Reconnected)
		wantEvents(t, longEvents, tenure.Suspended, tenure.Reconnected)
		suite.Must(t, hold.Verify(t.Context()))
	})
}

func TestInterceptCutsAtTheFrameThatItRefuses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := zktest.NewMemoryServer(t)
		s := srv.Connect(t)
		events, lost := subscribe(t, s), make(chan zktest.Frame, 1)
		const getData = 4
		stop := srv.Intercept(s, func(_ context.Context, f zktest.Frame) bool {
			if f.Reply && f.Op == getData {
				lost <- f
				return false
			}
			return true
		})
		go func() { _, _, _ = s.Get(t.Context(), "/config") }() // only its frames matter
		if f := suite.Receive(t, "the reply", lost); f.Path != "/config" {
			t.Errorf("intercepted %+v, want the request's path", f)
		}
		wantEvents(t, events, tenure.Suspended)
		stop()
		srv.Heal(s)
		wantEvents(t, events, tenure.Reconnected)
	})
}

func TestSessionMovesWhenItsServerFails(t *testing.T) {
	t.Parallel()
	suite.Long(t)
	e := zktest.NewEnsemble(t)
	for name, fail := range map[string]func(int){"Kill": e.Kill, "Isolate": e.Isolate} {
		follower := (e.Leader() + 1) % 3
		s := e.ConnectTo(t, follower)
		if got := e.ServerOf(s); got != follower {
			t.Fatalf("started on server %d, want %d", got, follower)
		}
		events := subscribe(t, s)
		fail(follower)
		wantEvents(t, events, tenure.Suspended, tenure.Reconnected)
		if e.ServerOf(s) == follower {
			t.Errorf("after %s, still on server %d", name, follower)
		}
		e.Expire(s)
		wantEvents(t, events, tenure.Suspended, tenure.Lost, tenure.Reconnected)
		e.Restore()
	}
}
