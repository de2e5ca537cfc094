package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tenure-go/tenure/bench/internal/work"
)

// typical is the added round trip of the headline figures.
const typical = 2 * time.Millisecond

// shardRounds is the most rounds of a row of shards, some of which take seconds.
const shardRounds = 3

// headline has the rows that are charted, and run on three servers too.
var headline = []work.Row{work.Acquire, work.Handoff8, work.Shared64, work.Resign}

// heat is a row under one set of conditions, which clients run in turn.
type heat struct {
	row     work.Row
	servers int
	delay   time.Duration
}

// cell is one client's part in a heat.
type cell struct {
	row     string
	servers int
	delay   time.Duration
	client  work.Client
}

func (h heat) cell(client work.Client) cell { return cell{h.row.Name, h.servers, h.delay, client} }

func (h heat) among(rows ...work.Row) bool {
	return slices.ContainsFunc(rows, func(r work.Row) bool { return r.Name == h.row.Name })
}

// runs says whether a heat is worth its time.
func (h heat) runs() bool {
	switch {
	case h.servers > 1:
		return h.delay == typical && h.among(headline...)
	case h.among(work.Group100, work.Group1000), h.among(work.ShardRows...):
		return h.delay == typical
	case h.row.Figure == work.Counts || h.row.Name == work.Reconnect.Name:
		return h.delay == 0
	default:
		return h.row.Figure != work.Cost || h.delay <= typical
	}
}

func (p plan) heats(servers int) (heats []heat) {
	for _, row := range p.rows {
		for _, delay := range p.delays {
			if h := (heat{row, servers, delay}); h.runs() && len(p.clientsOf(row)) > 0 {
				heats = append(heats, h)
			}
		}
	}
	return heats
}

func (p plan) clientsOf(row work.Row) []work.Client {
	return slices.DeleteFunc(slices.Clone(p.clients), func(c work.Client) bool { return !slices.Contains(row.Clients, c) })
}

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

// value returns the median over the rounds of a client's figure.
func (r *results) value(h heat, client work.Client) (v float64, ok bool) {
	var values []float64
	for _, s := range r.samples[h.cell(client)] {
		values = append(values, s.Value(h.row.Figure))
	}
	n := len(values)
	if n == 0 {
		return 0, false
	}
	slices.Sort(values)
	return (values[(n-1)/2] + values[n/2]) / 2, true
}

// pooled returns a client's rounds as one.
func (r *results) pooled(h heat, client work.Client) (all work.Sample) {
	for _, s := range r.samples[h.cell(client)] {
		all.Add(s)
	}
	return all
}

// bestPeer returns the other lock that did best, if one ran.
func (r *results) bestPeer(h heat) (best work.Client, value float64) {
	for _, client := range []work.Client{work.ZKLock, work.Curator, work.Kazoo} {
		if v, ok := r.value(h, client); ok && (best == "" || (v > value) == (h.row.Figure == work.Rate)) {
			best, value = client, v
		}
	}
	return best, value
}

func (r *results) measure(ctx context.Context, progress io.Writer) error {
	say := func(format string, args ...any) {
		spent := int(time.Since(r.began).Seconds())
		fmt.Fprintf(progress, "%d:%02d  %s\n", spent/60, spent%60, fmt.Sprintf(format, args...))
	}
	peers := work.Peers{}
	defer peers.Close()
	for _, servers := range r.servers {
		if err := r.measureOn(ctx, servers, peers, say); err != nil {
			return err
		}
	}
	return nil
}

func (r *results) measureOn(ctx context.Context, servers int, peers work.Peers, say func(string, ...any)) error {
	heats := r.heats(servers)
	if len(heats) == 0 {
		return nil
	}
	say("starting and warming up %s", setting(servers))
	stage, err := work.Start(ctx, servers)
	if err != nil {
		return err
	}
	defer stage.Close()
	stage.Peers = peers
	if err := r.prepare(ctx, stage, heats); err != nil {
		return err
	}
	for i, h := range heats {
		if err := r.race(ctx, stage, h); err != nil {
			return err
		}
		say("%2d/%d  %-12s %5s %s", i+1, len(heats), h.row.Name, millis(h.delay), r.summary(h))
	}
	return nil
}

// prepare warms everything up, notes the versions, and measures the proxy.
func (r *results) prepare(ctx context.Context, stage *work.Stage, heats []heat) (err error) {
	if r.versions["ZooKeeper"], err = stage.ServerVersion(); err != nil {
		return err
	}
	for _, h := range heats {
		for _, client := range r.clientsOf(h.row) {
			if client.IsGo() {
				continue
			}
			if r.versions[string(client)], err = stage.Peers.Version(ctx, client); err != nil {
				return fmt.Errorf("%w; or leave %s out with -clients", err, client)
			}
		}
	}
	if err := stage.WarmUp(ctx, r.warm); err != nil {
		return err
	}
	if len(r.trips) > 0 {
		return nil // an earlier stage did the rest
	}
	if r.versions[string(work.Curator)] != "" {
		for _, row := range headline {
			if _, err := stage.Run(ctx, work.Trial{Row: row, Client: work.Curator, Length: r.warm / 2}); err != nil {
				return err
			}
		}
	}
	for _, delay := range r.delays {
		direct, relayed, err := stage.RoundTrip(ctx, delay)
		if err != nil {
			return err
		}
		r.trips = append(r.trips, roundTrip{delay, direct, relayed})
	}
	return nil
}

// race has the clients take turns, with another going first in each round, so
// that drift and noise hit all alike.
func (r *results) race(ctx context.Context, stage *work.Stage, h heat) error {
	clients, rounds := r.clientsOf(h.row), r.rounds
	switch {
	case h.row.Figure == work.Counts:
		rounds = 1
	case h.among(work.ShardRows...):
		rounds = min(rounds, shardRounds)
	}
	for round := range rounds {
		for i := range clients {
			client := clients[(round+i)%len(clients)]
			s, err := stage.Run(ctx, work.Trial{Row: h.row, Client: client, Delay: h.delay, Length: r.length})
			if err != nil {
				return err
			}
			r.samples[h.cell(client)] = append(r.samples[h.cell(client)], s)
		}
	}
	return nil
}

func (r *results) summary(h heat) (line string) {
	if h.row.Figure == work.Counts {
		return "  " + counts(r.pooled(h, work.Tenure))
	}
	for _, client := range r.clientsOf(h.row) {
		v, _ := r.value(h, client)
		line += fmt.Sprintf("  %s %s", client, figure(h.row.Figure, v))
	}
	return line
}
