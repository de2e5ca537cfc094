package tenure

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// streamRoom is how many events may wait in a channel, and how many more in
	// its backlog. The channel has capacity for both, so that closing loses nothing.
	streamRoom = 32

	minRefill = time.Millisecond
	maxRefill = 40 * time.Millisecond // a reader is promised the latest state within 50 ms
)

// streams is what the streams of one session share. One timer serves all that
// have a backlog, so that streams which nobody reads cost next to nothing.
type streams struct {
	dropped atomic.Int64

	mu     sync.Mutex // also guards each stream
	behind map[*stream]struct{}
	timer  *time.Timer
	pause  time.Duration // what the timer was set to; zero while it is not running
}

func (all *streams) open() *stream { return &stream{all: all} }

// refillSoon has the timer look after st, which has a backlog.
func (all *streams) refillSoon(st *stream) {
	if all.timer == nil {
		all.behind, all.timer = make(map[*stream]struct{}), time.AfterFunc(minRefill, all.refill)
	}
	all.behind[st] = struct{}{}
	// Setting the timer at every call could put it off for ever.
	if all.pause != minRefill {
		all.pause = minRefill
		all.timer.Reset(all.pause)
	}
}

// refill moves backlogs on. It runs less often while no reader makes room.
func (all *streams) refill() {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.pause = min(max(2*all.pause, minRefill), maxRefill)
	for st := range all.behind {
		if len(st.ch) < streamRoom {
			st.flush()
		}
	}
	if len(all.behind) == 0 {
		all.pause = 0
	} else {
		all.timer.Reset(all.pause)
	}
}

// stream delivers events without a goroutine, and without ever blocking.
//
// What is in a channel cannot be taken back without racing its reader. So once
// the channel is full, events wait in a backlog, where they can be dropped with
// care, and a timer moves them on when the reader has made room.
type stream struct {
	all       *streams
	ch        chan Event // made when first asked for
	backlog   []Event
	sent      int
	granted   *Hold // of the last Granted sent
	grantedAt int   // sent, just after that
	closed    bool
}

func (st *stream) channel() <-chan Event {
	st.all.mu.Lock()
	defer st.all.mu.Unlock()
	if st.ch == nil {
		st.ch = make(chan Event, 2*streamRoom)
		st.flush()
	}
	return st.ch
}

func (st *stream) push(ev Event) {
	st.all.mu.Lock()
	defer st.all.mu.Unlock()
	st.backlog = append(st.backlog, ev)
	st.flush()
	if len(st.backlog) > streamRoom {
		st.shed()
	}
}

func (st *stream) close() {
	st.all.mu.Lock()
	defer st.all.mu.Unlock()
	if !st.closed {
		st.closed = true
		st.flush()
	}
}

// received reports whether the reader has taken the Granted of h, the latest hold.
func (st *stream) received(h *Hold) bool {
	st.all.mu.Lock()
	defer st.all.mu.Unlock()
	return st.granted == h && st.sent-len(st.ch) >= st.grantedAt
}

func (st *stream) flush() {
	if st.ch == nil {
		return
	}
	n := 0
	for ; n < len(st.backlog) && (st.closed || len(st.ch) < streamRoom); n++ {
		ev := st.backlog[n]
		st.ch <- ev
		if st.sent++; ev.Kind == Granted {
			st.granted, st.grantedAt = ev.Hold, st.sent
		}
	}
	st.backlog = slices.Delete(st.backlog, 0, n)

	if _, known := st.all.behind[st]; len(st.backlog) == 0 {
		delete(st.all.behind, st)
	} else if n > 0 || !known {
		st.all.refillSoon(st)
	}
	if st.closed {
		close(st.ch)
	}
}

// shed drops the oldest event that a later one makes out of date. A Granted
// takes with it all that is about its hold.
func (st *stream) shed() {
	i := 0
	for !st.outdated(i) {
		i++
	}
	hold := st.backlog[i].Hold
	missed := 0
	kept := st.backlog[:i]
	for j, ev := range st.backlog[i:] {
		if j == 0 || hold != nil && ev.Hold == hold {
			missed += 1 + ev.Missed
			st.all.dropped.Add(1)
			continue
		}
		ev.Missed, missed = ev.Missed+missed, 0
		kept = append(kept, ev)
	}
	clear(st.backlog[len(kept):])
	st.backlog = kept
}

// outdated is true for some event of a full backlog: all but the last event of
// each sort are, save those about a hold whose Granted was sent.
func (st *stream) outdated(i int) bool {
	kind := st.backlog[i].Kind
	if kind == RevokeRequested || kind == Ended {
		return false
	}
	return slices.ContainsFunc(st.backlog[i+1:], func(later Event) bool {
		return later.Kind == kind || later.Kind <= Lost && kind <= Lost
	})
}
