package core

import (
	"slices"

	"github.com/tenure-go/tenure/internal/core/timers"
	"github.com/tenure-go/tenure/internal/seqnode"
)

// Package health says when a link is ailing. This file has what the session then does. Its claims
// give way to others, and stay out of their lines. It also takes no shortcut that could put a node
// in somebody's way, and reorders no line.

// ailment is what the machine has made known of its link's health.
type ailment struct {
	announced bool         // HealthChanged last said that the link is ailing
	recovery  timers.Timer // runs while that is so and the link is up
}

// noteDelay is told of each answer, and of when it was asked for.
func (m *Machine) noteDelay(sent Time) {
	slow := m.health.Answered(sent, m.now)
	if slow {
		m.onStrain()
	}
}

// onStrain follows any trouble on the link.
func (m *Machine) onStrain() {
	m.announceHealth()
	m.timers.Stop(&m.ailment.recovery)
	if m.health.Ailing() && m.link.up {
		m.timers.Set(&m.ailment.recovery, m.health.RecoversAt(), func() {
			m.health.Recover()
			m.announceHealth()
		})
	}
}

func (m *Machine) announceHealth() {
	if m.ailment.announced != m.health.Ailing() {
		m.ailment.announced = m.health.Ailing()
		m.emit(HealthChanged{Ailing: m.ailment.announced})
		m.markAllDirty()
	}
}

// mayPush reports whether the session may do more than wait its turn.
func (m *Machine) mayPush() bool { return !m.health.Ailing() }

// giveWay takes c out of its lines.
func (m *Machine) giveWay(c *claim) {
	m.warn("the link is too slow or unsteady to keep a hold; letting others go first", c.parts[0].Path, nil)
	m.health.Bench()
	m.probation.Setback(m.now, m.link.timeout.whole())
	m.startOver(c)
}

// mustGiveWay reports whether c, on an ailing session, keeps another session waiting to
// no purpose. first says that c is first in all its lines. A claim that can be granted
// now takes its turn, unless the link has already cost it a term in this place. One that
// is first in only some of its lines may wait for others, but gets only T/2 for its own
// requests, and no time at all if the session is benched.
func (m *Machine) mustGiveWay(c *claim, first bool) bool {
	if !m.health.Ailing() || first && m.lease.Ample(m.now) && c.phase != claimResuming {
		return false
	}
	blocked := slices.ContainsFunc(c.parts, func(p part) bool { return p.prior.isBlocked() || p.node.isBlocked() })
	for i := range c.parts {
		p := &c.parts[i]
		if outer, _ := m.outerNode(p); outer != nil {
			continue // the hold that it is inside keeps the others waiting anyway
		}
		for _, n := range [...]*ownNode{p.prior, p.node} {
			if n == nil || n.terms > 0 || !n.isFirst() {
				continue
			}
			if !first && !m.health.Benched() && (blocked || m.now-n.firstSince < m.link.timeout.ailingPatience()) {
				continue
			}
			if n.queue.strangerWaits(p.Permits) {
				return true
			}
			n.queue.view.markDirty() // which then watches for one to come
		}
	}
	return false
}

// watchesForWaiters reports whether n, once it is first, must notice others who come to wait.
func (n *ownNode) watchesForWaiters() bool { return n.m.health.Ailing() && n.terms == 0 && !n.refused }

// needsWhileFirst returns what n needs of its view when it no longer waits for anyone.
func (n *ownNode) needsWhileFirst() needs {
	if n.watchesForWaiters() {
		return needsChildWatch
	}
	return 0
}

// lookForWaiters follows a listing, which may show that someone has come to wait for us.
func (q *queue) lookForWaiters() {
	if q.m.health.Ailing() {
		for _, n := range q.line.OwnNodes() {
			q.m.markClaimsDirty(n.claims...)
		}
	}
}

// strangerWaits reports whether a node of another session is blocked.
func (q *queue) strangerWaits(permits int) bool {
	var ahead seqnode.Ahead
	for i, c := range q.line.All() {
		if c.Own == nil && ahead.Blocking(c.Node, permits).Count > 0 {
			return true
		}
		ahead.Add(i, c.Node)
	}
	return false
}

// staysOut reports whether n must not enter its line for now. A benched session joins
// only a line in which no other session would block it, or it would soon be in the way
// again. That does not apply to a claim that will not wait, or that is past a gate.
func (n *ownNode) staysOut() bool {
	if !n.m.health.Benched() || n.writer != nil || n.kind == seqnode.Permit || n.claims[0].noWait {
		return false
	}
	var strangers seqnode.Ahead
	for i, c := range n.queue.line.All() {
		if c.Own == nil {
			strangers.Add(i, c.Node)
		}
	}
	return !n.queue.listed || strangers.Blocking(seqnode.Node{Seq: seqnode.MaxSeq, Kind: n.kind}, 0).Count > 0
}
