package api

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
)

// lockRecipe makes a lock that admits one holder.
type lockRecipe func(s *tenure.Session, path string, opts ...tenure.ClaimOption) *tenure.Lock

func forEachLock(t *testing.T, on func(*testing.T, func(*fixture)), test func(*fixture, lockRecipe)) {
	t.Parallel()
	for name, recipe := range map[string]lockRecipe{
		"mutex": (*tenure.Session).Mutex,
		"writer": func(s *tenure.Session, path string, opts ...tenure.ClaimOption) *tenure.Lock {
			return s.RWMutex(path, opts...).Writer()
		},
		"semaphore": func(s *tenure.Session, path string, opts ...tenure.ClaimOption) *tenure.Lock {
			return s.Semaphore(path, 1, opts...)
		},
		"multi": func(s *tenure.Session, path string, opts ...tenure.ClaimOption) *tenure.Lock {
			return tenure.MultiLock(s.Mutex(path, opts...))
		},
	} {
		t.Run(name, func(t *testing.T) { on(t, func(f *fixture) { test(f, recipe) }) })
	}
}

func TestCallersAreServedInOrderWhateverTheyShare(t *testing.T) {
	forEachLock(t, onBoth, func(f *fixture, recipe lockRecipe) {
		s := f.session()
		lock := recipe(s, f.Path)
		h := f.acquire(f.ctx, lock)
		var claims []*tenure.Claim
		for _, l := range []*tenure.Lock{lock, recipe(f.session(), f.Path), recipe(s, f.Path)} {
			claims = append(claims, f.queue(f.ctx, l))
		}
		for i, next := range claims {
			for _, c := range claims[i:] {
				f.waits(s, c)
			}
			f.ok(h.Release())
			h = f.granted(next)
		}
	})
}

func TestTryAcquireTakesOnlyAFreeLockAndLeavesNoNode(t *testing.T) {
	forEachLock(t, onBoth, func(f *fixture, recipe lockRecipe) {
		ours, theirs := recipe(f.session(), f.Path), recipe(f.session(), f.Path)
		h, err := ours.TryAcquire(f.ctx)
		f.ok(err)
		for _, l := range []*tenure.Lock{ours, theirs} {
			f.is(errOf(l.TryAcquire(f.ctx)), tenure.ErrLocked)
			f.awaitLine(l, 1)
		}
		f.ok(h.Release())
		f.ok(errOf(theirs.TryAcquire(f.ctx)))
	})
}

func TestMaxWaitGivesUpOnTimeButEndsNoHold(t *testing.T) {
	forEachLock(t, inBubble, func(f *fixture, recipe lockRecipe) {
		s := f.session()
		lock := recipe(s, f.Path, tenure.WithMaxWait(2*time.Second), tenure.WithID("a"))
		h := f.acquire(f.ctx, lock)
		start := time.Now()
		f.is(errOf(lock.Acquire(f.ctx)), tenure.ErrLocked)
		f.is(lock.Do(f.ctx, noWork), tenure.ErrLocked)
		f.is(f.done(f.queue(f.ctx, lock)), tenure.ErrLocked)
		equal(f, "three waits", time.Since(start), 6*time.Second)
		f.lineIs(lock, "a*")
		f.ok(h.Release())

		f.cut(s)
		f.is(errOf(lock.Acquire(f.ctx)), tenure.ErrLocked, tenure.ErrSuspended)
	})
}

func TestShortestMaxWaitStillTakesAFreeLock(t *testing.T) {
	forEachLock(t, onBoth, func(f *fixture, recipe lockRecipe) {
		f.ok(recipe(f.session(), f.Path, tenure.WithMaxWait(1)).Do(f.ctx, noWork))
	})
}

func TestAcquiresContextBoundsOnlyTheWait(t *testing.T) {
	forEachLock(t, inBubble, func(f *fixture, recipe lockRecipe) {
		type key struct{}
		lock := recipe(f.session(), f.Path, tenure.WithID("a"))
		ctx, cancel := context.WithTimeout(context.WithValue(f.ctx, key{}, "value"), time.Second)
		defer cancel()
		h := f.acquire(ctx, lock)
		f.is(errOf(lock.Acquire(ctx)), context.DeadlineExceeded)
		pass(10 * bubbleTimeout)
		f.lineIs(lock, "a*")
		f.ok(h.Context().Err())
		equal[any](f, "the context's value", h.Context().Value(key{}), "value")
		f.ok(h.Release())
	})
}

func TestDoReturnsWhatTheWorkReturned(t *testing.T) {
	forEachLock(t, onBoth, func(f *fixture, recipe lockRecipe) {
		lock := recipe(f.session(), f.Path, tenure.WithID("a"))
		for _, want := range []error{nil, errWork} {
			ctx, end := f.scope()
			got := lock.Do(ctx, func(ctx context.Context) error {
				f.lineIs(lock, "a*")
				end() // which puts exclusion in no doubt
				f.is(context.Cause(ctx), errScope)
				return want
			})
			equal(f, "Do's error", got, want)
			f.lineIs(lock, "")
		}
	})
}

func TestDoTellsInterruptedWorkFromWorkThatNeverRan(t *testing.T) {
	forEachLock(t, onBoth, func(f *fixture, recipe lockRecipe) {
		s := f.session()
		lock := recipe(s, f.Path)
		f.is(lock.Do(f.ctx, func(ctx context.Context) error {
			f.Admin.Delete(f.line(lock)[0].Node)
			<-ctx.Done()
			return errWork
		}), tenure.ErrInterrupted, tenure.ErrEvicted, errWork)
		f.is(lock.Do(f.ctx, func(ctx context.Context) error {
			f.Proxy(s).Disconnect()
			<-ctx.Done()
			return nil
		}), tenure.ErrInterrupted, tenure.ErrSuspended)

		ctx, end := f.scope()
		end()
		err := lock.Do(ctx, func(context.Context) error { return errWork })
		f.is(err, context.Canceled)
		equal(f, "whether it looks as if the work ran", errors.Is(err, tenure.ErrInterrupted) || errors.Is(err, errWork), false)
	})
}

func TestReadersShareAndWaitForEarlierWriters(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		rw := func(id string) *tenure.RWMutex { return s.RWMutex(f.Path, tenure.WithID(id)) }
		r1 := f.acquire(f.ctx, rw("r1").Reader())
		r2 := f.acquire(f.ctx, f.session().RWMutex(f.Path, tenure.WithID("r2")).Reader())
		w := f.queue(f.ctx, rw("w").Writer())
		r3 := f.queue(f.ctx, rw("r3").Reader())
		f.lineIs(rw("").Reader(), "r1* r2* w r3")

		f.ok(r2.Release())
		f.waits(s, w)
		f.ok(r1.Release())
		write := f.granted(w)
		f.waits(s, r3)
		f.ok(write.Release())
		f.granted(r3)
	})
}

func TestSemaphoreAdmitsItsPermitsAndListsEachContenderOnce(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		sem := func(s *tenure.Session, id string) *tenure.Lock { return s.Semaphore(f.Path, 2, tenure.WithID(id)) }
		f.acquire(f.ctx, sem(s, "a"))
		b := f.acquire(f.ctx, sem(f.session(), "b"))
		c, d := f.queue(f.ctx, sem(s, "c")), f.queue(f.ctx, sem(s, "d"))
		f.waits(s, c)
		f.lineIs(sem(s, ""), "a* b* c d")

		f.ok(b.Release())
		f.granted(c)
		f.waits(s, d)
		f.lineIs(sem(s, ""), "a* c* d")
	})
}

// Other clients, and other releases of this one, depend on these names.
func TestRecipesKeepTheirStoredLayout(t *testing.T) {
	onBoth(t, func(f *fixture) {
		const id = `_c_[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`
		s, once := f.session(), tenure.SingleTerm()
		for c, want := range map[contest]string{
			s.Mutex(f.Path):          id + "-lock-",
			s.Election(f.Path, once): id + "-lock-",

			s.Election(f.Path, once, tenure.LatchLayout()): id + "-latch-",

			s.RWMutex(f.Path).Reader(): id + "-__READ__",
			s.RWMutex(f.Path).Writer(): id + "-__WRIT__",
			s.Semaphore(f.Path, 1):     "leases/" + id + "-lease-",
		} {
			_, h := f.win(f.ctx, c)
			if !regexp.MustCompile("^" + f.Path + "/" + want + `\d{10}$`).MatchString(h.Node()) {
				f.Errorf("the node is %s, want %s", h.Node(), want)
			}
			f.ok(h.Release())
		}
	})
}

// The callers pass the semaphore's gate one by one, which takes longer than the limit.
func TestMaxWaitRefusesNoPermitThatIsFree(t *testing.T) {
	onBoth(t, func(f *fixture) {
		const callers = 50
		sessions := []*tenure.Session{f.session(), f.session()}
		for _, s := range sessions {
			f.Proxy(s).SetDelay(2 * time.Millisecond)
		}
		for _, permits := range []int{100, 30} {
			var calls []func() error
			for i := range callers {
				sem := sessions[i%2].Semaphore(fmt.Sprint(f.Path, "/", permits), permits, tenure.WithMaxWait(50*time.Millisecond))
				calls = append(calls, f.start(func() error { return errOf(sem.Acquire(f.ctx)) }))
			}
			holders := 0
			for _, wait := range calls {
				if err := wait(); err == nil {
					holders++
				} else {
					f.is(err, tenure.ErrLocked)
				}
			}
			equal(f, "holders", holders, min(permits, callers))
		}
	})
}
