package core

import (
	"errors"
	"fmt"
	"slices"

	"github.com/tenure-go/tenure/internal/core/timers"
	"github.com/tenure-go/tenure/internal/seqnode"
)

// Check returns an error for each invariant that does not hold. All hold after every
// Step, and the simulation calls Check each time.
func (m *Machine) Check() (err error) {
	must := func(holds bool, invariant string, subject fmt.Stringer) {
		if !holds {
			err = errors.Join(err, fmt.Errorf("%v breaks an invariant: %s", subject, invariant))
		}
	}
	holds, waiters, creating, unclaimed := 0, 0, 0, false
	for _, c := range m.claims {
		t := c.term
		live := t != nil && t.phase == termLive
		must(live == (c.phase == claimHolding), "a claim is holding exactly when its term is live", c)
		must(!live || !t.doubted && m.now < m.lease.Until(), "a live term is in no doubt, and within the lease", c)
		must(!live || m.link.up || c.spec.Tolerate, "a live term has a link, unless it tolerates reconnects", c)
		must(c.phase != claimClosing || c.hasTermOnNodes(), "a claim stays closing only while work may rest on its nodes", c)
		must(!c.hasTermOnNodes() || slices.Contains([]claimPhase{claimHolding, claimStopping, claimClosing}, c.phase), "a claim does not move on while work may rest on its nodes", c)
		for i, p := range c.parts {
			must(!c.hasTermOnNodes() || p.node == t.nodes[i], "a claim keeps its term's nodes", c)
			must(!live || p.node.state == nodeInLine && p.node.terms > 0 && p.node.beatSlot > 0, "a live term's nodes are in line, and we beat for them", c)
			must(!live || !p.node.early && p.gate == nil, "a live term's nodes have had their turn", c)
			must(c.phase != claimResuming || p.node != nil && p.node.state == nodeInLine, "a resuming claim has its node", c)
			must(c.phase != claimResting && c.phase != claimLeaving || p.node == nil && p.gate == nil, "a resting or leaving claim has no node", c)
		}
		if live {
			holds++
		} else if c.countsAsWaiter() {
			waiters++
		}
	}
	for _, v := range m.views {
		q := &v.queue
		must(!v.unused(), "a view has a user", v)
		for i, mb := range v.memberships {
			must(i == 0 || !mb.busy(), "only a node's first membership acts on it", v)
		}
		must(slices.IsSortedFunc(q.line, func(a, b contender) int { return seqnode.Compare(a.Node, b.Node) }), "a line is in order", v)
		must(len(q.ownNodes()) == q.own, "a queue counts our nodes", v)
		standbys := slices.DeleteFunc(slices.Clone(q.pending), func(n *ownNode) bool { return n.gate != gateOnStandby })
		must(len(standbys) == q.standbys, "a gate counts its nodes on standby", v)
		creating += q.creating
		unclaimed = unclaimed || slices.ContainsFunc(q.line, func(c contender) bool { return c.own != nil && len(c.own.claims) == 0 })
		must(m.link.up || !v.listed && v.listings == 0 && q.creating == 0, "nothing read or asked outlives its link", v)
	}
	must(!unclaimed || creating+len(m.deleting) > 0, "a node in line has a claim, unless it must outlast another of ours", m)
	must(holds == m.stats.Holds && waiters == m.stats.Waiters, "the gauges count the claims", m)
	must(m.onLease.terms >= holds, "every live term rests on the lease", m)
	must(m.Wake() > m.now, "nothing that is due is left undone", m)
	if m.Idle() {
		others := m.timers.Len()
		for _, t := range []*timers.Timer{&m.ailment.recovery, &m.late.sweep, &m.unwatching, &m.throttled} {
			if t.Running() {
				others--
			}
		}
		must(others+len(m.beats.nodes)+m.onLease.terms+m.nodeBytes == 0 || m.throttled.Running(), "nothing outlives the claims and views", m)
	}
	return err
}

// Idle reports whether the Machine has no claim, no view and nothing to delete.
func (m *Machine) Idle() bool { return len(m.claims)+len(m.views)+len(m.deleting) == 0 }

// String lists the claims with their phases, for traces.
func (m *Machine) String() string { return fmt.Sprint(inOrder(m.claims)) }

func (v *view) String() string { return v.path }

func (c *claim) String() string {
	if c.term == nil {
		return fmt.Sprintf("claim %d (%v)", c.id, c.phase)
	}
	return fmt.Sprintf("claim %d (%v, term %v)", c.id, c.phase, c.term.phase)
}
