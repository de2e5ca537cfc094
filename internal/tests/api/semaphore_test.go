package api

import (
	"fmt"
	"math"
	"testing"

	"github.com/tenure-go/tenure"
)

// These tests are of semaphores whose callers give different counts, as during a deploy.

// semaphore returns a lock whose ID ends in its count.
func (f *fixture) semaphore(s *tenure.Session, id string, count int) *tenure.Lock {
	return s.Semaphore(f.Path, count, tenure.WithID(fmt.Sprint(id, count)))
}

func TestLargerCountsDoNotCrowdAHoldWithASmallerOne(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		small := f.acquire(f.ctx, f.semaphore(f.session(), "a", 2))
		f.acquire(f.ctx, f.semaphore(s, "b", 5))
		f.is(errOf(f.semaphore(s, "", 5).TryAcquire(f.ctx)), tenure.ErrLocked)
		f.is(errOf(f.semaphore(s, "", math.MaxInt).TryAcquire(f.ctx)), tenure.ErrLocked)

		c, d := f.queue(f.ctx, f.semaphore(s, "c", 5)), f.queue(f.ctx, f.semaphore(s, "d", 5))
		f.ok(small.AwaitWaiter(f.ctx))
		f.waits(s, c)
		for _, count := range []int{1, 2, 5} { // the count of whoever asks does not matter
			f.lineIs(f.semaphore(s, "", count), "a2* b5* c5 d5")
		}

		f.ok(small.Release())
		f.granted(c)
		f.granted(d)
		f.lineIs(f.semaphore(s, "", 2), "b5* c5* d5*")
	})
}

func TestASmallerCountWaitsForRoomAndIsNotStarved(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, other := f.session(), f.session()
		var holds []*tenure.Hold
		for _, id := range []string{"a", "b", "c"} {
			holds = append(holds, f.acquire(f.ctx, f.semaphore(other, id, 5)))
		}
		f.is(errOf(f.semaphore(s, "", 2).TryAcquire(f.ctx)), tenure.ErrLocked)
		small := f.queue(f.ctx, f.semaphore(s, "d", 2))
		f.ok(holds[0].AwaitWaiter(f.ctx))
		large := f.queue(f.ctx, f.semaphore(other, "e", 5))

		f.ok(holds[0].Release())
		f.waits(s, small)
		f.lineIs(f.semaphore(s, "", 5), "b5* c5* d2 e5")
		f.ok(holds[1].Release())
		f.granted(small)
		f.waits(other, large)
		f.lineIs(f.semaphore(s, "", 5), "c5* d2* e5")
		f.ok(holds[2].Release())
		f.granted(large)
	})
}

func TestAContextThatOwnsAllThatItsSmallestCountAllowsDoesNotWaitForItself(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		for _, counts := range [][3]int{{2, 5, 5}, {5, 2, 5}, {5, 5, 2}} {
			first := f.acquire(f.ctx, f.semaphore(s, "", counts[0]))
			second := f.acquire(first.Context(), f.semaphore(s, "", counts[1]))
			f.is(errOf(f.semaphore(s, "", counts[2]).Join(second.Context())), tenure.ErrAlreadyHeld)
			f.ok(second.Release())
			f.ok(first.Release())
		}
	})
}
