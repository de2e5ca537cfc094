package core

import (
	"slices"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// queue is the line of contenders under one path, as far as the session knows it.
type queue struct {
	m    *Machine
	view *view
	creates
	sweep   sweepState
	ranking ranking
	remake  remake
	deep    deepWait

	// line holds the contenders in order: those of the last listing, less those known to
	// be gone, plus our own newer ones. Nobody ever joins it ahead of a node that exists.
	line         []contender
	own          int  // how many of them are ours
	ownExclusive int  // and how many of those hold alone
	candidates   int  // how many of ours stand in an election
	belowDefault int  // and how many of those have a negative priority
	exact        bool // since the last listing none has been removed
	// epoch rises when the nodes ahead of ours may have changed unseen. A listing counts
	// for a node only within the epoch in which it was answered.
	epoch uint64
	moved bool // another session's node has left since the queue last advanced

	awaited string // the one node in the way of a node of ours that is next, for the audit
	relists bool   // we rely on a watch of the children, so the audit lists again
	doubt   doubt  // about where our nodes stand
	lastID  lastID
}

// contender is a node in line, whether ours or another session's.
type contender struct {
	seqnode.Node
	own     *ownNode  // nil if it is another session's
	refusal wire.Code // why it cannot be watched
}

func (q *queue) unused() bool {
	return !q.hasClaims() && len(q.view.observers[Leader])+len(q.view.observers[Line]) == 0
}

// hasClaims reports whether we have a node in the line, may have one, or are about to.
func (q *queue) hasClaims() bool {
	return len(q.pending)+q.creating+q.own > 0 || q.sweep != sweepDone
}

func (q *queue) pathAt(i int) string {
	if n := q.line[i].own; n != nil {
		return n.path
	}
	return q.view.path + "/" + q.line[i].Name
}

func (q *queue) search(name seqnode.Node) (int, bool) {
	return slices.BinarySearchFunc(q.line, name, func(c contender, n seqnode.Node) int { return seqnode.Compare(c.Node, n) })
}

// find returns the queue that has the node at path, and its place there; or nil.
func (m *Machine) find(path string) (*queue, int) {
	parent, child := zkpath.Split(path)
	if v := m.views[parent]; v != nil {
		if name, ok := seqnode.Parse(child); ok {
			if i, ok := v.queue.search(name); ok {
				return &v.queue, i
			}
		}
	}
	return nil, 0
}

// ownNodes returns our nodes in line, in order.
func (q *queue) ownNodes() []*ownNode {
	nodes := make([]*ownNode, 0, q.own)
	for _, c := range q.line {
		if c.own != nil {
			nodes = append(nodes, c.own)
		}
	}
	return nodes
}

func (q *queue) insert(n *ownNode) {
	i, _ := q.search(n.name)
	q.line = slices.Insert(q.line, i, contender{Node: n.name, own: n})
	q.count(n, 1)
}

func (q *queue) remove(i int) {
	c := q.line[i]
	if i == 0 { // the usual case, which must not cost more in a long line
		q.line[0], q.line = contender{}, q.line[1:]
	} else {
		q.line = slices.Delete(q.line, i, i+1)
	}
	if q.exact = false; c.own != nil {
		q.count(c.own, -1)
	}
	if c.Kind == seqnode.Write && c.own == nil {
		// The writer may have downgraded, and left a reader in its place. If a writer of ours
		// has, then we made that reader, and it is in line already.
		q.epoch++
	}
	q.moved = q.moved || c.own == nil
}

func (q *queue) count(n *ownNode, change int) {
	if q.own += change; n.kind.Exclusive() {
		q.ownExclusive += change
	}
	if n.part.Election {
		q.candidates += change
	}
	if n.part.Priority < 0 {
		q.belowDefault += change
	}
}

func (q *queue) advance() needs {
	want, ready := q.advanceSweep()
	if !ready {
		return 0
	}
	q.advanceRemake()
	want |= q.sendCreates() | q.evaluate() | q.m.advanceGate(q) | q.tellLeader() | q.tellLine()
	if q.relists = want&needsChildWatch != 0; q.relists {
		want |= needsAudit
	}
	// The order of the waiters is only a preference, and so needs no audit.
	return want | q.m.advanceRanking(q)
}

// onListing replaces the line. Replies come in order, so the listing was made after the
// create of every node of ours that is in line. One that it lacks has been evicted.
func (q *queue) onListing(children []string) {
	var evicted []*ownNode
	own, names := q.ownNodes(), seqnode.Line(children)
	line := make([]contender, 0, len(names)+1)
	missing := func(n *ownNode) {
		evicted, line = append(evicted, n), append(line, contender{Node: n.name, own: n})
	}
	for _, name := range names {
		for ; len(own) > 0 && seqnode.Compare(own[0].name, name) < 0; own = own[1:] {
			missing(own[0])
		}
		switch {
		case len(own) > 0 && own[0].name.Name == name.Name:
			own[0].listedIn = q.epoch
			line, own = append(line, contender{Node: own[0].name, own: own[0]}), own[1:]
		case q.m.names.Made(name.Name):
			q.m.deleteStray(q.view.path + "/" + name.Name)
		default:
			line = append(line, contender{Node: name})
		}
	}
	for _, n := range own {
		missing(n)
	}
	q.line, q.exact, q.doubt = line, true, doubt{}
	q.ranking.noteListing(q.m.now)
	for _, n := range evicted {
		n.lose(ErrEvicted)
	}
	if q.sweep >= sweepNeedsListing {
		q.sweep = sweepDone
	}
	q.m.onSemaphoreListing(q)
	if q.m.health.Ailing() {
		for _, n := range q.ownNodes() {
			q.m.markClaimsDirty(n.claims...) // someone may have come to wait for it
		}
	}
	if !q.unused() {
		q.warnOfNeighbours(children)
	}
}

// refuse ends all that waits on a path which cannot be listed.
func (q *queue) refuse(err error) {
	q.doubt, q.ranking.stale, q.ranking.sorting.driving = doubt{}, false, false
	for _, n := range append(q.ownNodes(), q.pending...) {
		if n.terms == 0 && (!n.isFirst() || q.m.health.Ailing()) {
			n.refuse(err)
		}
	}
	q.view.refuseObservers(Leader, err)
	q.view.refuseObservers(Line, err)
	if q.sweep == sweepNeedsListing {
		q.sweep = sweepRefused
		q.m.warn("cannot look for a node whose create went unanswered, which may block others; will retry", q.view.path, err)
	}
}

// audit checks the node that we wait for if we are next, and the one that observers
// were told of.
func (q *queue) audit() {
	q.auditDeepWait()
	if q.awaited != "" {
		q.m.checkAtNextBeat(q.awaited)
	}
	if len(q.line) > 0 && len(q.view.observers[Leader]) > 0 && q.line[0].own == nil && q.pathAt(0) != q.awaited {
		q.m.checkAtNextBeat(q.pathAt(0))
	}
	if q.relists {
		q.m.watches.Forget(q.view.path)
	}
	for i, c := range q.line {
		// A semaphore's waiter reads no node, so it would not notice a persistent one.
		if c.Kind == seqnode.Permit && c.own == nil && q.own > 0 {
			q.m.watchNode(q.pathAt(i))
		}
	}
	if q.sweep == sweepRefused {
		q.sweep = sweepNeedsListing
	}
}
