package core

import (
	"fmt"
	"slices"

	"github.com/tenure-go/tenure/internal/core/pipeline"
	"github.com/tenure-go/tenure/internal/core/timers"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// maxLogRecord bounds what we have a server log as one transaction. Past 2 MiB it
// acknowledges the record, cannot read it back, and with stock settings never starts
// again. The end of a session is one such record, with the paths of all its nodes.
const maxLogRecord = 2_000_000

var errTooManyNodes = fmt.Errorf("%w: the paths of one session's nodes may total %d bytes; use another session", ErrTooLarge, maxLogRecord)

// nodeBytes returns what a node under dir adds to the record that ends the session.
func nodeBytes(dir string) int { return 4 + len(dir) + 1 + seqnode.MaxNameLen }

type nodeState uint8

const (
	nodePending  nodeState = iota // its create has yet to be sent
	nodeCreating                  // its create is unanswered
	nodeInLine                    // it exists, and is among its queue's contenders
	nodeDeleting                  // we have yet to see it deleted
	nodeGone
)

// ownNode is one ephemeral node of ours, from before its create to after its delete.
type ownNode struct {
	m      *Machine
	queue  *queue
	part   *Part
	kind   seqnode.Kind // differs from the part's for a semaphore's gate
	serial uint64       // gives the order of joining
	state  nodeState
	claims []*claim // more than one after a re-entry, and none once it is discarded
	writer *ownNode // the node that this reader downgrades from, if any
	size   int      // its share of the machine's nodeBytes

	// The reply to the create sets these five.
	name      seqnode.Node
	path      string
	token     int64
	createdAt uint64 // the machine's serial then
	madeAt    Time   // and its time then

	// early says that the node was made before its turn, to save a round trip. It is given up
	// if it turns out to be in anyone's way; see enter.go and semaphore.go.
	early bool
	gate  gateState

	id      string // the node's data, leaving aside a request to let go
	version int32  // of that data, as we last read or wrote it

	listedIn   uint64 // the queue's epoch when a listing last showed the node
	firstOn    LinkID // the link on which it was found that nobody blocks it
	firstSince Time   // when that was first found, on any link
	terms      int    // how many terms vouch for it
	beatSlot   int    // its place among the nodes that we beat for, from 1; or 0
	blocked    bool   // someone has been in its way
	revoked    bool   // someone has asked it to let go
	refused    bool   // the server has refused something that it needs, and its claims are ending

	deleteSent bool         // its delete is unanswered on the present link
	undeleted  error        // why the server has refused that delete
	doubt      doubt        // about whether its delete got through
	timer      timers.Timer // sets the lazy watch or writes the ID back, and later retries a refused delete
	whenGone   func(evicted bool)
}

func (m *Machine) newNode(c *claim, p *part, dir string, kind seqnode.Kind) *ownNode {
	q := &m.viewOf(dir).queue
	n := &ownNode{m: m, queue: q, part: p.Part, kind: kind, id: p.ID, early: p.early, serial: m.nextSerial(), claims: []*claim{c}, size: nodeBytes(dir)}
	q.pending = append(q.pending, n)
	if m.nodeBytes += n.size; m.nodeBytes > maxLogRecord {
		n.refuse(errTooManyNodes)
	}
	return n
}

// isFirst reports whether nobody blocks n. What an earlier link showed counts only
// while a term that outlived that link vouches for the node.
func (n *ownNode) isFirst() bool { return n.terms > 0 || n.m.link.is(n.firstOn) }

// discard removes a node that no claim uses. It calls whenGone once the node is gone,
// or is left for a later link to delete.
func (n *ownNode) discard(whenGone func(evicted bool)) {
	n.whenGone = whenGone
	switch q := n.queue; n.state {
	case nodePending:
		if i, ok := q.searchPending(n); ok {
			q.pending = slices.Delete(q.pending, i, i+1)
			n.awaitTurn()
		}
		q.view.markDirty()
		n.markGone(false)
	case nodeCreating: // the reply will find that it has no claim
	case nodeInLine:
		// No term will rest on it again, so our other nodes need not wait for the
		// server to confirm the delete. This is the handoff within a session.
		n.leaveLine()
		n.deleteWithParents()
		n.delete()
	case nodeDeleting, nodeGone:
		if !n.deleteSent {
			n.reportGone(false)
		}
	}
}

func (n *ownNode) leaveLine() {
	if i, ok := n.queue.search(n.name); ok {
		n.queue.remove(i)
	}
	n.m.unwatchSoon()
	n.queue.view.markDirty()
	n.m.timers.Stop(&n.timer)
	n.m.stopBeatingFor(n)
}

// delete deletes n now, and on every later link until it is gone.
func (n *ownNode) delete() {
	n.state, n.m.deleting[n.path] = nodeDeleting, n
	if !n.m.link.up {
		n.reportGone(false)
		return
	}
	n.m.timers.Stop(&n.timer)
	n.deleteSent = true
	n.m.send(pipeline.Deletes, wire.Request{Op: wire.OpDelete, Path: n.path, Version: wire.AnyVersion}, func(r *wire.Reply) {
		if n.deleteSent = false; n.state == nodeGone {
			return
		}
		if r.Code == wire.OK || r.Code == wire.NoNode {
			n.markGone(r.Code == wire.NoNode)
			return
		}
		if !r.Code.Unanswered() {
			n.doubt.open, n.undeleted = false, n.m.refusal("delete", n.path, r.Code)
			n.m.warn("cannot delete our node, which blocks others; will retry", n.path, n.undeleted)
			n.m.timers.Set(&n.timer, n.m.after(n.m.link.timeout.whole()), func() { n.delete() })
		}
		n.reportGone(false)
	})
}

// isBehindOurDeletes reports whether the server may still have a node of ours ahead of n.
func (n *ownNode) isBehindOurDeletes() bool {
	for path := range n.m.deleting {
		parent, child := zkpath.Split(path)
		if parent != n.queue.view.path {
			continue
		}
		name, ok := seqnode.Parse(child)
		if ok && seqnode.Compare(name, n.name) < 0 {
			return true
		}
	}
	return false
}

func (n *ownNode) markGone(evicted bool) {
	n.m.nodeBytes -= n.size
	n.state, n.size, n.undeleted = nodeGone, 0, nil
	delete(n.m.deleting, n.path)
	if dir, _ := zkpath.Split(n.path); n.m.views[dir] != nil && n.m.views[dir].queue.candidates > 0 {
		// A ranked node may have been waiting for this. It could be passed until now, so the
		// last listing no longer shows that it exists.
		n.m.views[dir].queue.exact = false
		n.m.views[dir].markDirty()
	}
	n.m.timers.Stop(&n.timer)
	n.reportGone(evicted)
}

func (n *ownNode) reportGone(evicted bool) {
	if whenGone := n.whenGone; whenGone != nil {
		n.whenGone = nil
		whenGone(evicted)
	}
}

// lose handles a node in line that has gone without our delete.
func (n *ownNode) lose(cause error) {
	if n.state != nodeInLine {
		return
	}
	n.leaveLine()
	n.markGone(false)
	for _, c := range slices.Clone(n.claims) {
		n.m.onNodeLost(c, cause)
	}
}

// refuse ends n's claims for a reason that no retry can cure.
func (n *ownNode) refuse(err error) {
	n.refused = true
	n.m.stopBeatingFor(n)
	for _, c := range n.claims {
		if n.m.closeClaim(c, err); c.term != nil {
			n.m.raiseDoubt(c.term, err)
		}
	}
}
