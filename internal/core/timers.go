package core

import "container/heap"

// timer is a function to run at a time. Its zero value is stopped.
type timer struct {
	at    Time
	run   func()
	place int // in the heap, from 1; 0 when stopped
}

func (t *timer) running() bool { return t.place > 0 }

type timers struct{ heap timerHeap }

// set starts t, or moves it if it is running.
func (ts *timers) set(t *timer, at Time, run func()) {
	ts.stop(t)
	t.at, t.run = at, run
	heap.Push(&ts.heap, t)
}

func (ts *timers) stop(t *timer) {
	if t.running() {
		heap.Remove(&ts.heap, t.place-1)
	}
}

func (ts *timers) next() Time {
	if len(ts.heap) == 0 {
		return Never
	}
	return ts.heap[0].at
}

func (ts *timers) fire(now Time) {
	for ts.next() <= now {
		t := ts.heap[0]
		ts.stop(t)
		t.run()
	}
}

// after returns the time d from now, without overflow.
func (m *Machine) after(d Time) Time { return m.now + min(d, Never-m.now) }

type timerHeap []*timer

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return h[i].at < h[j].at }

func (h timerHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].place, h[j].place = i+1, j+1
}

func (h *timerHeap) Push(x any) {
	t := x.(*timer)
	*h = append(*h, t)
	t.place = len(*h)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], t.place = nil, 0
	*h = (*h)[:last]
	return t
}
