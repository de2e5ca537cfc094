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
		m.stirAll()
	}
}

// mustGiveWay reports whether c, on an ailing session, keeps another session
// waiting to no purpose. A claim that can be granted now takes its turn, unless
// the link has already cost it a term in this place. One that is first in only some
// of its lines goes on too, unless the session is benched.
func (m *Machine) mustGiveWay(c *claim, first bool) bool {
	if !m.health.ailing || first && m.leaseIsAmple() && !c.interrupted || !first && !m.health.benched {
		return false
	}
	for i := range c.parts {
		p := &c.parts[i]
		if above, _ := m.heldAbove(p); above != nil {
			continue // the hold above it keeps the others waiting anyway
		}
		for _, t := range [...]*ticket{p.gate, p.ticket} {
			if t == nil || t.holders > 0 || !m.atFront(t) {
				continue
			}
			if t.blocksStranger() {
				return true
			}
			m.stirLine(t.line) // which then watches for one to come
		}
	}
	return false
}

// blocksStranger reports whether a node of another session waits for t.
func (t *ticket) blocksStranger() bool {
	behind, _ := t.line.search(t.name)
	if t.kind == seqnode.Lease {
		behind = max(behind, t.part.Leases)
	}
	return hasStranger(t.line.entries[min(behind, len(t.line.entries)):], t.kind)
}

func hasStranger(entries []entry, kind seqnode.Kind) bool {
	return slices.ContainsFunc(entries, func(e entry) bool { return e.own == nil && e.Kind.Conflicts(kind) })
}

// staysOut reports whether t must not enter its line for now. That does not apply
// to a claim that will not wait, or to one that is past a gate.
func (m *Machine) staysOut(t *ticket) bool {
	if !m.health.benched || t.writer != nil || t.kind == seqnode.Lease || t.claims[0].impatient {
		return false
	}
	return !t.line.listed || hasStranger(t.line.entries, t.kind)
}
