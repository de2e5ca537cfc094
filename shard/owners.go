package shard

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure-go/tenure"
)

// readers is how many shards are read at a time.
const readers = 64

// Owners returns the owner of each shard, or the zero value where there is none. As with
// [tenure.Election.Leader], that is the first in line, which owns the shard or is about to.
// The shards are not read at one instant.
func (set *Set) Owners(ctx context.Context) ([]tenure.Participant, error) {
	if err := set.check(ctx); err != nil {
		return nil, err
	}
	owners := make([]tenure.Participant, set.self.Count)
	err := set.eachShard(func(shard int) (err error) {
		owners[shard], err = set.lock(shard).Leader(ctx)
		if errors.Is(err, tenure.ErrNoLeader) {
			return nil
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return owners, nil
}

// Observe follows the owners without joining, as a router would. The stream gives a
// [tenure.LeaderChanged] event for each shard's present owner, and another whenever that
// changes. The event's Leader is zero while the shard has no owner. It costs one watch for
// each shard, and the Session checks them in turn for events that a server has dropped.
//
// A slow reader may miss an owner, but always gets each shard's latest. The stream is closed
// when ctx ends or the session is closed, or after a [tenure.Ended] that says what was refused.
func (set *Set) Observe(ctx context.Context) (<-chan Event, error) {
	if err := set.check(ctx); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	streams := make([]<-chan tenure.Event, set.self.Count)
	err := set.eachShard(func(shard int) (err error) {
		streams[shard], err = set.lock(shard).Observe(ctx)
		return err
	})
	if err != nil {
		cancel()
		return nil, err
	}
	events := make(chan Event)
	var tasks sync.WaitGroup
	for shard, stream := range streams {
		tasks.Go(func() {
			defer cancel()
			for ev := range stream {
				select {
				case events <- Event{ev, shard}:
				case <-ctx.Done():
				}
			}
		})
	}
	// If every task is waiting for the reader, none of them sees that the session has closed.
	tasks.Go(func() {
		defer cancel()
		for range set.s.ObserveLink(ctx) {
			continue
		}
	})
	go func() {
		tasks.Wait()
		close(events)
	}()
	return events, nil
}

// eachShard calls read for every shard, several at a time, until one call fails.
func (set *Set) eachShard(read func(shard int) error) error {
	g, failed := errgroup.WithContext(context.Background())
	g.SetLimit(readers)
	for shard := 0; shard < set.self.Count && failed.Err() == nil; shard++ {
		g.Go(func() error { return read(shard) })
	}
	return g.Wait()
}

// A Member is one member of a set, as the server shows it.
type Member struct {
	ID     string
	Count  int // of the shards that it knows of
	Weight int
	Ailing bool      // its link is or has lately been bad, so healthy members get its shards
	Joined time.Time // by the server's clock
	Shards []int     // that the plan gives it; [Set.Owners] says who has them now
}

// Members returns the members, the oldest first. It does not depend on the set's own count.
func (set *Set) Members(ctx context.Context) ([]Member, error) {
	if err := set.check(ctx); err != nil {
		return nil, err
	}
	data, _, err := set.s.Get(ctx, set.planPath())
	if err != nil && !errors.Is(err, tenure.ErrNoNode) {
		return nil, err
	}
	nodes, err := set.s.Group(set.membersPath()).Members(ctx)
	if err != nil {
		return nil, err
	}
	planned := make(map[string][]int)
	p, _ := decodePlan(data)
	for shard, name := range p {
		planned[name] = append(planned[name], shard)
	}
	var members []Member
	for _, p := range decodePeers(nodes) {
		members = append(members, Member{ID: p.ID, Count: p.Count, Weight: p.Weight, Ailing: p.isUnfit(), Joined: p.joined, Shards: planned[p.name]})
	}
	return members, nil
}
