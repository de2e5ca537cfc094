package interop

import (
	"maps"
	"slices"
	"sync"
	"testing"
)

// A witness sees every client's holders. Each arrives after its grant and departs
// before its release, so an overlap that the witness sees is a real one.
type witness struct {
	mu       sync.Mutex
	limits   map[string]int // of those who hold now
	overlaps [][]string
}

func (w *witness) arrive(id string, limit int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.limits == nil {
		w.limits = map[string]int{}
	}
	w.limits[id] = limit
	if len(w.limits) > slices.Min(slices.Collect(maps.Values(w.limits))) {
		w.overlaps = append(w.overlaps, slices.Sorted(maps.Keys(w.limits)))
	}
}

func (w *witness) depart(id string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.limits, id)
}

func (w *witness) sawOverlap() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.overlaps) > 0
}

// report returns the overlaps since the last report.
func (w *witness) report() (overlaps [][]string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	overlaps, w.overlaps = w.overlaps, nil
	return overlaps
}

func TestWitnessHoldsEachHolderToItsLimit(t *testing.T) {
	for _, c := range []struct {
		limits  []int
		overlap bool
	}{
		{[]int{alone}, false},
		{[]int{alone, alone}, true},
		{[]int{anyone, anyone, anyone}, false},
		{[]int{anyone, alone}, true},
		{[]int{alone, anyone}, true},
		{[]int{permits, permits}, false},
		{[]int{permits, permits, permits}, true},
	} {
		var w witness
		for i, limit := range c.limits {
			w.arrive(string(rune('a'+i)), limit)
		}
		if got := w.sawOverlap(); got != c.overlap {
			t.Errorf("holders with limits %v: overlap is %v, want %v", c.limits, got, c.overlap)
		}
	}
}
