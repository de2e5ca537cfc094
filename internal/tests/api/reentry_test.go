package api

import (
	"context"
	"testing"

	"github.com/tenure-go/tenure"
)

func TestOwnHoldGivesAnErrorAndNoDeadlock(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		rw := s.RWMutex(f.Path + "/rw")
		for _, lock := range []*tenure.Lock{s.Mutex(f.Path), rw.Writer(), rw.Reader()} {
			h := f.acquire(f.ctx, lock)
			inner := f.acquire(h.Context(), s.Mutex(f.Path+"/other"))
			for _, ctx := range []context.Context{h.Context(), inner.Context()} {
				f.is(errOf(lock.Acquire(ctx)), tenure.ErrAlreadyHeld)
				f.is(errOf(lock.TryAcquire(ctx)), tenure.ErrAlreadyHeld)
				f.is(errOf(lock.Join(ctx)), tenure.ErrAlreadyHeld)
				f.is(lock.Do(ctx, noWork), tenure.ErrAlreadyHeld)
				f.is(errOf(tenure.MultiLock(lock).Acquire(ctx)), tenure.ErrAlreadyHeld)
			}
			f.ok(inner.Release())
			f.ok(h.Release())
		}
		_, term := f.win(f.ctx, s.Election(f.Path))
		f.is(s.Election(f.Path).Run(term.Context(), noWork), tenure.ErrAlreadyHeld)
	})
}

func TestReentrySharesTheNodeUntilTheLastRelease(t *testing.T) {
	onBoth(t, func(f *fixture) {
		lock := f.mutex(tenure.Reentrant())
		for first := range 2 {
			outer := f.acquire(f.ctx, lock)
			waiter := f.queue(f.ctx, f.mutex())
			holds := []*tenure.Hold{outer, f.acquire(outer.Context(), lock)}
			equal(f, "the token", holds[1].Token(), outer.Token())

			f.ok(holds[first].Release())
			last := holds[1-first]
			f.ok(last.Verify(f.ctx))
			f.ok(last.Release())
			f.ok(f.granted(waiter).Release())
		}
	})
}

func TestOnlyTheOwningContextReenters(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		lock := s.Mutex(f.Path, tenure.Reentrant())
		h := f.acquire(f.ctx, lock)
		f.is(errOf(lock.TryAcquire(f.ctx)), tenure.ErrLocked)
		f.is(errOf(f.mutex(tenure.Reentrant()).TryAcquire(h.Context())), tenure.ErrLocked)
		f.is(errOf(s.RWMutex(f.Path, tenure.Reentrant()).Writer().TryAcquire(h.Context())), tenure.ErrLocked)

		f.ok(h.Release())
		f.rises(h, f.acquire(context.WithoutCancel(h.Context()), lock))
	})
}

func TestReentryUnderAnEndedHoldGivesItsCause(t *testing.T) {
	onBoth(t, func(f *fixture) {
		lock := f.mutex(tenure.Reentrant())
		outer := f.acquire(f.ctx, lock)
		inner := f.acquire(outer.Context(), lock)
		f.Admin.Delete(outer.Node())
		f.ends(outer, tenure.ErrEvicted)
		f.ends(inner, tenure.ErrEvicted)
		f.is(errOf(lock.Acquire(outer.Context())), tenure.ErrEvicted)
		f.is(errOf(lock.Acquire(context.WithoutCancel(outer.Context()))), tenure.ErrEvicted)
	})
}

func TestDowngradeStaysAheadOfAQueuedWriter(t *testing.T) {
	onBoth(t, func(f *fixture) {
		rw, other := f.session().RWMutex(f.Path, tenure.WithID("a")), f.session()
		write := f.acquire(f.ctx, rw.Writer())
		waiter := f.queue(f.ctx, other.RWMutex(f.Path, tenure.WithID("b")).Writer())
		read := f.acquire(write.Context(), rw.Reader())
		equal(f, "the token", read.Token(), write.Token())
		f.lineIs(rw.Reader(), "a* a* b")

		f.ok(write.Release())
		f.waits(other, waiter)
		f.lineIs(rw.Reader(), "a* b")
		f.is(errOf(rw.Writer().Acquire(read.Context())), tenure.ErrUpgrade)
		f.ok(read.Release())
		f.rises(write, f.granted(waiter))
	})
}

func TestUpgradeIsRefusedEvenIfReentrant(t *testing.T) {
	onBoth(t, func(f *fixture) {
		rw := f.session().RWMutex(f.Path, tenure.Reentrant())
		read := f.acquire(f.ctx, rw.Reader())
		f.is(errOf(rw.Writer().Acquire(read.Context())), tenure.ErrUpgrade)
		f.queue(f.ctx, rw.Writer())
		equal(f, "the node of a reader that re-enters", f.acquire(read.Context(), rw.Reader()).Node(), read.Node())
	})
}

func TestSemaphoreUnderItsOwnHoldTakesAnotherPermit(t *testing.T) {
	onBoth(t, func(f *fixture) {
		sem := f.session().Semaphore(f.Path, 2, tenure.WithID("a"))
		second := f.acquire(f.acquire(f.ctx, sem).Context(), sem)
		f.lineIs(sem, "a* a*")
		f.is(errOf(sem.TryAcquire(second.Context())), tenure.ErrLocked)
	})
}

func TestOwnHoldOfAnotherRecipeGivesAnErrorAndNoDeadlock(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		rw := s.RWMutex(f.Path, tenure.Reentrant())
		recipes := []struct {
			family string
			contest
		}{
			{"election", s.Election(f.Path, tenure.SingleTerm())},
			{"election", s.Election(f.Path, tenure.SingleTerm(), tenure.LatchLayout())},
			{"mutex", s.Mutex(f.Path, tenure.Reentrant())},
			{"mutex", tenure.MultiLock(s.Mutex(f.Path+"-a"), s.Mutex(f.Path))},
			{"rw", rw.Reader()},
			{"rw", rw.Writer()},
			{"rw", tenure.MultiLock(s.Mutex(f.Path+"-b"), rw.Reader())},
		}
		for _, held := range recipes {
			_, h := f.win(f.ctx, held)
			inner := f.acquire(h.Context(), s.Mutex(f.Path+"-inner"))
			for _, wanted := range recipes {
				if wanted.family != held.family {
					f.allSay([]error{errOf(wanted.Join(h.Context())), errOf(wanted.Join(inner.Context()))}, tenure.ErrAlreadyHeld, f.Path)
				}
			}
			// A semaphore's nodes stand in another line, so it waits for none of these.
			f.ok(s.Semaphore(f.Path, 1).Do(h.Context(), noWork))
			f.ok(inner.Release())
			f.ok(h.Release())
		}
		f.is(s.Election(f.Path).Run(f.ctx, func(ctx context.Context) error {
			return s.Mutex(f.Path).Do(ctx, noWork)
		}), tenure.ErrAlreadyHeld)
		f.ok(s.Semaphore(f.Path, 1).Do(f.ctx, func(ctx context.Context) error {
			return s.Mutex(f.Path).Do(ctx, noWork)
		}))
	})
}

func TestSemaphoreWhosePermitsAreAllOwnGivesAnErrorAndNoDeadlock(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		sem := s.Semaphore(f.Path, 2)
		first := f.acquire(f.ctx, sem)
		second := f.acquire(first.Context(), tenure.MultiLock(sem, s.Mutex(f.Path+"-other")))
		ctx := second.Context()
		f.is(errOf(sem.Join(ctx)), tenure.ErrAlreadyHeld)
		f.allSay([]error{errOf(sem.Acquire(ctx)), sem.Do(ctx, noWork), tenure.MultiLock(sem).Do(ctx, noWork)}, tenure.ErrAlreadyHeld, f.Path)

		// The first context does not own the second permit, so it may wait for that.
		waiter := f.queue(first.Context(), sem)
		f.ok(second.Release())
		f.granted(waiter)
	})
}

func TestEndedHoldIsInTheWayOnlyWhileItsNodeStays(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		sem := s.Semaphore(f.Path+"-sem", 1)
		for held, wanted := range map[*tenure.Lock]*tenure.Lock{s.Mutex(f.Path): s.RWMutex(f.Path).Writer(), sem: sem} {
			scope, end := f.scope()
			claim, h := f.win(scope, held)
			end()
			ctx := context.WithoutCancel(h.Context())
			f.is(errOf(wanted.Join(ctx)), errScope)
			f.ok(h.Release())
			f.is(f.done(claim), errScope)

			claim, h = f.win(f.ctx, held)
			f.Admin.Delete(h.Node())
			f.is(f.done(claim), tenure.ErrEvicted)
			f.ok(wanted.Do(context.WithoutCancel(h.Context()), noWork))
		}
	})
}
