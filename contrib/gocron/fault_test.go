package tenuregocron

import (
	"context"
	"errors"
	"log"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/zktest"
)

func TestJobLearnsOfALossAndItsSuccessorHasAHigherToken(t *testing.T) {
	ours(t, func(t *testing.T, w way) {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t, zktest.NewMemoryServer(t))
			f.period = 20 * time.Second
			holds := make(chan *tenure.Hold, 2)
			f.work = func(ctx context.Context, r *replica) {
				hold, err := r.hold(ctx)
				if err != nil {
					t.Error(err)
					return
				}
				holds <- hold
				<-hold.Context().Done()
			}
			f.start(w, 700*ms)
			f.start(w, 0)
			f.srv.Blackhole(f.awaitRun(1).on.s)
			old, next := <-holds, <-holds
			if !errors.Is(old.Err(), tenure.ErrSuspended) || next.Token() <= old.Token() {
				t.Errorf("the old hold ended with %v; the tokens are %d and %d", old.Err(), old.Token(), next.Token())
			}
			f.expect(verdict{})
		})
	})
}

func TestTickThatFallsInAnOutageRunsLate(t *testing.T) {
	ours(t, func(t *testing.T, w way) {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t, zktest.NewMemoryServer(t))
			f.period = 10 * time.Second
			for _, d := range skews[0] {
				f.start(w, d)
			}
			first := f.awaitRun(1)
			time.Sleep(9 * time.Second)
			f.srv.Restart(3 * time.Second)
			if after := f.awaitRun(2).start.Sub(first.start); after < 12*time.Second {
				t.Errorf("the second run began %v after the first", after)
			}
			f.awaitRun(3)
			f.expect(verdict{})
		})
	})
}

func TestReplicaThatWasReplacedUnawaresRunsNothing(t *testing.T) {
	ours(t, func(t *testing.T, w way) {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t, zktest.NewMemoryServer(t))
			stale := f.start(w, 700*ms)
			f.start(w, 0)
			f.awaitRun(2)
			time.Sleep(900 * ms)
			f.srv.ExpireSilently(stale.s)
			f.awaitRun(6)
			f.expect(verdict{})
			for _, s := range f.spans()[2:] {
				if s.on == stale {
					t.Errorf("it ran %v", s.tick)
				}
			}
		})
	})
}

// Only a replica that loses its hold just as it records a tick may drop that tick.
func TestCutAtAnyFrameRepeatsNoTick(t *testing.T) {
	ours(t, func(t *testing.T, w way) {
		for _, opts := range [][]tenure.ClaimOption{nil, {tenure.TolerateReconnects()}} {
			for n, reached := int32(1), true; reached; n++ {
				synctest.Test(t, func(t *testing.T) {
					f := newFleet(t, zktest.NewMemoryServer(t))
					f.period, f.opts = 3*time.Second, opts
					first := f.start(w, 700*ms)
					f.start(w, 0)
					f.awaitRun(1)
					time.Sleep(f.period - 10*ms)
					var frames atomic.Int32
					stop := f.srv.Intercept(first.s, func(context.Context, zktest.Frame) bool { return frames.Add(1) != n })
					time.Sleep(300 * ms)
					stop()
					reached = frames.Load() >= n
					if !reached && n < 4 {
						t.Fatalf("a tick took only %d frames", n-1)
					}
					f.srv.Heal(first.s)
					f.awaitRun(4)
					if v := f.judge(); v.repeated+v.overlaps > 0 || v.dropped > 1-len(opts) {
						t.Errorf("with %d options and a cut at frame %d: %+v", len(opts), n, v)
					}
				})
			}
		}
	})
}

func TestReplicaWhoseClockIsFarAheadRunsNothingAndStopsNobody(t *testing.T) {
	logged := captureLog(t)
	ours(t, func(t *testing.T, w way) {
		onBoth(t, func(t *testing.T, srv *zktest.Server) {
			f, failure := newFleet(t, srv), make(chan error, 1)
			wrong := f.start(func(ctx context.Context, r *replica) error {
				failure <- w(ctx, r)
				<-ctx.Done()
				return nil
			}, 365*24*time.Hour)
			// An Elector returns the error, and a Locker logs it.
			for logged.reset(); !strings.Contains(logged.String(), "ahead of the servers' clock"); {
				select {
				case err := <-failure:
					log.Print(err)
				case <-f.started:
					t.Fatal("the replica ran the job")
				case <-time.After(10 * ms):
				}
			}
			f.start(w, 0)
			if f.awaitRun(1).on == wrong || f.awaitRun(2).on == wrong {
				t.Error("the replica ran the job")
			}
		})
	})
}

func TestRecordFromTheFutureStopsNoJob(t *testing.T) {
	ours(t, func(t *testing.T, w way) {
		onBoth(t, func(t *testing.T, srv *zktest.Server) {
			future := time.Now().AddDate(1, 0, 0).UTC().Format(time.RFC3339)
			must(t, srv.Connect(t).Txn(t.Context(), tenure.OpPut(path+"/tick", []byte(future)),
				tenure.OpPut(path+"/report/_once__2147483647", []byte(`{"tick":"`+future+`"}`))))
			f := newFleet(t, srv)
			f.start(w, 0)
			f.awaitRun(1)
		})
	})
}
