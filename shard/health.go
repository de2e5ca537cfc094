package shard

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-go/tenure"
)

// maxProbation is the longest probation, in session timeouts.
const maxProbation = 64

// health is what a member knows of its own link.
//
// A member is marked as ailing while its link ails, and for a probation afterwards. A link
// can look well merely because it has no shards to carry, or fail only now and then. So each
// setback soon after the last doubles the probation, and shards do not bounce back and forth.
type health struct {
	calmFrom atomic.Pointer[time.Time] // nil while the link is in trouble

	// Only reportHealth uses the rest.
	down, ailing bool
	onProbation  bool          // a setback has happened, and the link has yet to come back
	probation    time.Duration // that the last setback earned
	trustedAt    time.Time     // when the last probation ends
}

// calm reports whether the link has had no trouble for a session timeout, and the member is
// not on probation.
func (h *health) calm() bool {
	from := h.calmFrom.Load()
	return from != nil && !time.Now().Before(*from)
}

func (h *health) see(kind tenure.Kind, now time.Time, timeout time.Duration) {
	switch kind {
	case tenure.Suspended, tenure.Lost, tenure.Reconnected:
		h.down = kind != tenure.Reconnected
	case tenure.LinkAiling, tenure.LinkHealthy:
		h.ailing = kind == tenure.LinkAiling
	default:
		return
	}
	if (kind == tenure.Lost || kind == tenure.LinkAiling) && !h.onProbation {
		h.onProbation, h.probation = true, min(max(2*h.probation, timeout), maxProbation*timeout)
		if now.Sub(h.trustedAt) > maxProbation*timeout {
			h.probation = 0 // the first setback is forgiven
		}
	}
	if h.down || h.ailing {
		h.calmFrom.Store(nil)
		return
	}
	if h.onProbation {
		h.onProbation, h.trustedAt = false, now.Add(h.probation)
	}
	h.calmFrom.Store(new(now.Add(max(h.trustedAt.Sub(now), 0) + timeout)))
}

func (h *health) marked(now time.Time) bool {
	return h.ailing || h.onProbation && h.probation > 0 || now.Before(h.trustedAt)
}

// reportHealth keeps the mark in the member's node up to date, until the membership ends.
func (m *member) reportHealth(ctx context.Context, membership *tenure.Membership) error {
	h, link, published := &m.health, m.s.ObserveLink(ctx), m.self
	stopPublishing := func() {}
	defer func() { stopPublishing() }()
	for {
		var trusted <-chan time.Time
		if wait := time.Until(h.trustedAt); wait > 0 {
			trusted = time.After(wait)
		}
		select {
		case ev, open := <-link:
			if !open {
				link = nil // the membership is about to end, and will say why
			}
			h.see(ev.Kind, time.Now(), m.s.Timeout())
		case ev, open := <-membership.Events():
			if !open {
				return membership.Err()
			}
			h.see(ev.Kind, time.Now(), m.s.Timeout())
		case <-trusted:
		}
		if marked := h.marked(time.Now()); marked != published.Ailing {
			published.Ailing = marked
			stopPublishing()
			stopPublishing = m.publish(ctx, membership, published.encode())
		}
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
