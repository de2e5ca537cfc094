package tenuregocron

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
	_ "time/tzdata" // so that New York is there on every system

	"github.com/go-co-op/gocron/v2"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/zktest"
)

// tryLocker and holdElector are what one would write without this package.

type tryLocker struct{ s *tenure.Session }

type triedLock struct{ hold *tenure.Hold }

func (l tryLocker) Lock(ctx context.Context, name string) (gocron.Lock, error) {
	hold, err := l.s.Mutex(path + "/" + name).TryAcquire(ctx)
	return triedLock{hold}, err
}

func (l triedLock) Unlock(context.Context) error { return l.hold.Release() }

func withTryAcquire(ctx context.Context, r *replica) error {
	return r.schedule(ctx, gocron.WithDistributedLocker(tryLocker{r.s}))
}

type holdElector struct{ claim *tenure.Claim }

func (e holdElector) IsLeader(context.Context) error {
	if _, ok := e.claim.Hold(); !ok {
		return errors.New("not the leader")
	}
	return nil
}

func withClaimHold(ctx context.Context, r *replica) error {
	claim, err := r.s.Election(path).Join(ctx)
	if err != nil {
		return err
	}
	return r.schedule(ctx, gocron.WithDistributedElector(holdElector{claim}))
}

// skews has the replicas' clocks, in the order in which they start and so lead.
var skews = [][3]time.Duration{{700 * ms, 0, 350 * ms}, {0, 700 * ms, 350 * ms}, {0, 0, 0}}

// everySIGTERM runs three replicas for each of skews, and stops the one that ran last at each
// tenth of a period. It returns the sum of the verdicts.
func everySIGTERM(t *testing.T, w way) (sum verdict) {
	for _, ahead := range skews {
		for after := 20 * ms; after < time.Second; after += 100 * ms {
			synctest.Test(t, func(t *testing.T) {
				f := newFleet(t, zktest.NewMemoryServer(t))
				f.work = slowToStop(200*ms, 600*ms)
				for _, d := range ahead {
					f.srv.Delay(f.start(w, d).s, 2*ms)
				}
				last := f.awaitRun(3)
				time.Sleep(after)
				last.on.stop()
				f.awaitRun(len(f.spans()) + 3)
				v := f.judge()
				sum = verdict{sum.repeated + v.repeated, sum.dropped + v.dropped, sum.overlaps + v.overlaps}
			})
		}
	}
	t.Logf("%+v", sum)
	return sum
}

func TestEachTickRunsOnceAndAloneAcrossSIGTERM(t *testing.T) {
	ours(t, func(t *testing.T, w way) {
		if v := everySIGTERM(t, w); v != (verdict{}) {
			t.Errorf("got %+v", v)
		}
	})
}

func TestObviousWaysFailTheSameChecks(t *testing.T) {
	// A lock does keep runs apart.
	if v := everySIGTERM(t, withTryAcquire); v.repeated == 0 || v.overlaps != 0 {
		t.Errorf("a locker on TryAcquire: got %+v, want repeated ticks", v)
	}
	if v := everySIGTERM(t, withClaimHold); v.repeated == 0 || v.dropped == 0 || v.overlaps == 0 {
		t.Errorf("an elector on Claim.Hold: got %+v, want every kind of fault", v)
	}
}

func TestEachTickRunsOnceAndAloneOnARealServer(t *testing.T) {
	ours(t, func(t *testing.T, w way) {
		t.Parallel()
		f := newFleet(t, zktest.NewZooKeeper(t))
		f.period, f.work = 1500*ms, slowToStop(200*ms, 1000*ms)
		for _, d := range skews[1] {
			f.start(w, d)
		}
		f.awaitRun(2).on.stop()
		f.awaitRun(4)
		f.expect(verdict{})
	})
}

func TestSuccessorWaitsForAJobThatOutlastsGocronsStopTimeout(t *testing.T) {
	ours(t, func(t *testing.T, w way) {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t, zktest.NewMemoryServer(t))
			f.period = 5 * time.Second
			// Only the second run is slow. gocron has a data race if its stop timeout passes during
			// a run that began along with the shutdown, as one can when the test ends.
			f.work = func(ctx context.Context, r *replica) {
				if len(f.spans()) == 2 {
					slowToStop(200*ms, 23*time.Second)(ctx, r)
				}
			}
			for _, d := range skews[0] {
				f.start(w, d)
			}
			f.awaitRun(2).on.stop()
			third := f.awaitRun(3)
			if gap := third.start.Sub(f.spans()[1].end); gap != 0 {
				t.Errorf("the tick that waited ran %v after the old run had ended", gap)
			}
			f.awaitRun(4)
			f.expect(verdict{dropped: 3}) // of the four that fell due meanwhile, the first ran late
		})
	})
}

func TestJobsWithTheSameTickEachRunOnce(t *testing.T) {
	ours(t, func(t *testing.T, w way) {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t, zktest.NewMemoryServer(t))
			f.names = []string{"report", "example.com/billing.(*Mailer).Send-fm", "_é", ".."}
			for _, d := range skews[1] {
				f.srv.Delay(f.start(w, d).s, 2*ms)
			}
			last := f.awaitRun(3 * len(f.names))
			time.Sleep(250 * ms)
			last.on.stop()
			f.awaitRun(6 * len(f.names))
			f.expect(verdict{})
		})
	})
}

func TestTimerMayBeOutByHalfAPeriod(t *testing.T) {
	// The last is so late that it takes the next tick's place.
	for step, want := range map[time.Duration]verdict{-400 * ms: {}, 400 * ms: {}, 600 * ms: {dropped: 1}} {
		ours(t, func(t *testing.T, w way) {
			synctest.Test(t, func(t *testing.T) {
				f := newFleet(t, zktest.NewMemoryServer(t))
				first := f.start(w, 700*ms)
				f.start(w, 0)
				f.awaitRun(2)
				time.Sleep(300 * ms)
				first.clock.ahead.Add(int64(step)) // its next timer is set already
				f.awaitRun(3)
				first.stop()
				f.awaitRun(5)
				f.expect(want)
			})
		})
	}
}

// In New York, 07:00 moves across noon in UTC, and 19:00 across midnight.
func TestDailyJobRunsOnceADayThroughBothChangesOfTheClocks(t *testing.T) {
	ours(t, func(t *testing.T, w way) {
		for _, hour := range []string{"7", "19"} {
			for _, change := range []time.Time{time.Date(2000, 4, 2, 0, 0, 0, 0, time.UTC), time.Date(2000, 10, 29, 0, 0, 0, 0, time.UTC)} {
				synctest.Test(t, func(t *testing.T) {
					time.Sleep(time.Until(change.Add(-42 * time.Hour)))
					f := newFleet(t, zktest.NewMemoryServer(t))
					f.period = 24 * time.Hour
					f.jobs = func(r *replica, cron gocron.Scheduler) error {
						return r.add(cron, "job", gocron.CronJob("CRON_TZ=America/New_York 0 "+hour+" * * *", false))
					}
					// The replicas live only around each firing, which keeps the test short.
					for day := 1; day <= 4; day++ {
						for _, firing := range []time.Duration{5, 6, 17, 18} {
							time.Sleep(time.Until(change.Add(-42*time.Hour + time.Duration(day-1)*24*time.Hour + firing*time.Hour - time.Second)))
							replicas := []*replica{f.start(w, 700*ms), f.start(w, 0)}
							time.Sleep(2 * time.Second)
							for _, r := range replicas {
								r.stop()
							}
						}
						f.expectRuns("job", day)
					}
				})
			}
		}
	})
}
