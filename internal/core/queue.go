package core

import (
	"github.com/tenure-go/tenure/internal/core/line"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// contender is a node in line, whether ours or another session's.
type contender = line.Contender[*ownNode]

// queue follows the contenders under a view's path. It puts our nodes in line (create.go), finds
// out whose turn it is (turn.go), and tells observers who is first (leader.go).
type queue struct {
	m        *Machine
	view     *view
	line     line.Line[*ownNode]
	listed   bool // a listing has been taken in on the present link
	features []feature

	creates
	waits  waits
	sweep  sweep
	remake remake
	lastID lastID
	doubt  doubt // about where our nodes stand
}

// queueOf returns the queue of path, which the caller is about to use.
func (m *Machine) queueOf(path string) *queue {
	v := m.viewOf(path)
	if v.queue == nil {
		v.queue = &queue{m: m, view: v, creates: creates{dir: m.dirs.Dir(path)}}
		v.queue.features = semaphoreFeatures(v.queue)
	}
	return v.queue
}

// queueAt returns the queue of path, or nil.
func (m *Machine) queueAt(path string) *queue {
	if v := m.views[path]; v != nil {
		return v.queue
	}
	return nil
}

// queues returns every queue, sorted by path.
func (m *Machine) queues() (all []*queue) {
	for _, v := range inOrder(m.views) {
		if v.queue != nil {
			all = append(all, v.queue)
		}
	}
	return all
}

// find returns the queue that has the node at path, and its place there; or nil.
func (m *Machine) find(path string) (*queue, int) {
	parent, child := zkpath.Split(path)
	q := m.queueAt(parent)
	if q == nil {
		return nil, 0
	}
	name, ok := seqnode.Parse(child)
	if !ok {
		return nil, 0
	}
	place, ok := q.line.Search(name)
	if !ok {
		return nil, 0
	}
	return q, place
}

func (q *queue) unused() bool {
	return !q.hasClaims() && len(q.view.observers[Leader])+len(q.view.observers[Line]) == 0
}

// hasClaims reports whether we have a node in the line, may have one, or are about to.
func (q *queue) hasClaims() bool {
	return len(q.pending)+q.creating+q.line.Own() > 0 || q.sweep.due
}

// known returns how many nodes we know to be in line, or to be on their way there.
func (q *queue) known() int { return q.line.Len() + len(q.pending) + q.creating }

func (q *queue) pathAt(place int) string {
	c := q.line.At(place)
	if c.Own != nil {
		return c.Own.path
	}
	return q.view.path + "/" + c.Name
}

func (q *queue) insert(n *ownNode) {
	q.line.Insert(n.name, n)
	for _, f := range q.features {
		f.entered(n)
	}
}

func (q *queue) remove(place int) contender {
	c := q.line.Remove(place)
	q.noteGone(c.Own)
	return c
}

func (q *queue) noteGone(n *ownNode) {
	for _, f := range q.features {
		f.gone(n)
	}
	q.view.markDirty()
}

// advance does what the queue's state calls for, and returns what it needs of its view.
func (q *queue) advance() needs {
	want, ready := q.advanceSweep()
	if !ready {
		return 0
	}
	q.advanceRemake()
	want |= q.sendCreates()
	want |= q.evaluate()
	want |= q.tellLeader()
	want |= q.tellLine()
	q.waits.relists = want&needsChildWatch != 0
	if q.waits.relists {
		want |= needsAudit
	}
	// No grant depends on a feature's watches, so they need no audit.
	for _, f := range q.features {
		want |= f.advance()
	}
	if want&needsChildWatch != 0 && !q.listed {
		want |= needsListing // the watch may have been set for a group, before there was a queue
	}
	return want
}

// onListing replaces the line. Replies come in order, so the listing was made after the
// create of every node of ours that is in line. One that it lacks has been evicted.
func (q *queue) onListing(children []string, stat wire.Stat) {
	q.dir.Listed(stat)
	evicted, strays := q.line.Replace(seqnode.Line(children), q.m.names.Made)
	q.listed, q.doubt = true, doubt{}
	for _, name := range strays {
		q.m.deleteStray(q.view.path + "/" + name)
	}
	for _, n := range evicted {
		n.lose(ErrEvicted)
	}
	q.sweep.listed()
	for _, f := range q.features {
		f.listed(false)
	}
	q.lookForWaiters()
	if !q.unused() {
		q.warnOfNeighbours(children)
	}
	q.onSpentListing(children, stat)
}

// refuse ends all that waits on a path which cannot be listed.
func (q *queue) refuse(err error) {
	q.doubt = doubt{}
	for _, f := range q.features {
		f.listed(true)
	}
	for _, n := range append(q.line.OwnNodes(), q.pending...) {
		if n.terms == 0 && (!n.isFirst() || !q.m.mayPush()) {
			n.refuse(err)
		}
	}
	q.view.refuseObservers(Leader, err)
	q.view.refuseObservers(Line, err)
	q.refuseSweep(err)
}

// dropLink forgets all that was true only while the link was unbroken.
func (q *queue) dropLink() {
	q.line.Distrust()
	q.listed = false
}

// raiseDoubt is called at a suspension. It returns since when a node of ours that no term vouches
// for may have been in others' way, or now if there is none.
func (q *queue) raiseDoubt() Time {
	unvouched := func(c contender) bool { return c.Own != nil && c.Own.terms == 0 && !c.Own.refused }
	if q.sweep.due || q.line.Index(0, unvouched) >= 0 {
		return q.doubt.raise(q.m.now)
	}
	q.doubt = doubt{}
	return q.m.now
}

// forgetSession drops the line of a ZooKeeper session that is given up.
func (q *queue) forgetSession(cause error) {
	for _, n := range q.line.OwnNodes() {
		n.lose(cause)
	}
	q.line.Clear()
	q.sweep, q.doubt = sweep{}, doubt{}
}

func (q *queue) stop() {
	q.m.timers.Stop(&q.lastID.timer)
	for _, f := range q.features {
		f.stop()
	}
}
