package main

import (
	"fmt"
	"math"
	"time"

	"github.com/tenure-go/tenure/bench/internal/work"
)

// target is a goal for one heat on one server.
type target struct {
	row   work.Row
	delay time.Duration
	bound bound
	limit float64
	gauge gauge
}

type bound string

const (
	atMost  bound = "at most"
	atLeast bound = "at least"
	under   bound = "under"
)

// gauge reads a number off the results, and says what it rests on. That is
// empty if something was not measured.
type gauge struct {
	unit string
	read func(*results, heat) (v float64, basis string)
}

var targets = []target{
	{work.Acquire, typical, atMost, 0.6, ofBestPeer},
	{work.Acquire, typical, atMost, 1.15, ofBareCreate},
	{work.Handoff8, typical, atLeast, 1.6, ofBestPeer},
	{work.Handoff64, typical, atLeast, 1.6, ofBestPeer},
	{work.Shared64, typical, atLeast, 8, ofBestPeer},
	{work.Acquire, 0, atMost, 1, ofBestPeer},
	{work.Handoff8, 0, atLeast, 1, ofBestPeer},
	{work.Handoff64, 0, atLeast, 1, ofBestPeer},
	{work.Shared64, 0, atLeast, 1, ofBestPeer},
	{work.Resign, typical, atMost, 0.65, ofBestPeer},
	{work.Reconnect, 0, under, 0.1, gauge{"× the stock driver", ofBestPeer.read}},
	{work.Transfer, typical, atMost, 5, roundTrips},
	{work.Transfer, typical, atMost, 0, count(work.OtherLeaders, " other leaders announced")},
	{work.Watch, typical, atMost, 2.2, roundTrips},
	{work.Group1000, typical, atMost, 0, beyondSmallGroup},
	{work.Held, 0, atMost, 4096, count(work.HeapPerLock, " bytes of heap a lock")},
	{work.Held, 0, atMost, 0, perLock},
	{work.Held, 0, atMost, 1, count(work.BeatsPerInterval, " beat in each interval")},
	{work.Waiters1000, 0, atMost, 2, ofRow(work.Waiters100)},
	{work.Waiters10000, 0, atMost, 2, ofRow(work.Waiters1000)},
	{work.Waiters1000, typical, atMost, 2, ofRow(work.Waiters100)},
	{work.Waiters10000, typical, atMost, 2, ofRow(work.Waiters1000)},
	{work.Idle, 0, atMost, 0, count(work.Requests, " requests but pings, the first two aside")},
	{work.HoldErr, 0, atMost, 0, allocations},
	{work.HoldErr, 0, atMost, 0, count(work.Requests, " requests")},
	{work.HoldErr, 0, under, 1, ofChannelTrip},
	{work.Shards, typical, atMost, 1, count(work.Spread, " shard between the largest share and the smallest")},
	{work.Shards, typical, atMost, 130, count(work.RestartMoves, " moves in a rolling restart")},
	{work.Move, typical, atMost, 2, roundTrips},
	{work.Kill, typical, atMost, 0.5, slowest},
	{work.KillOldest, typical, atMost, 0.5, slowest},
	{work.Settle10000, typical, atMost, 10, ofRow(work.Settle1000)},
	{work.Join10000, typical, atMost, 10, ofRow(work.Join1000)},
}

// ratio compares our figure with another.
func (r *results) ratio(h heat, other string, theirs float64) (float64, string) {
	ours, ok := r.value(h, work.Tenure)
	if !ok || theirs == 0 {
		return 0, ""
	}
	return ours / theirs, fmt.Sprintf("%s; %s %s", figure(h.row.Figure, ours), other, figure(h.row.Figure, theirs))
}

var ofBestPeer = gauge{"× the best peer", func(r *results, h heat) (float64, string) {
	peer, v := r.bestPeer(h)
	return r.ratio(h, label(h.row, peer), v)
}}

var ofBareCreate = gauge{"× the bare create", func(r *results, h heat) (float64, string) {
	v, _ := r.value(h, work.BareCreate)
	return r.ratio(h, "bare create", v)
}}

// roundTrips takes the bare create of the same heat for one round trip.
var roundTrips = gauge{" round trips", ofBareCreate.read}

var beyondSmallGroup = gauge{" requests more or fewer for each observer than with 100", func(r *results, h heat) (float64, string) {
	large, haveLarge := r.pooled(h, work.Tenure).Counts[work.RequestsPerUpdate]
	small, haveSmall := r.pooled(heat{work.Group100, h.servers, h.delay}, work.Tenure).Counts[work.RequestsPerUpdate]
	if !haveLarge || !haveSmall {
		return 0, ""
	}
	return math.Abs(large - small), fmt.Sprintf("%s; with 100 %s", number(large), number(small))
}}

var ofChannelTrip = gauge{"× a trip to another goroutine", func(r *results, h heat) (float64, string) {
	return r.ratio(h, "a trip", r.pooled(h, work.Tenure).Counts[work.ChannelTrip])
}}

var slowest = gauge{" s", func(r *results, h heat) (float64, string) {
	s := r.pooled(h, work.Tenure)
	if s.Ops == 0 {
		return 0, ""
	}
	return s.Percentile(100).Seconds(), fmt.Sprintf("the slowest of %d", s.Ops)
}}

func ofRow(fewer work.Row) gauge {
	name := "with " + number(float64(fewer.Size))
	unit := "× the time "
	if fewer.Figure == work.Cost {
		unit += "per grant "
	}
	return gauge{unit + name, func(r *results, h heat) (float64, string) {
		v, _ := r.value(heat{fewer, h.servers, h.delay}, work.Tenure)
		return r.ratio(h, name, v)
	}}
}

func count(name, unit string) gauge {
	return gauge{unit, func(r *results, h heat) (float64, string) {
		n, ok := r.pooled(h, work.Tenure).Counts[name]
		if !ok {
			return 0, ""
		}
		return n, "counted"
	}}
}

// perLock and allocations count the whole process, so they round away the few
// that have nothing to do with the number of locks or calls.
var perLock = gauge{" goroutines a lock", func(r *results, h heat) (float64, string) {
	n, basis := count(work.GoroutinesPerLock, "").read(r, h)
	if basis != "" {
		basis = number(n*float64(h.row.Size)) + " more in all"
	}
	return math.Round(n*100) / 100, basis
}}

var allocations = gauge{" allocations a call", func(r *results, h heat) (float64, string) {
	s := r.pooled(h, work.Tenure)
	if s.Ops == 0 {
		return 0, ""
	}
	return math.Round(float64(s.Allocs)/float64(s.Ops)*100) / 100,
		fmt.Sprintf("%d in the process during %s calls", s.Allocs, number(float64(s.Ops)))
}}

func (t target) met(v float64) bool {
	switch t.bound {
	case atLeast:
		return v >= t.limit
	case under:
		return v < t.limit
	default:
		return v <= t.limit
	}
}

func (r *results) targetTable() string {
	var rows [][]string
	for _, t := range targets {
		v, basis := t.gauge.read(r, heat{t.row, 1, t.delay})
		if basis == "" {
			continue
		}
		verdict := "**missed**"
		if t.met(v) {
			verdict = "met"
		}
		goal := fmt.Sprintf("%s %s%s", t.bound, number(t.limit), t.gauge.unit)
		rows = append(rows, []string{t.row.Title, millis(t.delay), goal, number(v), basis, verdict})
	}
	text := table([]string{"Work", "Added", "Target", "Measured", "From", "Result"}, rows)
	if n := len(targets) - len(rows); n > 0 {
		text += fmt.Sprintf("\nThis run did not measure %d of the %d targets.\n", n, len(targets))
	}
	return text
}
