package core

import (
	"slices"
	"time"

	"github.com/tenure-go/tenure/internal/core/pipeline"
	"github.com/tenure-go/tenure/internal/core/timers"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

// Only the order of a line decides who leads, since other clients know no other rule. So
// a waiter is moved behind a better one by deleting its node, in a transaction that checks
// the leader's node and so cannot hit a holder. The waiter then joins again at once.
//
// Waiters that are moved together come back in any order. If each then passed all the lesser
// ones, N waiters would make N² nodes. So one session drives: it moves the misplaced waiters
// of one priority, the highest first, and waits until they are back before it moves the next.
// That moves each waiter once.
//
// Nobody is appointed to drive. Whoever sees that the line is out of order looks again after
// a pause, and starts unless the line has grown or somebody else has been moving waiters. So
// a crowd is sorted once it has arrived, and a driver that fails is replaced.

const (
	// firstPause is longer than it takes to move a waiter on most links. Pauses double from
	// there, which makes room for slower ones.
	firstPause = 250 * time.Millisecond
	// cheapLine is the length up to which a newcomer sorts a line without a pause.
	cheapLine = 10
)

// sorting is a queue's state from when it sees the line out of order until it is in order.
type sorting struct {
	newcomer bool // a candidate of ours has joined, other than after being passed
	driving  bool
	passing  bool // a transaction that moves waiters is unanswered
	wholeAt  int  // the length of the line once the waiters that we moved are back

	pause     timers.Timer   // until the next look, or for as long as the driver waits for those waiters
	pauses    int            // how many have run out
	longest   int            // the most contenders that a look has shown
	misplaced []seqnode.Node // when the pause began
}

func (m *Machine) advanceSorting(q *queue) needs {
	r, s := &q.ranking, &q.ranking.sorting
	if r.stale || s.passing || r.reign.refused || !m.mayPush() {
		return 0
	}
	if r.unseen {
		r.unseen = false
		m.lookAtOrder(q)
	}
	if s.driving && !s.passing {
		return needsChildWatch
	}
	return 0
}

// lookAtOrder acts on a new listing.
func (m *Machine) lookAtOrder(q *queue) {
	s := &q.ranking.sorting
	places, grown := q.misplaced(), len(q.line) > s.longest
	switch {
	case s.driving && s.pause.Running() && len(q.line) < s.wholeAt:
	case len(places) == 0:
		m.stopSorting(q)
	case s.driving && !grown, s.newcomer && len(q.line) <= cheapLine:
		m.pass(q, places)
	case s.pause.Running():
		s.driving = false
	case !grown && !slices.ContainsFunc(s.misplaced, q.wasMoved):
		m.pass(q, places)
	default:
		s.driving = false
		m.pauseSorting(q, places)
	}
}

// wasMoved reports whether a waiter has left the line before it came to the front.
func (q *queue) wasMoved(n seqnode.Node) bool {
	place, found := q.search(n)
	return !found && place > 0
}

func (m *Machine) pauseSorting(q *queue, places []int) {
	s := &q.ranking.sorting
	s.longest, s.misplaced = max(s.longest, len(q.line)), s.misplaced[:0]
	for _, i := range places {
		s.misplaced = append(s.misplaced, q.line[i].Node)
	}
	shortest, longest := min(firstPause, m.link.timeout.whole()/8), m.link.timeout.auditPeriod()
	length := min(shortest<<s.pauses, longest)
	m.timers.Set(&s.pause, m.after(length), func() {
		if length < longest {
			s.pauses++
		}
		q.ranking.stale = true
		q.view.markDirty()
	})
}

func (m *Machine) stopSorting(q *queue) {
	s := &q.ranking.sorting
	m.timers.Stop(&s.pause)
	*s = sorting{}
}

// misplaced returns the places of the waiters that stand ahead of a better one, in order.
// A waiter that cannot be passed hides those behind it from those ahead.
func (q *queue) misplaced() (places []int) {
	best := -seqnode.MaxPriority // of those behind
	for i := len(q.line) - 1; i > 0; i-- {
		c, priority := q.line[i], q.priorityAt(i)
		chosen := i == 1 && q.ranking.reign.written[c.Name]
		if priority < best && !chosen && c.CanBePassed(q.line[0].Node) {
			places = append(places, i)
		} else {
			best = priority
		}
	}
	slices.Reverse(places)
	return places
}

// nextMove picks the misplaced waiters to move now. It also reports whether the line will be
// in order once they are back.
func (q *queue) nextMove(places []int) (move []int, last bool) {
	highest := -seqnode.MaxPriority
	for _, i := range places {
		highest = max(highest, q.priorityAt(i))
	}
	last = !slices.ContainsFunc(q.line[1:], func(c contender) bool { return c.Rank().Priority < highest })
	if q.ranking.sorting.newcomer && places[0] == 1 {
		// It is worth a second move for the others that the best waiter is next at once.
		return places, last
	}
	return slices.DeleteFunc(places, func(i int) bool { return q.priorityAt(i) < highest }), last
}

// pass deletes the next lot of misplaced waiters. A transfer marks its target by writing to
// that node, so each delete asks for version 0 until we know that the node was written to.
func (m *Machine) pass(q *queue, places []int) {
	r, s := &q.ranking, &q.ranking.sorting
	m.pauseSorting(q, places)
	move, last := q.nextMove(places)
	steps, names := []wire.Request{check(q.pathAt(0))}, []string{q.line[0].Name}
	for size := 0; len(move) > 0 && size < smallRequest; move = move[1:] {
		step, name := wire.Request{Op: wire.OpDelete, Path: q.pathAt(move[0])}, q.line[move[0]].Name
		if r.reign.written[name] {
			step.Version = wire.AnyVersion
		}
		steps, names, size = append(steps, step), append(names, name), size+step.Size(0)
	}
	length := len(q.line)
	s.driving, s.passing, s.wholeAt = true, true, 0
	m.send(pipeline.Claims, multi(steps...), func(reply *wire.Reply) {
		s.passing = false
		q.view.markDirty()
		switch code := reply.Code; {
		case code == wire.OK:
			for _, step := range steps[1:] {
				m.onContenderGone(step.Path)
			}
			s.newcomer, s.wholeAt = false, length
			if last && len(move) == 0 {
				m.stopSorting(q)
			}
		case code == wire.BadVersion:
			if r.reign.written == nil {
				r.reign.written = make(map[string]bool)
			}
			r.reign.written[names[reply.Failed]], r.unseen = true, true
		case code == wire.NoNode:
			// If it is a waiter that has gone, then another session may be driving too.
			s.driving, r.stale = reply.Failed == 0, true
			m.onContenderGone(steps[reply.Failed].Path)
		case !code.Unanswered():
			r.reign.refused = true
			m.stopSorting(q)
			m.warn("cannot put the candidates in order of priority", q.view.path, m.refusal("pass", steps[reply.Failed].Path, code))
		}
	})
}
