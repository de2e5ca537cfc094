// Package fifo has a first-in, first-out queue.
package fifo

// Queue is a queue whose zero value is empty.
type Queue[T any] struct {
	items []T
	head  int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return len(q.items) - q.head }

// First returns the oldest item. The queue must not be empty.
func (q *Queue[T]) First() T { return q.items[q.head] }

// Last returns the newest item. The queue must not be empty.
func (q *Queue[T]) Last() T { return q.items[len(q.items)-1] }

// All returns the items, the oldest first. The slice is valid until the next change.
func (q *Queue[T]) All() []T { return q.items[q.head:] }

// Push adds an item. It reuses the room of popped ones once they are the greater part.
func (q *Queue[T]) Push(v T) {
	if len(q.items) == cap(q.items) && q.head > len(q.items)/2 {
		n := copy(q.items, q.items[q.head:])
		clear(q.items[n:])
		q.items, q.head = q.items[:n], 0
	}
	q.items = append(q.items, v)
}

// Pop removes the oldest item and returns it. The queue must not be empty.
func (q *Queue[T]) Pop() (v T) {
	v, q.items[q.head] = q.items[q.head], v
	q.head++
	return v
}

// Take empties the queue and returns what it held.
func (q *Queue[T]) Take() []T {
	items := q.All()
	*q = Queue[T]{}
	return items
}
