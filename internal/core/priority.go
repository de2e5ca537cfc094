package core

import (
	"errors"
	"time"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

// Only the order of a line decides who leads, since other clients know no other rule. So
// a candidate gets ahead of a lesser waiter by deleting that waiter's node, in a transaction
// that checks the leader's node and so cannot hit a holder. The waiter then joins again.

// rejoinStep spaces out the waiters that were passed together. They then mostly come back
// in their old order, and need not pass each other.
const rejoinStep = 2 * time.Millisecond

// ranking is a queue's state for putting an election's waiters in order.
type ranking struct {
	unsorted bool // the line has changed since we last looked at the order
	passing  bool // a transaction that passes waiters is unanswered

	// The rest is about one leader, and is forgotten when another is first.
	leader    string
	written   map[string]bool // waiters whose nodes have been written to, as a transfer does
	refused   bool            // the server does not let us pass
	preempted bool            // the leader has been asked to let go

	preempt   timer
	nextOn    LinkID // the link on which a candidate of ours was found to be next
	nextSince Time
}

// nextName returns the name for n's create. A name is ranked only if it has to be: to
// carry a rank, or to let others pass it although our own session may lead.
func (m *Machine) nextName(n *ownNode) string {
	rank := seqnode.Rank{Priority: n.part.Priority, Arrival: n.claims[0].arrival}
	if n.part.Election && (rank != seqnode.Rank{Arrival: seqnode.MaxSeq} || n.queue.own+n.queue.creating > 0) {
		return m.names.NextRanked(n.kind, rank)
	}
	return m.names.Next(n.kind)
}

// noteLostPlace lets a waiting candidate whose node was deleted keep its arrival. It
// returns how long the candidate should wait before it joins again.
func (c *claim) noteLostPlace(n *ownNode, place int, cause error) time.Duration {
	if c.arrival = seqnode.MaxSeq; !n.part.Election || c.phase != claimWaiting || !errors.Is(cause, ErrEvicted) {
		return 0
	}
	c.arrival = n.name.Rank().Arrival
	return time.Duration(max(place-1, 0)) * rejoinStep
}

func (m *Machine) advanceRanking(q *queue) (want needs) {
	r := &q.ranking
	if q.candidates == 0 || !q.view.listed {
		m.timers.stop(&r.preempt)
		return 0
	}
	if leader := q.line[0].Name; leader != r.leader {
		r.leader, r.written, r.refused, r.preempted, r.nextOn = leader, nil, false, false, 0
	}
	if r.unsorted && !r.passing && !r.refused && !m.health.ailing {
		if !q.exact {
			return needsListing
		}
		r.unsorted = false
		m.pass(q, q.outranked())
	}
	m.preemptIfDue(q)
	if q.belowDefault > 0 && (q.belowDefault > 1 || q.line[0].own == nil || q.line[0].Rank().Priority >= 0) {
		return needsChildWatch // other clients do not pass it, so it must make way for them
	}
	return 0
}

// outranked returns the places of the waiters that stand ahead of a better one, where one
// of the two is ours. Nothing is moved past a waiter that cannot itself be passed.
func (q *queue) outranked() (places []int) {
	// One candidate alone with an early arrival was evicted, not passed, and goes to the back.
	ranked := 0
	for _, c := range q.line {
		if c.Ranked() {
			ranked++
		}
	}
	better := func(a, b seqnode.Rank) bool {
		return a.Priority > b.Priority || a.Priority == b.Priority && a.Arrival < b.Arrival && ranked > 1
	}
	worst := seqnode.Rank{Priority: -seqnode.MaxPriority - 1}
	best, ourBest := worst, worst // of those behind
	for i := len(q.line) - 1; i > 0 && ranked > 0; i-- {
		c, rank := q.line[i], q.line[i].Rank()
		ours := c.own != nil && c.own.part.Election
		switch chosen := i == 1 && q.ranking.written[c.Name]; {
		case chosen || !c.CanBePassed(q.line[0].Node):
			best, ourBest = worst, worst
		case better(ourBest, rank) || ours && better(best, rank):
			places = append(places, i)
		}
		if better(rank, best) {
			best = rank
		}
		if ours && better(rank, ourBest) {
			ourBest = rank
		}
	}
	return places
}

// pass deletes the waiters at the given places. A transfer marks its target by writing to
// that node, so each delete asks for version 0 until we know that the node was written to.
func (m *Machine) pass(q *queue, places []int) {
	if len(places) == 0 {
		return
	}
	r, steps := &q.ranking, []wire.Request{check(q.pathAt(0))}
	names := []string{r.leader}
	for size := 0; len(places) > 0 && size < LargeFrame/2; places = places[1:] {
		step, name := wire.Request{Op: wire.OpDelete, Path: q.pathAt(places[0])}, q.line[places[0]].Name
		if r.written[name] {
			step.Version = wire.AnyVersion
		}
		steps, names, size = append(steps, step), append(names, name), size+step.Size(0)
	}
	r.passing = true
	m.send(normalLane, multi(steps...), func(reply *wire.Reply) {
		r.passing = false
		m.markViewDirty(q.view)
		switch code := reply.Code; {
		case code == wire.OK:
			for _, step := range steps[1:] {
				m.onContenderGone(step.Path)
			}
			r.unsorted = r.unsorted || len(places) > 0
		case code == wire.BadVersion:
			if r.written == nil {
				r.written = make(map[string]bool)
			}
			r.written[names[reply.Failed]], r.unsorted = true, true
		case code == wire.NoNode:
			m.onContenderGone(steps[reply.Failed].Path)
			r.unsorted = true
		case !code.Unanswered():
			r.refused = true
			m.emit(Warning{Text: "cannot put the candidates in order of priority", Path: m.userPath(q.view.path), Err: m.refusal("pass", steps[reply.Failed].Path, code)})
		}
	})
}

// preemptIfDue revokes a leader of lower priority, once a candidate of ours that wants to
// has been next for long enough on an unbroken link, and could keep a hold going itself.
func (m *Machine) preemptIfDue(q *queue) {
	r := &q.ranking
	var n *ownNode
	if len(q.line) > 1 {
		n = q.line[1].own
	}
	if n == nil || !n.part.Preempt || n.listedIn != q.epoch || n.part.Priority <= q.line[0].Rank().Priority || r.preempted || m.health.ailing {
		r.nextOn = 0
		m.timers.stop(&r.preempt)
		return
	}
	if r.nextOn != m.link.id {
		r.nextOn, r.nextSince = m.link.id, m.now
	}
	due := max(r.nextSince+min(n.part.PreemptAfter, Never-r.nextSince), m.health.trustedAt)
	if m.now >= due && !m.leaseIsAmple() {
		due = m.after(m.link.timeout / 12)
	}
	if m.now < due {
		m.timers.set(&r.preempt, due, func() { m.markViewDirty(q.view) })
		return
	}
	r.preempted = true
	leader := q.pathAt(0)
	m.send(normalLane, multi(check(n.path), revoke(leader)), func(reply *wire.Reply) {
		switch code := reply.Code; {
		case code.Unanswered() || code == wire.NoNode && reply.Failed == 0:
			r.preempted = false
			if code == wire.NoNode {
				m.onContenderGone(n.path)
			}
		case code != wire.OK && code != wire.NoNode:
			m.emit(Warning{Text: "cannot ask the leader to let go", Path: m.userPath(q.view.path), Err: m.refusal("revoke", leader, code)})
		}
	})
}

func revoke(node string) wire.Request {
	return wire.Request{Op: wire.OpSetData, Path: node, Data: []byte(seqnode.RevokeData), Version: wire.AnyVersion}
}
