package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tenure-go/tenure/bench/internal/work"
)

// etcdServer is the name under which the version of etcd's server is kept.
const etcdServer = "etcd server"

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
	r.versions["ZooKeeper"], err = stage.ServerVersion()
	if err != nil {
		return err
	}
	for _, client := range r.clients {
		if client.InProcess() || !slices.ContainsFunc(heats, func(h heat) bool { return slices.Contains(h.row.Clients, client) }) {
			continue
		}
		r.versions[string(client)], err = stage.Peers.Version(ctx, client)
		if err == nil && client == work.Etcd {
			r.versions[etcdServer], err = stage.StartEtcd(ctx)
		}
		if err == nil && client == work.Etcd {
			_, err = stage.Run(ctx, work.Trial{Row: work.Handoff8, Client: client, Length: r.warm / 10})
		}
		if err != nil {
			return fmt.Errorf("%w; or leave %s out with -clients", err, client)
		}
	}
	if err := stage.WarmUp(ctx, r.warm); err != nil {
		return err
	}
	if len(r.trips) > 0 {
		return nil // an earlier stage did the rest
	}
	if r.versions[string(work.Curator)] != "" {
		rows := append([]work.Row{work.NewKey, work.Semaphore, work.MultiLock}, headline...)
		for _, row := range rows {
			if _, err := stage.Run(ctx, work.Trial{Row: row, Client: work.Curator, Length: 2 * r.warm / time.Duration(len(rows))}); err != nil {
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
	clients := r.clientsOf(h.row)
	for round := range max(r.rounds, pairedRounds) {
		for i := range clients {
			client := clients[(round+i)%len(clients)]
			if round >= r.roundsOf(h, client) {
				continue
			}
			s, err := stage.Run(ctx, work.Trial{Row: h.row, Client: client, Delay: h.delay, Length: r.lengthOf(h, client)})
			if err != nil {
				return err
			}
			r.samples[h.cell(client)] = append(r.samples[h.cell(client)], s)
		}
	}
	return nil
}

func (r *results) summary(h heat) (line string) {
	for _, client := range r.clientsOf(h.row) {
		line += fmt.Sprintf("  %s %s", client, r.figureText(h, client))
	}
	return line
}
