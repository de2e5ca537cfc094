package work

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/wire"
)

// deepOrders lies between a trial's path, which stands for /app, and a deep key.
const deepOrders = "/prod/locks/orders"

// newKey takes the trial's path for /orders.
func newKey(ctx context.Context, st *Stage, t Trial) (Sample, error) {
	t.path += "/" + keyMark
	return acrossSessions(ctx, st, t)
}

// deepKey also counts tenure's requests, in a second pass that is not timed.
func deepKey(ctx context.Context, st *Stage, t Trial) (Sample, error) {
	timed := t
	timed.path += deepOrders + "/" + keyMark + "/lock"
	s, err := acrossSessions(ctx, st, timed)
	if err != nil || t.Client != Tenure {
		return s, err
	}
	t.path, err = st.newPath()
	if err != nil {
		return s, err
	}
	counted, err := onTap(countDeepKeys)(ctx, st, t)
	s.Counts = counted.Counts
	return s, err
}

// countDeepKeys shows a session a few keys, and counts what the next ones cost. The
// round trips are the median for an acquire, since a busy machine can split one in two.
// The requests include those of the release.
func countDeepKeys(ctx context.Context, session *tenure.Session, tap *tap, t Trial) (Sample, error) {
	const shown, counted = 3, 9
	orders := t.path + deepOrders
	var (
		trips    []int
		requests []proxy.Frame
	)
	for n := range shown + counted {
		rec := tap.Record()
		hold, err := session.Mutex(fmt.Sprintf("%s/%d/lock", orders, n)).Acquire(ctx)
		if err != nil {
			return Sample{}, err
		}
		took := rec.RoundTrips()
		if err := hold.Release(); err != nil {
			return Sample{}, err
		}
		// What a release sends without waiting must not count as a trip of the next acquire.
		if err := sleep(ctx, 3*t.Delay+time.Millisecond); err != nil {
			return Sample{}, err
		}
		rec.Stop()
		if n >= shown {
			trips, requests = append(trips, took), append(requests, rec.Requests()...)
		}
	}
	slices.Sort(trips)
	isAncestor := func(path string) bool { return path != "" && strings.HasPrefix(orders+"/", path+"/") }
	ancestors := 0.0
	for _, f := range requests {
		if isAncestor(f.Path) || slices.ContainsFunc(f.Steps, func(step wire.Request) bool { return isAncestor(step.Path) }) {
			ancestors++
		}
	}
	return Sample{Counts: map[string]float64{
		TripsPerKey:      float64(trips[counted/2]),
		RequestsPerKey:   float64(len(requests)) / counted,
		AncestorRequests: ancestors / counted,
	}}, nil
}
