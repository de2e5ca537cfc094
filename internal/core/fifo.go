package core

// fifo is a queue whose zero value is empty.
type fifo[T any] struct {
	items []T
	head  int
}

func (q *fifo[T]) len() int { return len(q.items) - q.head }

func (q *fifo[T]) first() T { return q.items[q.head] }

func (q *fifo[T]) last() T { return q.items[len(q.items)-1] }

func (q *fifo[T]) all() []T { return q.items[q.head:] }

func (q *fifo[T]) push(v T) {
	if len(q.items) == cap(q.items) && q.head > len(q.items)/2 {
		n := copy(q.items, q.items[q.head:])
		clear(q.items[n:])
		q.items, q.head = q.items[:n], 0
	}
	q.items = append(q.items, v)
}

func (q *fifo[T]) pop() (v T, ok bool) {
	if q.len() == 0 {
		return v, false
	}
	v, q.items[q.head] = q.items[q.head], v
	q.head++
	return v, true
}

// take empties the queue and returns what it held.
func (q *fifo[T]) take() []T {
	items := q.items[q.head:]
	*q = fifo[T]{}
	return items
}
