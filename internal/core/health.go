package core

import (
	"slices"
	"time"

	"github.com/tenure-go/tenure/internal/seqnode"
)

// health tells an occasional blip from a link that cannot keep a hold going.
//
// A slow or flapping link keeps its session alive, and so its nodes, but not its
// lease. If such a session stayed first in line, nobody would hold. So trouble
// adds to a strain, and time without trouble takes away half its own length:
//
//	a broken link                        T/4, and the time until the next up to T/2
//	an answer that took longer than T/7  the time that it took
//
// The session is ailing from when the strain reaches T until it is back at T/2.
// One outage adds at most 3T/4, so by itself it never costs a place in line.
type health struct {
	strain  time.Duration // as of updated; never more than T
	updated Time
	ailing  bool
	// benched is set when the ailing session turns out to be in another's way, and
	// cleared when it has recovered. Meanwhile it joins no line that others are in.
	benched  bool
	recovery timer // runs while the session is ailing and the link is up

	// A link can also be fine most of the time, and yet lose its place again and again. So
	// from the second setback on, the session unseats no leader until trustedAt. That
	// probation starts at T, and doubles with each setback.
	probation time.Duration
	trustedAt Time
}

// noteSetback records that the session was lost, or had to give way.
func (m *Machine) noteSetback() {
	h, longest := &m.health, 64*m.link.timeout
	if h.trustedAt == 0 || m.now-h.trustedAt > longest {
		h.probation = 0
	} else {
		h.probation = min(max(2*h.probation, m.link.timeout), longest)
	}
	h.trustedAt = m.after(h.probation)
}

// addStrain records trouble that has lasted from since until now.
func (m *Machine) addStrain(since Time, cost time.Duration) {
	h, timeout := &m.health, m.link.timeout
	rested := max(since-h.updated, 0)
	h.strain, h.updated = min(max(h.strain-rested/2, 0)+cost, timeout), m.now
	if h.strain == timeout {
		m.setAiling(true)
	}
	if m.timers.stop(&h.recovery); h.ailing && m.link.up {
		m.timers.set(&h.recovery, m.after(2*h.strain-timeout), func() { m.setAiling(false) })
	}
}

// noteDelay is told of each answer, and of when it was asked for. A lease can be
// kept up for as long as every write takes at most T/7.
func (m *Machine) noteDelay(sent Time) {
	if m.now-sent > m.link.timeout/7 {
		m.addStrain(sent, m.now-max(sent, m.health.updated))
	}
}

func (m *Machine) setAiling(ailing bool) {
	if m.health.ailing != ailing {
		m.health.ailing, m.health.benched = ailing, false
		m.emit(HealthChanged{Ailing: ailing})
		m.markAllDirty()
	}
}

// mustGiveWay reports whether c, on an ailing session, keeps another session waiting to
// no purpose. first says that c is first in all its lines. A claim that can be granted
// now takes its turn, unless the link has already cost it a term in this place. One that
// is first in only some of its lines may wait for others, but gets only T/2 for its own
// requests, and no time at all if the session is benched.
func (m *Machine) mustGiveWay(c *claim, first bool) bool {
	if !m.health.ailing || first && m.leaseIsAmple() && c.phase != claimResuming {
		return false
	}
	blocked := slices.ContainsFunc(c.parts, func(p part) bool { return m.isBlocked(p.gate) || m.isBlocked(p.node) })
	for i := range c.parts {
		p := &c.parts[i]
		if outer, _ := m.outerNode(p); outer != nil {
			continue // the hold that it is inside keeps the others waiting anyway
		}
		for _, n := range [...]*ownNode{p.gate, p.node} {
			if n == nil || n.terms > 0 || !m.isFirst(n) {
				continue
			}
			if !first && !m.health.benched && (blocked || m.now-n.firstSince < m.link.timeout/2) {
				continue
			}
			if n.queue.strangerWaits(p.Permits) {
				return true
			}
			m.markViewDirty(n.queue.view) // which then watches for one to come
		}
	}
	return false
}

func (m *Machine) isBlocked(n *ownNode) bool { return n != nil && n.blocked && !m.isFirst(n) }

// strangerWaits reports whether a node of another session is blocked.
func (q *queue) strangerWaits(permits int) bool {
	var ahead seqnode.Ahead
	for i, c := range q.line {
		if c.own == nil && ahead.Blocking(c.Node, permits).Count > 0 {
			return true
		}
		ahead.Add(i, c.Node)
	}
	return false
}

// staysOut reports whether n must not enter its line for now. A benched session joins
// only a line in which no other session would block it, or it would soon be in the way
// again. That does not apply to a claim that will not wait, or that is past a gate.
func (m *Machine) staysOut(n *ownNode) bool {
	if !m.health.benched || n.writer != nil || n.kind == seqnode.Permit || n.claims[0].noWait {
		return false
	}
	var strangers seqnode.Ahead
	for i, c := range n.queue.line {
		if c.own == nil {
			strangers.Add(i, c.Node)
		}
	}
	return !n.queue.view.listed || strangers.Blocking(seqnode.Node{Seq: seqnode.MaxSeq, Kind: n.kind}, 0).Count > 0
}
