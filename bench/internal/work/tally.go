package work

import (
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Worker is one contender's part in a contest.
type Worker struct {
	Recipe Recipe
	path   string
	tally  *tally
}

// Repeat takes a lock and runs the critical section, until the contest is over. It
// calls open for the lock at its path, and again for each new key.
func (w Worker) Repeat(open func(path string) (acquire, release func() error)) error {
	t, newKeys := w.tally, strings.Contains(w.path, keyMark)
	var acquire, release func() error
	for more := true; more; {
		turn := t.awaitTurn()
		asked := time.Now()
		if acquire == nil || newKeys {
			acquire, release = open(strings.Replace(w.path, keyMark, strconv.Itoa(turn), 1))
		}
		if err := acquire(); err != nil {
			return err
		}
		if t.gate != nil {
			if err := t.gate(); err != nil {
				return err
			}
		}
		more = t.section(asked) && t.gate == nil
		if err := release(); err != nil {
			return err
		}
	}
	return nil
}

// tally is the critical section. It times the grants and checks exclusion.
//
// A grant's latency runs from the call that asked for it. If only one may hold, it
// runs from the last holder's call to release if that came later.
type tally struct {
	contest
	origin time.Time
	turns  atomic.Int64

	mu          sync.Mutex
	inside      int
	grants      int
	overlaps    int
	first, left time.Time
	meter       meter
	done        bool
	sample      Sample
}

func newTally(c contest) *tally {
	if c.gate != nil {
		c.gate = sync.OnceValue(c.gate)
	}
	return &tally{contest: c, origin: time.Now()}
}

// awaitTurn returns the number of the next acquire, once that is due.
func (t *tally) awaitTurn() int {
	turn := t.turns.Add(1)
	time.Sleep(time.Until(t.origin.Add(time.Duration(turn) * t.pace)))
	return int(turn)
}

// section reports whether the contest goes on.
func (t *tally) section(asked time.Time) bool {
	t.enter(asked)
	if t.hold > 0 {
		time.Sleep(t.hold)
	} else {
		runtime.Gosched() // lets a wrongful holder in
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inside--
	t.left = time.Now()
	return !t.done
}

func (t *tally) enter(asked time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	t.inside++
	if t.inside > t.holders {
		t.overlaps++
		t.done = true
	}
	if t.holders == 1 && t.left.After(asked) {
		asked = t.left
	}
	t.grants++
	if t.grants == 1 {
		t.first = now
	}
	switch {
	case t.done:
	case !t.meter.began.IsZero():
		t.sample.Ops++
		t.sample.Latencies = append(t.sample.Latencies, now.Sub(asked))
		t.done = now.Sub(t.meter.began) >= t.length || t.gate != nil && t.grants == t.workers
		if t.done {
			t.meter.stop(&t.sample)
		}
	case t.grants > t.lead && now.Sub(t.first) >= t.warm:
		t.meter = startMeter()
	}
}

// meter measures time and allocations.
type meter struct {
	began         time.Time
	allocs, bytes uint64
}

func startMeter() meter {
	var mem runtime.MemStats
	runtime.ReadMemStats(&mem)
	return meter{time.Now(), mem.Mallocs, mem.TotalAlloc}
}

// stop adds what has been spent to s.
func (m meter) stop(s *Sample) {
	s.Elapsed += time.Since(m.began)
	end := startMeter()
	s.Allocs += end.allocs - m.allocs
	s.Bytes += end.bytes - m.bytes
}
