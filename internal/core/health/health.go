// Package health tells an occasional blip from a link that cannot keep a hold going. T is the
// session timeout.
//
// A slow or flapping link keeps its session alive, and so its nodes, but not its
// lease. If such a session stayed first in line, nobody would hold. So trouble
// adds to a strain, and time without trouble takes away half its own length:
//
//	a broken link                        T/4, and the time until the next up to T/2
//	an answer that took longer than T/7  the time that it took
//	a request that the server throttled  the pause before it is sent again
//
// The link is ailing from when the strain reaches T until it is back at T/2.
// One outage adds at most 3T/4, so by itself it never costs a place in line.
package health

import (
	"time"

	"github.com/tenure-go/tenure/internal/core/timers"
)

// SlowestAnswer returns the longest round trip on a healthy link. A lease can be kept up for as
// long as no write takes longer.
func SlowestAnswer(timeout time.Duration) time.Duration { return timeout / 7 }

// Link is the health of a session's link. Its zero value is healthy.
type Link struct {
	timeout time.Duration // T
	strain  time.Duration // as of updated; never more than T
	updated timers.Time
	ailing  bool
	benched bool
}

// SetTimeout must come before any trouble is recorded.
func (h *Link) SetTimeout(timeout time.Duration) { h.timeout = timeout }

func (h *Link) costOfBreak() time.Duration     { return h.timeout / 4 }
func (h *Link) mostForAnOutage() time.Duration { return h.timeout / 2 }

// Broke records a broken link, which had been in trouble since the given time.
func (h *Link) Broke(since, now timers.Time) { h.add(since, now, h.costOfBreak()) }

// Reconnected records the end of an outage.
func (h *Link) Reconnected(since, now timers.Time) {
	h.add(since, now, min(now-since, h.mostForAnOutage()))
}

// Throttled records the end of a pause that the server has forced on us.
func (h *Link) Throttled(since, now timers.Time) { h.add(since, now, now-since) }

// Answered records an answer, and reports whether it was slow enough to add to the strain.
func (h *Link) Answered(sent, now timers.Time) (slow bool) {
	if now-sent <= SlowestAnswer(h.timeout) {
		return false
	}
	h.add(sent, now, now-max(sent, h.updated)) // answers that were late together count once
	return true
}

func (h *Link) add(since, now timers.Time, cost time.Duration) {
	rested := max(since-h.updated, 0)
	h.strain = min(max(h.strain-rested/2, 0)+cost, h.timeout)
	h.updated = now
	h.ailing = h.ailing || h.strain == h.timeout
}

// Ailing reports whether the link cannot be relied on to keep a hold going.
func (h *Link) Ailing() bool { return h.ailing }

// RecoversAt returns when an ailing link's strain is back at T/2, if there is no more trouble.
// The caller must then call Recover.
func (h *Link) RecoversAt() timers.Time { return timers.After(h.updated, 2*h.strain-h.timeout) }

// Recover makes the link healthy again.
func (h *Link) Recover() { h.ailing, h.benched = false, false }

// Bench records that the session has been in another's way. It counts only for an ailing link.
func (h *Link) Bench() { h.benched = h.ailing }

// Benched reports whether the session must stay out of the lines that others are in. That
// lasts until the link has recovered.
func (h *Link) Benched() bool { return h.benched }
