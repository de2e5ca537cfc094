package tenuregocron

import (
	"context"
	"errors"
	"go/build"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/google/uuid"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/zktest"
)

func TestNewLockerRefusesBadInput(t *testing.T) {
	s := zktest.NewMemoryServer(t).Connect(t)
	for _, c := range []struct {
		path   string
		period time.Duration
		opt    tenure.ClaimOption
		want   error
	}{
		{path, 0, tenure.WithID("a"), tenure.ErrInvalidOption},
		{path, 60, tenure.WithID("a"), tenure.ErrInvalidOption},
		{path, time.Minute, tenure.SingleTerm(), tenure.ErrInvalidOption},
		{"cron", time.Minute, tenure.WithID("a"), tenure.ErrInvalidPath},
		{"/", time.Minute, tenure.WithID("a"), tenure.ErrInvalidPath},
	} {
		if _, err := NewLocker(t.Context(), s, c.path, c.period, c.opt); !errors.Is(err, c.want) {
			t.Errorf("%q, %v: got %v, want %v", c.path, c.period, err, c.want)
		}
	}
}

func TestLockerLogsAFailureButNotATakenTick(t *testing.T) {
	logged := captureLog(t)
	synctest.Test(t, func(t *testing.T) {
		s := zktest.NewMemoryServer(t).Connect(t)
		l, err := NewLocker(t.Context(), s, path, time.Minute, tenure.WithID("web1"))
		must(t, err)
		lock, err := l.Lock(t.Context(), "a/b")
		must(t, err)
		must(t, lock.Unlock(t.Context()))
		if tick, id, err := s.Once("/cron/a%2Fb").Last(t.Context()); !tick.Equal(time.Now()) || id != "web1" {
			t.Errorf("the record has %v, %q, %v", tick, id, err)
		}
		if _, err := l.Lock(t.Context(), "a/b"); !errors.Is(err, ErrTickTaken) || logged.String() != "" {
			t.Errorf("got %v, and the log has %q", err, logged)
		}

		must(t, s.Txn(t.Context(), tenure.OpPut("/cron/c/_once__2147483647", []byte("noon"))))
		if _, err := l.Lock(t.Context(), "c"); err == nil || !strings.Contains(logged.String(), "is damaged") {
			t.Errorf("got %v, and the log has %q", err, logged)
		}
	})
}

func TestHoldIsThatOfTheCallersOwnRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, zktest.NewMemoryServer(t))
		f.names = []string{"a", "b"}
		nodes := make(chan string, 10)
		f.work = func(ctx context.Context, r *replica) {
			type key struct{}
			before, err := r.hold(context.WithValue(ctx, key{}, "as a tracer adds"))
			time.Sleep(3500 * ms)
			if after, _ := r.hold(ctx); err != nil || after != before {
				t.Errorf("the hold changed during a run, or there was none: %v", err)
				return
			}
			nodes <- before.Node()
		}
		r := f.start(withLocker, 0)
		f.awaitRun(2)
		if _, err := r.hold(t.Context()); err == nil {
			t.Error("a stranger's context has a hold")
		}
		f.srv.Expire(r.s) // which frees the lock for the next tick
		if a, b := <-nodes, <-nodes; a == b {
			t.Errorf("both jobs hold %s", a)
		}
		f.awaitRun(4)
		f.expect(verdict{})
	})
}

func TestJobsThatShareANameAndATickAreAnError(t *testing.T) {
	logged := captureLog(t)
	onBoth(t, func(t *testing.T, srv *zktest.Server) {
		l, err := NewLocker(t.Context(), srv.Connect(t), path, time.Second)
		must(t, err)
		failures := make(chan error, 100)
		cron, err := gocron.NewScheduler(gocron.WithDistributedLocker(l), gocron.WithGlobalJobOptions(
			gocron.WithEventListeners(gocron.AfterLockError(func(_ uuid.UUID, _ string, err error) { failures <- err }))))
		must(t, err)
		defer func() { must(t, cron.Shutdown()) }()
		for _, tenant := range []string{"a", "b", "c"} {
			_, err := cron.NewJob(gocron.CronJob("* * * * * *", true), gocron.NewTask(func(string) {}, tenant))
			must(t, err)
		}
		logged.reset()
		cron.Start()
		for range 2 {
			if err := <-failures; !strings.Contains(err.Error(), "WithName") || !strings.Contains(logged.String(), "WithName") {
				t.Errorf("got %v, and the log has %q", err, logged)
			}
		}
	})
}

func TestJobsThatShareANameRunAtDifferentTicks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, zktest.NewMemoryServer(t))
		f.jobs = func(r *replica, cron gocron.Scheduler) error {
			return errors.Join(r.add(cron, "job", gocron.CronJob("*/2 * * * * *", true)), r.add(cron, "job", gocron.CronJob("1/2 * * * * *", true)))
		}
		f.start(withLocker, 0)
		f.start(withLocker, 0)
		time.Sleep(10500 * ms)
		f.expectRuns("job", 10)
	})
}

func TestJobThatIsUpdatedOrReplacedGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, schedulers := newFleet(t, zktest.NewMemoryServer(t)), make(chan gocron.Scheduler, 1)
		f.jobs = func(r *replica, cron gocron.Scheduler) error {
			schedulers <- cron
			return r.add(cron, "job", gocron.DurationJob(3*time.Second))
		}
		r := f.start(withLocker, 0)
		cron := <-schedulers
		f.awaitRun(1)
		must(t, cron.RemoveJob(cron.Jobs()[0].ID()))
		must(t, r.add(cron, "job", gocron.DurationJob(3*time.Second)))
		time.Sleep(3500 * ms)
		f.expectRuns("job", 2)
	})
}

func TestDurationJobRunsOnceInEachIntervalOnReplicasThatStartApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, zktest.NewMemoryServer(t))
		f.period = time.Minute
		f.jobs = func(r *replica, cron gocron.Scheduler) error {
			return r.add(cron, "job", gocron.DurationJob(10*time.Minute))
		}
		for range 3 {
			f.start(withLocker, 0)
			time.Sleep(190 * time.Second)
		}
		time.Sleep(time.Hour)
		f.expectRuns("job", 6)
		f.awaitRun(6).on.stop()
		time.Sleep(time.Hour)
		f.expectRuns("job", 12) // another replica has taken over
	})
}

func TestDurationJobOnARealServer(t *testing.T) {
	t.Parallel()
	f := newFleet(t, zktest.NewZooKeeper(t))
	f.period = 100 * ms
	f.jobs = func(r *replica, cron gocron.Scheduler) error {
		return r.add(cron, "job", gocron.DurationJob(time.Second))
	}
	f.start(withLocker, 0)
	f.awaitRun(1)
	time.Sleep(400 * ms)
	f.start(withLocker, 0)
	// If both replicas ran the job, this would take three intervals and not five.
	if took := f.awaitRun(6).start.Sub(f.awaitRun(1).start); took < 3500*ms {
		t.Errorf("six runs began within %v", took)
	}
}

func TestJobThatWaitsForItsTurnInTheSchedulerRunsOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, zktest.NewMemoryServer(t))
		f.period, f.limit, f.work = time.Minute, 1, slowToStop(100*time.Second, 0)
		f.jobs = func(r *replica, cron gocron.Scheduler) (err error) {
			for _, name := range []string{"a", "b", "c"} {
				err = errors.Join(err, r.add(cron, name, gocron.CronJob("*/10 * * * *", false)))
			}
			return err
		}
		for _, ahead := range skews[0] {
			f.start(withLocker, ahead)
		}
		time.Sleep(69 * time.Minute)
		for _, name := range []string{"a", "b", "c"} {
			f.expectRuns(name, 6)
		}
	})
}

// The job was added too late for the tick that the last replica ran.
func TestReplicaThatIsSlowToStartRunsItsFirstTick(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, zktest.NewMemoryServer(t))
		f.period = time.Minute
		f.jobs = func(r *replica, cron gocron.Scheduler) error {
			time.Sleep(20 * time.Second)
			return r.add(cron, "job", gocron.CronJob("* * * * *", false))
		}
		old := f.start(withLocker, 0)
		time.Sleep(50 * time.Second)
		f.start(withLocker, 0)
		time.Sleep(30 * time.Second)
		old.stop()
		time.Sleep(time.Minute)
		f.expectRuns("job", 2)
	})
}

func TestReplicasThatStartTogetherRunAnImmediateJobOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, zktest.NewMemoryServer(t))
		f.period = time.Hour
		f.jobs = func(r *replica, cron gocron.Scheduler) error {
			return r.add(cron, "job", gocron.DurationJob(time.Hour), gocron.WithStartAt(gocron.WithStartImmediately()))
		}
		for range 3 {
			f.start(withLocker, 0)
			time.Sleep(5 * time.Minute)
		}
		f.expectRuns("job", 1)
	})
}

func TestUsesOnlyThePublicAPI(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	must(t, err)
	if imports := strings.Join(pkg.Imports, " "); strings.Contains(imports, "/internal/") {
		t.Errorf("the package imports %s", imports)
	}
}
