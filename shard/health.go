package shard

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/core/health"
)

// A condition says how fit a member is to own shards. Shards go to the fittest members whose
// counts include them. The values are a stored format.
type condition int

const (
	healthy condition = iota
	// A link can look well merely because it has no shards to carry, or fail only now and then.
	// So a member whose link has ailed or whose session was lost is on probation afterwards.
	// That keeps shards from bouncing. [health.Probation] says how long it lasts.
	onProbation
	ailing
)

// fitness is what a member knows of its own link. Only reportHealth uses it. Its times are
// counted from the member's start.
type fitness struct {
	down, ailing bool
	inSetback    bool // the link has yet to come back from a setback
	probation    health.Probation
}

func (h *fitness) see(kind tenure.Kind, now, timeout time.Duration) {
	switch kind {
	case tenure.Suspended, tenure.Lost, tenure.Reconnected:
		h.down = kind != tenure.Reconnected
	case tenure.LinkAiling, tenure.LinkHealthy:
		h.ailing = kind == tenure.LinkAiling
	default:
	}
	if (kind == tenure.Lost || kind == tenure.LinkAiling) && !h.inSetback {
		h.inSetback = true
		h.probation.Setback(now, timeout)
	}
	if h.inSetback && !h.down && !h.ailing {
		h.inSetback = false
		h.probation.Restart(now)
	}
}

func (h *fitness) condition(now time.Duration) condition {
	switch {
	case h.ailing:
		return ailing
	case h.inSetback && h.probation.Length() > 0 || now < h.probation.End():
		return onProbation
	}
	return healthy
}

// standing is what the planner needs to know of its own member's health.
type standing struct {
	condition condition
	since     time.Time // when the condition last changed
	lastBreak time.Time // when the connection last broke or came back
}

// reportHealth keeps the condition in the member's node up to date, until the membership ends.
func (m *member) reportHealth(ctx context.Context, membership *tenure.Membership) error {
	var h fitness
	start := time.Now()
	link, st := m.s.ObserveLink(ctx), standing{}
	stopPublishing := func() {}
	defer func() { stopPublishing() }()
	for {
		var trusted <-chan time.Time
		if st.condition == onProbation && !h.inSetback {
			trusted = time.After(h.probation.End() - time.Since(start))
		}
		var ev tenure.Event
		var open bool
		select {
		case ev, open = <-link:
			if !open {
				link = nil // the membership is about to end, and will say why
			}
		case ev, open = <-membership.Events():
			if !open {
				return membership.Err()
			}
		case <-trusted:
		}
		now := time.Now()
		h.see(ev.Kind, now.Sub(start), m.s.Timeout())
		if ev.Kind == tenure.Suspended || ev.Kind == tenure.Reconnected {
			st.lastBreak = now
		}
		if c := h.condition(now.Sub(start)); c != st.condition {
			st.condition, st.since = c, now
			self := m.self
			self.Condition = c
			stopPublishing()
			stopPublishing = m.publish(ctx, membership, self.encode())
		}
		m.standing.Store(new(st))
	}
}

// publish stores data in the member's node, in the background.
//
// Update reads the node before it writes, in case another session has a member of that name.
// An ailing link may never last for those round trips. No other member can have this one's
// name, so it also sends the write by itself.
func (m *member) publish(ctx context.Context, membership *tenure.Membership, data []byte) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var tasks sync.WaitGroup
	tasks.Go(func() {
		_ = membership.Update(ctx, data) // a refusal ends the membership, which reports it
		cancel()
	})
	tasks.Go(func() {
		write := tenure.OpSet(m.membersPath()+"/"+m.name, data, -1)
		for errors.Is(m.s.Txn(ctx, write), tenure.ErrUnknownOutcome) {
			continue
		}
	})
	return func() {
		cancel()
		tasks.Wait()
	}
}
