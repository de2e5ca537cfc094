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
	maxRefill = 50 * time.Millisecond
)

// stream delivers events without a goroutine, and without ever blocking.
//
// What is in a channel cannot be taken back without racing its reader. So once
// the channel is full, events wait in a backlog, where they can be dropped with
// care, and a timer moves them on when the reader has made room.
type stream struct {
	dropped *atomic.Int64

	mu        sync.Mutex
	ch        chan Event // made when first asked for
	backlog   []Event
	sent      int
	granted   *Hold // of the last Granted sent
	grantedAt int   // sent, just after that
	refill    *time.Timer
	pause     time.Duration
	closed    bool
}

func newStream(dropped *atomic.Int64) *stream { return &stream{dropped: dropped} }

func (st *stream) channel() <-chan Event {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.ch == nil {
		st.ch = make(chan Event, 2*streamRoom)
		st.flush()
	}
	return st.ch
}

func (st *stream) push(ev Event) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.backlog = append(st.backlog, ev)
	st.pause = 0
	st.flush()
	if len(st.backlog) > streamRoom {
		st.shed()
	}
}

func (st *stream) close() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if !st.closed {
		st.closed = true
		st.flush()
	}
}

// received reports whether the reader has taken the Granted of h, the latest hold.
func (st *stream) received(h *Hold) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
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

	if st.refill != nil {
		st.refill.Stop()
	}
	switch {
	case st.closed:
		close(st.ch)
	case len(st.backlog) > 0:
		st.pause = min(max(2*st.pause, minRefill), maxRefill)
		st.refill = time.AfterFunc(st.pause, func() {
			st.mu.Lock()
			defer st.mu.Unlock()
			if !st.closed {
				st.flush()
			}
		})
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
			st.dropped.Add(1)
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
