// Package backlog runs a trace's hooks on a goroutine of their own, without ever blocking
// the sender, and in bounded memory.
//
// Calls come in pairs, for the beginning and the finish of something. Dropping only one of a
// pair would leave a gauge wrong for good, and so would dropping the beginning of something
// that lasts. So a pair is dropped only whole, and only if it finishes before its first call
// has run. What waits is therefore bounded by a limit, and by how many pairs are open at once.
package backlog

import (
	"container/list"
	"sync"
)

// A Queue runs calls one at a time, in the order in which they were added. It is safe for
// concurrent use. A nil call is skipped.
type Queue struct {
	limit  int
	onDrop func(n int)
	done   chan struct{}

	mu       sync.Mutex
	changed  sync.Cond
	waiting  list.List // of *Entry
	finished int       // the pairs of which both calls are waiting
	dropped  int       // pairs, since onDrop was last told
	closed   bool
}

// An Entry is a call that has been added.
type Entry struct {
	call     func()
	at       *list.Element // nil once the call has been taken
	finished bool
}

// Start returns a queue that keeps at most limit finished pairs. It tells onDrop, unless that
// is nil, how many others it has dropped.
func Start(limit int, onDrop func(n int)) *Queue {
	q := &Queue{limit: limit, onDrop: onDrop, done: make(chan struct{})}
	q.changed.L = &q.mu
	go q.run()
	return q
}

// Begin adds the first call of a pair.
func (q *Queue) Begin(call func()) *Entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.add(call)
}

// Finish adds the second call of the pair that began with first, or drops the pair.
func (q *Queue) Finish(first *Entry, call func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if first.at != nil {
		if q.finished == q.limit {
			q.waiting.Remove(first.at)
			q.dropped++
			return
		}
		first.finished = true
		q.finished++
	}
	q.add(call)
}

// Close has the goroutine return once it has run every call. No call may be added after it.
func (q *Queue) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.changed.Signal()
}

// Done returns a channel that is closed when the last call has returned.
func (q *Queue) Done() <-chan struct{} { return q.done }

func (q *Queue) add(call func()) *Entry {
	e := &Entry{call: call}
	e.at = q.waiting.PushBack(e)
	q.changed.Signal()
	return e
}

func (q *Queue) run() {
	defer close(q.done)
	for {
		// A drop leaves a full queue, so there is always an entry to report it with.
		e, dropped := q.take()
		if e == nil {
			return
		}
		if dropped > 0 && q.onDrop != nil {
			q.onDrop(dropped)
		}
		if e.call != nil {
			e.call()
		}
	}
}

// take waits for the next entry, and returns nil if there will be none.
func (q *Queue) take() (e *Entry, dropped int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.waiting.Len() == 0 {
		if q.closed {
			return nil, 0
		}
		q.changed.Wait()
	}
	e = q.waiting.Remove(q.waiting.Front()).(*Entry)
	e.at = nil
	if e.finished {
		q.finished--
	}
	dropped, q.dropped = q.dropped, 0
	return e, dropped
}
