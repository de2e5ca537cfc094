package shard

import (
	"context"
	"errors"
	"math/bits"
	"slices"
	"time"

	"github.com/tenure-go/tenure"
)

// Every member checks the plan against the group, and any of them may write a new one. They
// take turns, so that usually only the oldest does: the second waits turnStep, the next two
// twice that, the next four three times, and so on.
const turnStep = 40 * time.Millisecond

// maxSettles is how many times the settling time a stream of joins can put off a rebalance.
const maxSettles = 10

const (
	// A member whose own connection has just broken judges the others all the same once
	// they have been unfit for this many session timeouts.
	unfitTimeouts = 2
	// looksPerTimeout is how often a member asks itself whether it may judge, while some are unfit.
	looksPerTimeout = 8
)

// planner is a member's part in keeping the plan right.
type planner struct {
	*member

	// These are as the member's streams last gave them.
	peers  []peer
	plan   plan // the last that could be read, so that a missing or damaged plan moves nothing
	intact bool // the plan's node holds that plan
	former plan // for each shard, the owner before the one in plan

	burstStart time.Time // of the joins that no rebalance has followed yet
	settledAt  time.Time
	unfitSince time.Time // since when some member has not been healthy; zero if all are
}

func (m *member) keepPlan(ctx context.Context) error {
	groups, err := m.group.Observe(ctx)
	if err != nil {
		return err
	}
	plans, err := m.s.Watch(ctx, m.planPath())
	if err != nil {
		return err
	}
	p := planner{member: m}
	var turn <-chan time.Time // set while the plan seems wrong
	var lookAgain <-chan time.Time
	for {
		var pause time.Duration
		select {
		case ev, open := <-groups:
			if err := streamError(ctx, ev, open); err != nil {
				return err
			}
			p.peers = p.noteJoins(decodePeers(ev.Members()))
			if !slices.ContainsFunc(p.peers, peer.isUnfit) {
				p.unfitSince = time.Time{}
			} else if p.unfitSince.IsZero() {
				p.unfitSince = time.Now()
			}
		case ev, open := <-plans:
			if err := streamError(ctx, ev, open); err != nil {
				return err
			}
			p.intact = false
			if ev.Value != nil {
				p.seePlan(ev.Value.Data)
			}
		case <-lookAgain:
		case <-turn:
			if err := p.rewrite(ctx); err != nil {
				return err
			}
			turn, pause = nil, turnStep // for the streams to catch up
		}
		lookAgain = p.nextChange() // first, so that no moment passes unseen between the two
		if len(p.peers) == 0 || p.intact && slices.Equal(p.next(p.plan, p.peers), p.plan) {
			turn = nil
			if !time.Now().Before(p.settledAt) {
				p.burstStart = time.Time{}
			}
		} else if turn == nil {
			turn = time.After(pause + p.turn())
		}
	}
}

// noteJoins puts off the next rebalance if any of peers is new or has recovered. It returns peers.
func (p *planner) noteJoins(peers []peer) []peer {
	was := make(map[string]condition, len(p.peers))
	for _, peer := range p.peers {
		was[peer.name] = peer.Condition
	}
	joined := slices.ContainsFunc(peers, func(peer peer) bool {
		before, known := was[peer.name]
		return !known || peer.Condition < before
	})
	if joined {
		now := time.Now()
		if p.burstStart.IsZero() {
			p.burstStart = now
		}
		if now.Sub(p.burstStart)/(maxSettles-1) <= p.settle {
			p.settledAt = now.Add(p.settle)
		}
	}
	return peers
}

func (p *planner) seePlan(data []byte) {
	last := p.plan
	p.plan, p.intact = p.decode(data)
	p.former = append(p.former, make(plan, max(len(last)-len(p.former), 0))...)
	for shard, name := range last {
		if name != p.plan.owner(shard) {
			p.former[shard] = name
		}
	}
}

func (p *planner) decode(data []byte) (_ plan, intact bool) {
	if decoded, ok := decodePlan(data); ok {
		return decoded, true
	}
	return p.plan, false
}

// next returns the plan that should follow last. A member may hold back some moves, but never
// undoes another's, so members whose clocks or links differ do not fight over the plan.
func (p *planner) next(last plan, peers []peer) plan {
	next := place(last, peers)
	preferFormer(next, last, p.former, peers)
	switch {
	case slices.ContainsFunc(peers, peer.isUnfit) && !p.mayJudge():
		keepOwners(next, last, peers)
	case time.Now().Before(p.settledAt):
		fittest := slices.MinFunc(peers, func(a, b peer) int { return int(a.Condition - b.Condition) }).Condition
		keepOwners(next, last, slices.DeleteFunc(slices.Clone(peers), func(peer peer) bool { return peer.Condition > fittest }))
	}
	return next
}

// mayJudge reports whether this member may take shards from those that are less fit.
//
// When the servers are in trouble every link ails, and moving shards would not help. So a member
// that has just had trouble itself gives the others up to two session timeouts to recover as it has.
func (p *planner) mayJudge() bool {
	st, timeout := p.standing.Load(), p.s.Timeout()
	if st.condition == ailing || time.Since(st.since) < timeout {
		return false
	}
	return time.Since(st.lastBreak) >= timeout || !p.unfitSince.IsZero() && time.Since(p.unfitSince) >= unfitTimeouts*timeout
}

// nextChange returns a channel that is ready when time alone may have changed next's result.
func (p *planner) nextChange() <-chan time.Time {
	wait := time.Until(p.settledAt)
	if !p.unfitSince.IsZero() {
		// This only looks at the member's own link again, and sends nothing.
		if step := p.s.Timeout() / looksPerTimeout; wait <= 0 || wait > step {
			wait = step
		}
	}
	if wait <= 0 {
		return nil
	}
	return time.After(wait)
}

func (p *planner) turn() time.Duration {
	older := slices.IndexFunc(p.peers, func(peer peer) bool { return peer.name == p.name })
	if older < 0 {
		older = len(p.peers)
	}
	return time.Duration(bits.Len(uint(older))) * turnStep
}

// rewrite reads the plan and then the group, and writes over only the plan that it has read.
// So each plan is made from a later group than the one before, however far this member's
// streams have fallen behind.
func (p *planner) rewrite(ctx context.Context) error {
	for {
		data, version, err := p.s.Get(ctx, p.planPath())
		missing := errors.Is(err, tenure.ErrNoNode)
		if err != nil && !missing {
			return err
		}
		last, intact := p.decode(data)
		nodes, err := p.group.Members(ctx)
		if err != nil {
			return err
		}
		peers := p.noteJoins(decodePeers(nodes))
		if len(peers) == 0 {
			return nil
		}
		next := p.next(last, peers)
		if intact && slices.Equal(next, last) {
			return nil
		}
		ops := []tenure.Op{tenure.OpSet(p.planPath(), next.encode(), version)}
		if missing { // making the locks' parent now saves each of them from finding it missing
			ops = []tenure.Op{tenure.OpPut(p.locksPath(), nil), tenure.OpCreate(p.planPath(), next.encode())}
		}
		switch err := p.s.Txn(ctx, ops...); {
		case err == nil:
			return nil
		case errors.Is(err, tenure.ErrBadVersion), errors.Is(err, tenure.ErrNodeExists), errors.Is(err, tenure.ErrNoNode):
		case !errors.Is(err, tenure.ErrUnknownOutcome) || errors.Is(err, tenure.ErrTooLarge):
			return err
		}
	}
}
