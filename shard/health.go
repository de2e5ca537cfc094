package shard

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tenure-go/tenure"
)

// maxProbation is the longest probation, in session timeouts.
const maxProbation = 64

// A condition says how fit a member is to own shards. Shards go to the fittest members whose
// counts include them. The values are a stored format.
type condition int

const (
	healthy condition = iota
	// A link can look well merely because it has no shards to carry, or fail only now and then.
	// So a member whose link has ailed or whose session was lost is on probation afterwards.
	// Each such setback soon after the last doubles the probation, so that shards do not bounce.
	onProbation
	ailing
)

// health is what a member knows of its own link. Only reportHealth uses it.
type health struct {
	down, ailing bool
	inSetback    bool          // the link has yet to come back from a setback
	probation    time.Duration // that the last setback earned
	trustedAt    time.Time     // when that probation ends
}

func (h *health) see(kind tenure.Kind, now time.Time, timeout time.Duration) {
	switch kind {
	case tenure.Suspended, tenure.Lost, tenure.Reconnected:
		h.down = kind != tenure.Reconnected
	case tenure.LinkAiling, tenure.LinkHealthy:
		h.ailing = kind == tenure.LinkAiling
	default:
	}
	if (kind == tenure.Lost || kind == tenure.LinkAiling) && !h.inSetback {
		h.inSetback, h.probation = true, min(max(2*h.probation, timeout), maxProbation*timeout)
		if now.Sub(h.trustedAt) > maxProbation*timeout {
			h.probation = 0 // the first setback is forgiven
		}
	}
	if h.inSetback && !h.down && !h.ailing {
		h.inSetback, h.trustedAt = false, now.Add(h.probation)
	}
}

func (h *health) condition(now time.Time) condition {
	switch {
	case h.ailing:
		return ailing
	case h.inSetback && h.probation > 0 || now.Before(h.trustedAt):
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
	var h health
	link, st := m.s.ObserveLink(ctx), standing{}
	stopPublishing := func() {}
	defer func() { stopPublishing() }()
	for {
		var trusted <-chan time.Time
		if st.condition == onProbation && !h.inSetback {
			trusted = time.After(time.Until(h.trustedAt))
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
		h.see(ev.Kind, now, m.s.Timeout())
		if ev.Kind == tenure.Suspended || ev.Kind == tenure.Reconnected {
			st.lastBreak = now
		}
		if c := h.condition(now); c != st.condition {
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
