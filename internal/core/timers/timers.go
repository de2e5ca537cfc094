// Package timers keeps the deadlines of a state machine, which has no clock of its own.
package timers

import (
	"container/heap"
	"math"
	"time"
)

// Time is a reading of a clock that starts with the session, and never goes back.
type Time = time.Duration

// Never is later than every Time.
const Never Time = math.MaxInt64

// After returns the time d after now, or Never if that would overflow.
func After(now Time, d time.Duration) Time { return now + min(d, Never-now) }

// A Timer is a function to run at a time. Its zero value is stopped. It must not be copied
// while it runs.
type Timer struct {
	at    Time
	run   func()
	place int // in the heap, from 1; 0 when stopped
}

// Running reports whether t has been set, and has neither fired nor been stopped.
func (t *Timer) Running() bool { return t.place > 0 }

// At returns when a running timer is due.
func (t *Timer) At() Time { return t.at }

// A Schedule is the timers that are running. Its zero value is empty.
type Schedule struct{ heap byTime }

// Set starts t, or moves it if it is running.
func (s *Schedule) Set(t *Timer, at Time, run func()) {
	s.Stop(t)
	t.at, t.run = at, run
	heap.Push(&s.heap, t)
}

// Stop stops those of the timers that are running.
func (s *Schedule) Stop(timers ...*Timer) {
	for _, t := range timers {
		if t.Running() {
			heap.Remove(&s.heap, t.place-1)
		}
	}
}

// Len returns how many timers are running.
func (s *Schedule) Len() int { return len(s.heap) }

// Next returns when the first timer is due, or Never.
func (s *Schedule) Next() Time {
	if len(s.heap) == 0 {
		return Never
	}
	return s.heap[0].at
}

// Fire runs the timers that are due, the earliest first, including any that those set.
func (s *Schedule) Fire(now Time) {
	for s.Next() <= now {
		t := s.heap[0]
		s.Stop(t)
		t.run()
	}
}

type byTime []*Timer

func (h byTime) Len() int           { return len(h) }
func (h byTime) Less(i, j int) bool { return h[i].at < h[j].at }

func (h byTime) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i+1, j+1
}

func (h *byTime) Push(x any) {
	t := x.(*Timer)
	*h = append(*h, t)
	t.place = len(*h)
}

func (h *byTime) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], t.place = nil, 0
	*h = (*h)[:last]
	return t
}
