package api

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

// noon is in the past in a bubble too, whose clock starts in 2000.
var noon = time.Date(1999, 3, 1, 12, 0, 0, 0, time.UTC)

const onceRecord = "/_once__2147483647"

func (f *fixture) once(opts ...tenure.ClaimOption) *tenure.Once {
	f.Helper()
	return f.session().Once(f.Path, opts...)
}

// runs checks that Do succeeds, and whether it calls its function.
func (f *fixture) runs(o *tenure.Once, tick time.Time, want bool) {
	f.Helper()
	called := false
	ran, err := o.Do(f.ctx, tick, func(context.Context) error { called = true; return nil })
	f.ok(err)
	equal(f, "whether it ran, and was called", [2]bool{ran, called}, [2]bool{want, want})
}

// startRunner calls Do, and returns once the work has begun. The work returns what it is sent.
func (f *fixture) startRunner(o *tenure.Once) (finish chan<- error, wait func() error) {
	f.Helper()
	began, result := make(chan struct{}), make(chan error, 1)
	wait = f.start(func() error {
		ran, err := o.Do(f.ctx, noon, func(ctx context.Context) error {
			close(began)
			select {
			case err := <-result:
				return err
			case <-ctx.Done():
				return nil
			}
		})
		if !ran {
			f.Error("Do says that the work did not run")
		}
		return err
	})
	suite.Receive(f, "the work to begin", began)
	return result, wait
}

// startWaiter calls Do behind a runner, and returns a way to learn whether it ran.
func (f *fixture) startWaiter(opts ...tenure.ClaimOption) (ran func() bool) {
	f.Helper()
	s, did := f.session(), false
	wait := f.start(func() (err error) {
		did, err = s.Once(f.Path, opts...).Do(f.ctx, noon, noWork)
		return err
	})
	f.awaitLine(s.Mutex(f.Path), 2)
	return func() bool {
		f.Helper()
		f.ok(wait())
		return did
	}
}

func TestOnceRunsEachTickOnceDespiteSkew(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var runs [10]atomic.Int32
		var replicas sync.WaitGroup
		for _, skew := range []time.Duration{0, 0, 300 * time.Millisecond, 700 * time.Millisecond, 2500 * time.Millisecond} {
			o := f.once()
			replicas.Go(func() {
				time.Sleep(skew)
				for i := range runs {
					if _, err := o.Do(f.ctx, noon.Add(time.Duration(i)*time.Second), func(context.Context) error { runs[i].Add(1); return nil }); err != nil {
						f.Error(err)
					}
					time.Sleep(time.Second)
				}
			})
		}
		replicas.Wait()
		for i := range runs {
			equal(f, "the runs of a tick", runs[i].Load(), 1)
		}
	})
}

func TestOnceRecordOutlivesItsSession(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, other := f.session(), f.once()
		tick, id, err := other.Last(f.ctx)
		equal(f, "whether there is no last tick", tick.IsZero() && id == "" && err == nil, true)
		f.runs(s.Once(f.Path, tenure.WithID("first")), noon, true)
		f.ok(s.Close())

		tick, id, err = other.Last(f.ctx)
		equal(f, "whether the last tick is right", tick.Equal(noon) && id == "first" && err == nil, true)
		f.runs(other, noon.In(time.FixedZone("east", 3600)), false)
		f.runs(other, noon.Add(-time.Hour), false)
		f.runs(other, noon.Add(time.Nanosecond), true)
		equal(f, "the children", f.Admin.Children(f.Path), []string{onceRecord[1:]})
	})
}

func TestOnceWaiterRunsOnlyIfTheRunnerFailsOrDies(t *testing.T) {
	for name, opts := range map[string][]tenure.ClaimOption{"by default": nil, "at most once": {tenure.AtMostOnce()}} {
		for _, end := range []string{"succeeds", "fails", "dies", "is suspended"} {
			t.Run(name+"/"+end, func(t *testing.T) {
				onBoth(t, func(f *fixture) {
					s := f.session()
					finish, wait := f.startRunner(s.Once(f.Path, opts...))
					ran := func() bool { f.runs(f.once(opts...), noon, false); return false }
					if opts == nil {
						ran = f.startWaiter()
					}
					switch end {
					case "succeeds":
						finish <- nil
						f.ok(wait())
					case "fails":
						finish <- errWork
						equal(f, "the error", wait(), errWork)
					case "dies":
						f.Expire(s)
						f.is(wait(), tenure.ErrInterrupted)
					default:
						f.cut(s)
						f.is(wait(), tenure.ErrInterrupted, tenure.ErrSuspended)
						f.heal(s)
					}
					equal(f, "whether the waiter ran", ran(), opts == nil && end != "succeeds")
					f.runs(f.once(), noon, false)
				})
			})
		}
	}
}

// isRecord matches the write of a record, or its reply.
func isRecord(reply bool) proxy.Match {
	return func(fr proxy.Frame) bool {
		return fr.IsReply() == reply && fr.Op == wire.OpMulti && fr.Steps[len(fr.Steps)-1].Op != wire.OpCheck
	}
}

func TestOnceSurvivesALostRecordOrReply(t *testing.T) {
	for name, reply := range map[string]bool{"request": false, "reply": true} {
		t.Run(name+"/after the work", func(t *testing.T) {
			onBoth(t, func(f *fixture) {
				s := f.session()
				finish, wait := f.startRunner(s.Once(f.Path))
				ran := f.startWaiter()
				cut := f.Proxy(s).CutAt(isRecord(reply))
				finish <- nil
				suite.Receive(f, "the cut", cut)
				f.heal(s)
				f.ok(wait())
				equal(f, "whether the waiter ran", ran(), false)
			})
		})
		t.Run(name+"/and then the session", func(t *testing.T) {
			onBoth(t, func(f *fixture) {
				s := f.session()
				finish, wait := f.startRunner(s.Once(f.Path))
				ran := f.startWaiter()
				cut := f.Proxy(s).CutAt(isRecord(reply))
				finish <- nil
				suite.Receive(f, "the cut", cut)
				f.Expire(s)
				equal(f, "whether the waiter ran", ran(), !reply)
				f.heal(s)
				if err := wait(); reply {
					f.ok(err)
				} else {
					f.is(err, tenure.ErrInterrupted)
				}
			})
		})
		t.Run(name+"/before the work", func(t *testing.T) {
			onBoth(t, func(f *fixture) {
				s := f.session()
				o := s.Once(f.Path, tenure.AtMostOnce())
				f.runs(o, noon.Add(-time.Hour), true)
				cut := f.Proxy(s).CutAt(isRecord(reply))
				go func() {
					<-cut
					f.Heal(s)
				}()
				f.runs(o, noon, true)
				f.runs(f.once(), noon, false)
			})
		})
	}
}

func TestOnceGivesUpTheRecordAfterASessionTimeout(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		finish, wait := f.startRunner(s.Once(f.Path))
		f.Proxy(s).CutAt(isRecord(true))
		finish <- nil
		f.is(wait(), tenure.ErrInterrupted, tenure.ErrUnknownOutcome)
	})
}

func TestOnceEvictedRunnerRecordsNothing(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		finish, wait := f.startRunner(s.Once(f.Path))
		held, release := f.Proxy(s).HoldUp(isRecord(false))
		finish <- nil
		suite.Receive(f, "the record", held)
		f.ok(f.session().Evict(f.ctx, f.line(f.mutex())[0].Node))
		release()
		f.is(wait(), tenure.ErrInterrupted)
		f.runs(f.once(), noon, true)
	})
}

func TestOnceSharesItsLockWithMutexes(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.runs(f.once(), noon, true)
		plain := zk.NewLock(f.Admin.Conn(), f.Path, zk.WorldACL(zk.PermAll))
		f.ok(plain.Lock())
		impatient := f.once(tenure.WithMaxWait(time.Millisecond))
		f.runs(impatient, noon, false)
		f.is(errOf(impatient.Do(f.ctx, noon.Add(time.Hour), noWork)), tenure.ErrLocked)
		f.ok(plain.Unlock())
		f.runs(impatient, noon.Add(time.Hour), true)
	})
}

func TestOnceRefusesBadInput(t *testing.T) {
	onBoth(t, func(f *fixture) {
		o := f.once()
		f.is(errOf(o.Do(f.ctx, time.Time{}, noWork)), tenure.ErrInvalidOption)
		f.is(errOf(o.Do(f.ctx, noon.AddDate(9000, 0, 0), noWork)), tenure.ErrInvalidOption)
		f.is(errOf(o.Do(f.ctx, noon, nil)), tenure.ErrInvalidOption)
		f.is(errOf(f.once(tenure.Reentrant()).Do(f.ctx, noon, noWork)), tenure.ErrInvalidOption)
		f.is(f.mutex(tenure.AtMostOnce()).Do(f.ctx, noWork), tenure.ErrInvalidOption)
		f.is(errOf(o.Do(f.ctx, noon, func(ctx context.Context) error { return errOf(o.Do(ctx, noon, noWork)) })), tenure.ErrAlreadyHeld)

		f.Admin.Create(f.Path+onceRecord, "yesterday")
		f.says(errOf(o.Do(f.ctx, noon, noWork)), "damaged", onceRecord)
	})
}

func TestOnceRefusesATickAheadOfTheServersClock(t *testing.T) {
	onBoth(t, func(f *fixture) {
		now := time.Now().UTC()
		for _, o := range []*tenure.Once{f.once(), f.once(tenure.AtMostOnce())} {
			for _, tick := range []time.Time{now.AddDate(1, 0, 0), now.Add(7 * time.Minute)} {
				ran, err := o.Do(f.ctx, tick, noWork)
				equal(f, "whether it ran", ran, false)
				f.says(err, tick.Format(time.RFC3339), "ahead of the servers' clock, which says 2")
			}
		}
		f.runs(f.once(), now, true)
		f.runs(f.once(), now.Add(4*time.Minute), true)
		f.runs(f.once(), now.Add(time.Minute), false)
	})
}

// putRecord stands for an earlier release, which records any tick.
func (f *fixture) putRecord(tick time.Time) {
	f.Helper()
	record := `{"tick":"` + tick.UTC().Format(time.RFC3339) + `","id":"ahead","token":1}`
	f.ok(f.session().Txn(f.ctx, tenure.OpPut(f.Path+onceRecord, []byte(record))))
}

func TestOnceRecordFromTheFutureCoversNothing(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.putRecord(time.Now().AddDate(1, 0, 0))
		tick, id, err := f.once().Last(f.ctx)
		equal(f, "whether there is no last tick", tick.IsZero() && id == "" && err == nil, true)
		f.runs(f.once(), noon, true)
		f.runs(f.once(), noon, false)
	})
	t.Run("even once its time has come", func(t *testing.T) {
		inBubble(t, func(f *fixture) {
			f.putRecord(time.Now().Add(time.Hour))
			pass(time.Hour)
			f.ctx = f.Context() // the fixture's has run out
			f.runs(f.once(), time.Now().Add(-time.Minute), true)
		})
	})
}

func TestTraceHearsHowEachCallOfOnceEnded(t *testing.T) {
	onBoth(t, func(f *fixture) {
		calls := make(chan tenure.TraceSpan, 1)
		s := f.session(tenure.WithTrace(&tenure.Trace{OnceEnd: func(_ context.Context, call tenure.TraceSpan) { calls <- call }}))
		evicted := func(ctx context.Context) error {
			h, _ := tenure.HoldFrom(ctx)
			f.ok(s.Evict(f.ctx, h.Node()))
			<-ctx.Done()
			return nil
		}
		for _, c := range []struct {
			tick time.Time
			work func(context.Context) error
			want string
		}{
			{noon, func(context.Context) error { return errWork }, "failed"},
			{noon, func(context.Context) error { return tenure.ErrLocked }, "failed"},
			{noon, evicted, "interrupted"},
			{noon, noWork, "succeeded"},
			{noon, noWork, "skipped"},
			{noon.AddDate(1000, 0, 0), noWork, "error"},
		} {
			_, err := s.Once(f.Path).Do(f.ctx, c.tick, c.work)
			call := suite.Receive(f, "the hook", calls)
			equal(f, "the call", []string{call.Recipe, call.Name, call.Outcome}, []string{"once", f.Path, c.want})
			equal(f, "the tick", call.Tick, c.tick)
			f.is(call.Err, err)
		}
	})
}
