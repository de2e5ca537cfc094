package core

import (
	"slices"

	"github.com/tenure-go/tenure/internal/core/timers"
	"github.com/tenure-go/tenure/internal/seqnode"
)

// ranking is a queue's state for an election's priorities. sorting.go puts the waiters in
// order, and preempt.go unseats a lesser leader.
type ranking struct {
	stale    bool // it needs a new listing
	unseen   bool // a listing has come, and has not been acted on
	listedAt Time

	reign   reign
	sorting sorting
	preempt timers.Timer
	// asking is set while a revoked leader of ours finds out what its next name must say.
	asking bool
}

// reign is what holds for one leader, and is forgotten when another is first.
type reign struct {
	leader    string
	written   map[string]bool   // waiters whose nodes have been written to, as a transfer does
	refused   bool              // the server does not let us pass
	preempted bool              // the leader has been asked to let go
	unseated  seqnode.Unseating // the latest that we have seen in line

	nextOn    LinkID // the link on which a candidate of ours was found to be next
	nextSince Time
}

// nextName returns the name for n's create. A name is ranked only if it has to be: to
// carry a rank, or to let others pass it although our own session may lead.
func (n *ownNode) nextName() string {
	if n.part.Kind == seqnode.Permit {
		return n.m.names.NextCounted(n.kind, n.part.Permits)
	}
	if !n.part.Election {
		return n.m.names.Next(n.kind)
	}
	rank := seqnode.Rank{Priority: n.part.Priority, Unseated: n.m.unseatings.at(n.queue.view.path, n.m.now)}
	if rank == (seqnode.Rank{}) && n.queue.own+n.queue.creating == 0 {
		return n.m.names.Next(n.kind)
	}
	return n.m.names.NextRanked(n.kind, rank)
}

// noteCandidate is told of each candidate's new node. Only a listing shows whom it must pass.
func (r *ranking) noteCandidate(c *claim) {
	r.stale, r.sorting.newcomer = true, r.sorting.newcomer || !c.passed
	c.passed = false
}

func (r *ranking) noteListing(now Time) { r.stale, r.unseen, r.listedAt = false, true, now }

func (m *Machine) advanceRanking(q *queue) (want needs) {
	r := &q.ranking
	if q.candidates == 0 || !q.view.listed {
		m.timers.Stop(&r.preempt)
		return 0
	}
	if r.reign.leader != q.line[0].Name {
		r.reign = reign{leader: q.line[0].Name, unseated: lastUnseating(q.line)}
	} else if r.unseen {
		r.reign.unseated = r.reign.unseated.Later(lastUnseating(q.line))
	}
	want = m.advanceSorting(q) | m.preemptIfDue(q)
	if r.stale {
		want |= needsListing
	}
	if q.makesWay() {
		want |= needsChildWatch
	}
	return want
}

// makesWay reports whether we must look out for other clients' waiters. They pass nobody, so
// those of negative priority have to be moved behind them. The first of those sees to it.
func (q *queue) makesWay() bool {
	if q.belowDefault == 0 || q.ranking.sorting.pause.Running() {
		return false
	}
	// ahead is the place before that of our first such waiter.
	ahead := slices.IndexFunc(q.line[1:], func(c contender) bool { return c.own != nil && c.own.part.Priority < 0 })
	return ahead == 0 || ahead > 0 && q.priorityAt(ahead) >= 0
}

func (q *queue) priorityAt(i int) int { return q.line[i].Rank().Priority }

// stopRanking stops the timers of a queue that is no longer used.
func (m *Machine) stopRanking(q *queue) {
	m.timers.Stop(&q.ranking.preempt)
	m.stopSorting(q)
}
