package fifo

import (
	"slices"
	"testing"
)

func TestOrderIsKeptAndRoomIsReused(t *testing.T) {
	var q Queue[int]
	for i := range 10_000 {
		q.Push(i)
		if i < 3 {
			continue
		}
		if got := q.Pop(); got != i-3 {
			t.Fatalf("popped %d, want %d", got, i-3)
		}
	}
	if q.First() != 9997 || q.Last() != 9999 || cap(q.items) > 16 {
		t.Errorf("left %v, with room for %d", q.All(), cap(q.items))
	}
	if got := q.Take(); !slices.Equal(got, []int{9997, 9998, 9999}) || q.Len() != 0 {
		t.Errorf("took %v, and left %d", got, q.Len())
	}
}
