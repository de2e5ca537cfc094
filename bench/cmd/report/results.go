package main

import (
	"slices"
	"time"

	"github.com/tenure-go/tenure/bench/internal/work"
)

// results is what has been measured.
type results struct {
	plan
	began    time.Time
	samples  map[cell][]work.Sample // one for each round
	trips    []roundTrip
	versions map[string]string // by product
	failure  error
}

type roundTrip struct{ delay, direct, relayed time.Duration }

func newResults(p plan) *results {
	return &results{plan: p, began: time.Now(), samples: map[cell][]work.Sample{}, versions: map[string]string{}}
}

// values returns a client's figure in each round.
func (r *results) values(h heat, client work.Client) (values []float64) {
	for _, s := range r.samples[h.cell(client)] {
		values = append(values, s.Value(h.row.Figure))
	}
	return values
}

// value returns the median over the rounds of a client's figure.
func (r *results) value(h heat, client work.Client) (v float64, ok bool) {
	values := r.values(h, client)
	if len(values) == 0 {
		return 0, false
	}
	return median(values), true
}

func median(values []float64) float64 {
	sorted, n := slices.Sorted(slices.Values(values)), len(values)
	return (sorted[(n-1)/2] + sorted[n/2]) / 2
}

// withinNoise reports whether the rounds of two clients overlap, so that another run
// could put them in the other order.
func (r *results) withinNoise(h heat, a, b work.Client) bool {
	x, y := r.values(h, a), r.values(h, b)
	return a != b && len(x) > 0 && len(y) > 0 && slices.Min(x) <= slices.Max(y) && slices.Min(y) <= slices.Max(x)
}

// pooled returns a client's rounds as one.
func (r *results) pooled(h heat, client work.Client) (all work.Sample) {
	for _, s := range r.samples[h.cell(client)] {
		all.Add(s)
	}
	return all
}

// bestPeer returns the other ZooKeeper lock that did best, if one ran.
func (r *results) bestPeer(h heat) (best work.Client, value float64) {
	for _, client := range []work.Client{work.ZKLock, work.Curator, work.Kazoo} {
		if v, ok := r.value(h, client); ok && (best == "" || (v > value) == (h.row.Figure == work.Rate)) {
			best, value = client, v
		}
	}
	return best, value
}
