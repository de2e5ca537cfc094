package core

import (
	"github.com/tenure-go/tenure/internal/core/pipeline"
	"github.com/tenure-go/tenure/internal/watch"
	"github.com/tenure-go/tenure/internal/wire"
)

// beats keeps the lease running. A beat is a transaction that only checks nodes. The
// server logs each one, so a session beats only while it holds or is next in line, or
// when an audit has something to check.
type beats struct {
	nodes      []*ownNode // those of ours that are first or next
	sent       int        // how many beats there have been
	unanswered bool

	toCheck   []string        // the nodes that audits want checked
	queued    map[string]bool // the same nodes, so that beats which fall behind check none twice
	lastCheck Time            // when a beat last left none of those over
}

// beatFor makes the session beat for as long as n is in line.
func (m *Machine) beatFor(n *ownNode) {
	if b := &m.beats; n.beatSlot == 0 {
		if len(b.nodes) == 0 {
			b.lastCheck = m.now
		}
		b.nodes = append(b.nodes, n)
		n.beatSlot = len(b.nodes)
	}
}

func (m *Machine) stopBeatingFor(n *ownNode) {
	if n.beatSlot == 0 {
		return
	}
	b := &m.beats
	end := len(b.nodes) - 1
	last := b.nodes[end]
	b.nodes[n.beatSlot-1], last.beatSlot = last, n.beatSlot
	b.nodes[end], n.beatSlot = nil, 0
	b.nodes = b.nodes[:end]
	if end == 0 {
		m.onLease.renewing = false
	}
}

func (m *Machine) checkAtNextBeat(path string) {
	b := &m.beats
	if !m.link.up || b.queued[path] {
		return
	}
	if b.queued == nil {
		b.queued = make(map[string]bool)
	}
	b.toCheck = append(b.toCheck, path)
	b.queued[path] = true
}

func (b *beats) dropChecks() { b.toCheck, b.queued = nil, nil }

// beatAt returns when the next beat is due. Any write stands in for a beat, unless an
// audit has a node to check or our own nodes have gone unchecked for T.
func (m *Machine) beatAt() Time {
	switch b := &m.beats; {
	case !m.link.up || b.unanswered || len(b.nodes)+len(b.toCheck) == 0:
		return Never
	case len(b.toCheck) > 0:
		return min(m.lease.LastWrite(), b.lastCheck) + m.link.timeout.beatPeriod()
	}
	return min(m.lease.LastWrite()+m.link.timeout.beatPeriod(), m.beats.lastCheck+m.link.timeout.whole())
}

// sendBeat checks a node of our own, which is the one kind that ACLs surely let us read.
// It takes those in turn, and so in time finds one whose deletion we were not told of.
func (m *Machine) sendBeat() {
	if m.now < m.beatAt() {
		return
	}
	b := &m.beats
	var n *ownNode
	var steps []wire.Request
	if len(b.nodes) > 0 {
		n = b.nodes[b.sent%len(b.nodes)]
		steps = append(steps, check(n.path))
	}
	own := len(steps)
	for size := 0; len(b.toCheck) > 0 && size < smallRequest; b.toCheck = b.toCheck[1:] {
		step := check(b.toCheck[0])
		delete(b.queued, step.Path)
		if value, _ := m.watches.Get(watch.Node(step.Path)); value.Exists() {
			step.Version = value.Version // so a change that we were not told of shows too
		}
		steps = append(steps, step)
		size += step.Size(0)
	}
	if len(b.toCheck) == 0 {
		b.lastCheck = m.now
	}
	b.sent++
	b.unanswered = true
	m.send(pipeline.Beats, multi(steps...), func(r *wire.Reply) {
		b.unanswered = false
		if r.Code == wire.OK || r.Code.Unanswered() {
			return
		}
		// Reads show what is wrong with the other nodes, and leave the next beat free to pass.
		for _, step := range steps[max(r.Failed, own):] {
			m.readAgain(step.Path)
		}
		for _, path := range b.toCheck {
			m.readAgain(path)
		}
		b.dropChecks()
		switch {
		case r.Failed >= own:
		case r.Code == wire.NoNode:
			m.onContenderGone(n.path)
		default:
			n.refuse(m.refusal("check", n.path, r.Code))
		}
	})
}
