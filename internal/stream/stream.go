// Package stream delivers events to a channel without a goroutine, without ever
// blocking the sender, and in bounded memory.
//
// What is in a channel cannot be taken back without racing its reader. So once the
// channel is full, events wait in a backlog, where some can be dropped with care, and
// a timer moves them on when the reader has made room.
package stream

import (
	"slices"
	"sync"
	"time"
)

const (
	// Room is how many events may wait in a channel, and how many more in its backlog.
	// The channel has the capacity for both, so that closing it loses nothing.
	Room = 32

	minRefill = time.Millisecond
	maxRefill = 40 * time.Millisecond // a reader is promised the latest state within 50 ms
)

// Hub is what the streams of one session share. One timer serves all that have a
// backlog, so that streams which nobody reads cost next to nothing.
type Hub[E any] struct {
	// Shed is given a backlog that is over its room, and returns it with fewer events.
	Shed func(backlog []E) []E
	// Tracked picks out the events that [Stream.LastTaken] reports on.
	Tracked func(E) bool

	mu      sync.Mutex // also guards each stream
	dropped int64
	behind  map[*Stream[E]]struct{}
	timer   *time.Timer
	pause   time.Duration // what the timer was set to; zero while it is not running
}

// Open returns a new stream.
func (h *Hub[E]) Open() *Stream[E] { return &Stream[E]{hub: h} }

// Dropped returns how many events the hub's streams have shed.
func (h *Hub[E]) Dropped() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.dropped
}

// refillSoon has the timer look after st, which has a backlog.
func (h *Hub[E]) refillSoon(st *Stream[E]) {
	if h.timer == nil {
		h.behind, h.timer = make(map[*Stream[E]]struct{}), time.AfterFunc(minRefill, h.refill)
	}
	h.behind[st] = struct{}{}
	// Setting the timer at every call could put it off for ever.
	if h.pause != minRefill {
		h.pause = minRefill
		h.timer.Reset(h.pause)
	}
}

// refill moves backlogs on. It runs less often while no reader makes room.
func (h *Hub[E]) refill() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pause = min(max(2*h.pause, minRefill), maxRefill)
	for st := range h.behind {
		if len(st.ch) < Room {
			st.flush()
		}
	}
	if len(h.behind) == 0 {
		h.pause = 0
	} else {
		h.timer.Reset(h.pause)
	}
}

// Stream is one channel and its backlog. It is safe for concurrent use.
type Stream[E any] struct {
	hub       *Hub[E]
	ch        chan E // made when first asked for
	backlog   []E
	sent      int // how many events have gone into ch
	tracked   *E  // the last tracked event that has
	trackedAt int // sent, just after that
	closed    bool
}

// Channel returns the stream's channel, which is the same at each call.
func (st *Stream[E]) Channel() <-chan E {
	st.hub.mu.Lock()
	defer st.hub.mu.Unlock()
	if st.ch == nil {
		st.ch = make(chan E, 2*Room)
		st.flush()
	}
	return st.ch
}

// Push adds an event. It must not follow Close.
func (st *Stream[E]) Push(ev E) {
	st.hub.mu.Lock()
	defer st.hub.mu.Unlock()
	st.backlog = append(st.backlog, ev)
	st.flush()
	if before := len(st.backlog); before > Room {
		st.backlog = st.hub.Shed(st.backlog)
		st.hub.dropped += int64(before - len(st.backlog))
	}
}

// Close closes the channel behind the events that are left. It is idempotent.
func (st *Stream[E]) Close() {
	st.hub.mu.Lock()
	defer st.hub.mu.Unlock()
	if !st.closed {
		st.closed = true
		st.flush()
	}
}

// LastTaken returns the last tracked event to go into the channel, if the reader has
// taken it out. Otherwise it returns the zero value.
func (st *Stream[E]) LastTaken() (ev E) {
	st.hub.mu.Lock()
	defer st.hub.mu.Unlock()
	if st.tracked != nil && st.sent-len(st.ch) >= st.trackedAt {
		ev = *st.tracked
	}
	return ev
}

func (st *Stream[E]) flush() {
	if st.ch == nil {
		return
	}
	n := 0
	for ; n < len(st.backlog) && (st.closed || len(st.ch) < Room); n++ {
		st.ch <- st.backlog[n]
		st.sent++
		if st.hub.Tracked(st.backlog[n]) {
			st.tracked, st.trackedAt = new(st.backlog[n]), st.sent
		}
	}
	st.backlog = slices.Delete(st.backlog, 0, n)

	if _, known := st.hub.behind[st]; len(st.backlog) == 0 {
		delete(st.hub.behind, st)
	} else if n > 0 || !known {
		st.hub.refillSoon(st)
	}
	if st.closed {
		close(st.ch)
	}
}
