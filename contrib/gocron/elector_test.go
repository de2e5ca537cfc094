package tenuregocron

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/zktest"
)

// multi is ZooKeeper's opcode for a transaction.
const multi = 14

func TestRevokedLeaderStopsItsJobsAndCanLeadAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, zktest.NewMemoryServer(t))
		f.opts = []tenure.ClaimOption{tenure.YieldOnRevoke()}
		causes := make(chan error, 10)
		f.work = func(ctx context.Context, r *replica) {
			slowToStop(200*ms, 600*ms)(ctx, r)
			if ctx.Err() != nil {
				causes <- context.Cause(ctx)
			}
		}
		replicas := []*replica{f.start(withElector, 0), f.start(withElector, 700*ms)}
		for n := 1; n <= 4; n++ {
			r := f.awaitRun(n).on
			if r != replicas[(n-1)%2] {
				t.Fatalf("run %d was on the wrong replica", n)
			}
			leader, err := r.s.Election(path + "/leader").Leader(t.Context())
			must(t, err)
			must(t, r.s.Revoke(t.Context(), leader.Node))
			if cause := <-causes; !errors.Is(cause, tenure.ErrRevoked) {
				t.Errorf("the job's context ended with %v", cause)
			}
		}
		f.awaitRun(5)
		f.expect(verdict{})
	})
}

func TestLeaderThatResumesRunsTheTickThatFellDueWhileItsJobStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, zktest.NewMemoryServer(t))
		f.work = slowToStop(200*ms, 1300*ms)
		r := f.start(withElector, 0)
		f.awaitRun(1)
		f.srv.Cut(r.s)
		f.srv.Heal(r.s)
		f.awaitRun(3)
		f.expect(verdict{})
	})
}

func TestServerRefusesTheTickOfAnEvictedLeader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, zktest.NewMemoryServer(t))
		r, admin := f.start(withElector, 0), f.srv.Connect(t)
		f.awaitRun(1)
		leader, err := admin.Election(path + "/leader").Leader(t.Context())
		must(t, err)
		_, before, err := admin.Get(t.Context(), path+"/tick")
		must(t, err)
		time.Sleep(990 * ms)
		evict := sync.OnceValue(func() error { return admin.Evict(t.Context(), leader.Node) })
		f.srv.Intercept(r.s, func(_ context.Context, fr zktest.Frame) bool {
			return fr.Reply || fr.Op != multi || evict() == nil // the eviction passes the write on its way
		})
		time.Sleep(500 * ms)
		if _, after, err := admin.Get(t.Context(), path+"/tick"); after != before || len(f.spans()) != 1 {
			t.Errorf("the record's version went from %d to %d (%v), with %d runs", before, after, err, len(f.spans()))
		}
	})
}

func TestLeaderIsNotPutOffByItsOwnRecord(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, zktest.NewMemoryServer(t))
		f.period, f.names, f.opts = 3*time.Second, []string{"a", "b"}, []tenure.ClaimOption{tenure.TolerateReconnects()}
		r := f.start(withElector, 0)
		f.srv.Delay(r.s, 2*ms)
		f.awaitRun(2)
		time.Sleep(f.period - 10*ms)
		// One job sees the record while the leader is still sending it again for the other.
		stop := f.srv.Intercept(r.s, func(_ context.Context, fr zktest.Frame) bool { return !fr.Reply || fr.Op != multi })
		time.Sleep(100 * ms)
		stop()
		f.srv.Intercept(r.s, func(_ context.Context, fr zktest.Frame) bool {
			if fr.Reply && fr.Op == multi {
				time.Sleep(10 * ms)
			}
			return true
		})
		f.srv.Heal(r.s)
		f.awaitRun(6)
		f.expect(verdict{})
	})
}

func TestRecordIsTheTickInRFC3339(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, zktest.NewMemoryServer(t))
		r := f.start(withElector, 0)
		f.awaitRun(2)
		if data, _, err := r.s.Get(t.Context(), "/cron/tick"); string(data) != "2000-01-01T00:00:02Z" {
			t.Errorf("got %q, %v", data, err)
		}
	})
}

func TestRunReturnsWhatKeepsItFromRunningJobs(t *testing.T) {
	errNoJobs := errors.New("no jobs today")
	addJob := func(cron gocron.Scheduler) error {
		_, err := cron.NewJob(gocron.DurationJob(time.Second), gocron.NewTask(func() {}))
		return err
	}
	run := func(t *testing.T, s *tenure.Session) error {
		return NewElector(s, path, time.Second).Run(t.Context(), addJob)
	}
	for want, try := range map[string]func(*testing.T, *zktest.Server, *tenure.Session) error{
		"the period is 60ns": func(t *testing.T, _ *zktest.Server, s *tenure.Session) error {
			return NewElector(s, path, 60).Run(t.Context(), addJob)
		},
		"invalid path": func(t *testing.T, _ *zktest.Server, s *tenure.Session) error {
			return NewElector(s, "cron", time.Second).Run(t.Context(), addJob)
		},
		"location must not be nil": func(t *testing.T, _ *zktest.Server, s *tenure.Session) error {
			return NewElector(s, path, time.Second).Run(t.Context(), addJob, gocron.WithLocation(nil))
		},
		errNoJobs.Error(): func(t *testing.T, _ *zktest.Server, s *tenure.Session) error {
			return NewElector(s, path, time.Second).Run(t.Context(), func(gocron.Scheduler) error { return errNoJobs })
		},
		"after a term: " + errNoJobs.Error(): func(t *testing.T, srv *zktest.Server, s *tenure.Session) error {
			time.AfterFunc(time.Second, func() { srv.Cut(s) })
			var second error
			return NewElector(s, path, time.Second).Run(t.Context(), func(gocron.Scheduler) (err error) {
				err, second = second, errors.New("after a term: "+errNoJobs.Error())
				return err
			})
		},
		`"/cron/tick" is damaged`: func(t *testing.T, _ *zktest.Server, s *tenure.Session) error {
			must(t, s.Txn(t.Context(), tenure.OpPut(path+"/tick", []byte("noon"))))
			return run(t, s)
		},
		"not authorized": func(t *testing.T, srv *zktest.Server, s *tenure.Session) error {
			must(t, s.Txn(t.Context(), tenure.OpPut(path, nil)))
			readOnly := srv.Connect(t, tenure.WithACL(tenure.ACL{Scheme: "world", ID: "anyone", Perms: tenure.PermRead}))
			must(t, readOnly.Txn(t.Context(), tenure.OpPut(path+"/tick", []byte("1999-01-01T00:00:00Z"))))
			return run(t, s)
		},
		"closed": func(t *testing.T, _ *zktest.Server, s *tenure.Session) error {
			time.AfterFunc(1500*ms, func() { _ = s.Close() })
			return run(t, s)
		},
	} {
		t.Run(want, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				srv := zktest.NewMemoryServer(t)
				if err := try(t, srv, srv.Connect(t)); err == nil || !strings.Contains(err.Error(), want) {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}

func TestJobsGoOnAfterAReconnectThoughSomeOfTheirTimesHavePassed(t *testing.T) {
	onBoth(t, func(t *testing.T, srv *zktest.Server) {
		f := newFleet(t, srv)
		soon := sync.OnceValue(func() time.Time { return time.Now().Add(2 * time.Second) })
		f.jobs = func(r *replica, cron gocron.Scheduler) error {
			every := gocron.DurationJob(time.Second)
			return errors.Join(
				r.add(cron, "one time", gocron.OneTimeJob(gocron.OneTimeJobStartDateTime(soon()))),
				r.add(cron, "starts", every, gocron.WithStartAt(gocron.WithStartDateTime(soon()))),
				r.add(cron, "stops", every, gocron.WithStopAt(gocron.WithStopDateTime(soon()))),
			)
		}
		awaitMore := func(name string, n int) {
			for want := f.count(name) + n; f.count(name) < want; {
				f.awaitRun(len(f.spans()) + 1)
			}
		}
		r := f.start(withElector, 0)
		awaitMore("starts", 2)
		stops := f.count("stops")
		srv.Cut(r.s)
		srv.Heal(r.s)
		awaitMore("starts", 2)
		f.expectRuns("one time", 1)
		f.expectRuns("stops", stops)
	})
}
