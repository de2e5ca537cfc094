package core

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// lazyWatch is how long a ticket that nobody blocks may go without a watch on
// its own node. Shorter holds never pay for that watch.
const lazyWatch = 40 * time.Millisecond

// maxLogRecord bounds what we have a server log as one transaction. Past 2 MiB it
// acknowledges the record, cannot read it back, and with stock settings never starts
// again. The end of a session is one such record, with the paths of all its nodes.
const maxLogRecord = 2_000_000

var errTooManyNodes = fmt.Errorf("%w: the paths of one session's nodes may total %d bytes; use another session", ErrTooLarge, maxLogRecord)

// nodeBytes returns what a node under path adds to the record that ends the session.
func nodeBytes(path string) int { return 4 + len(path) + 1 + seqnode.MaxNameLen }

type ticketState uint8

const (
	unborn   ticketState = iota // waits to send its create
	creating                    // its create is on its way
	standing                    // its node is in line
	leaving                     // its delete is owed
	gone
)

// ticket is one ephemeral node of ours, from before its create to after its delete.
type ticket struct {
	line   *line
	part   *Part
	kind   seqnode.Kind // not the part's, for a semaphore's gate
	serial uint64
	state  ticketState
	claims []*claim // more than one after a re-entry
	writer *ticket  // that it downgrades from

	name  seqnode.Node
	node  string // the full path
	token int64
	size  int // its share of the machine's nodeBytes

	id      string // the node's data, apart from a request to let go
	version int32  // of that data, as we last read or wrote it

	listedIn uint64 // the line's epoch when a listing last held the node
	frontOn  LinkID // the link on which it was found to be unblocked
	blocked  bool   // someone has been in its way
	revoked  bool
	refused  bool
	deleting bool
	holders  int // terms that vouch for it
	keeper   int // its place among the lease's keepers, from 1

	doubt    doubt // about its delete
	timer    timer // sets the lazy watch, then retries a refused delete
	whenGone func(evicted bool)
}

func (m *Machine) newTicket(c *claim, part *Part, path string, kind seqnode.Kind) *ticket {
	t := &ticket{line: m.lineAt(path), part: part, kind: kind, id: part.ID, serial: m.nextSerial(), claims: []*claim{c}}
	t.line.unborn = append(t.line.unborn, t)
	m.stirLine(t.line)
	t.size = nodeBytes(path)
	if m.nodeBytes += t.size; m.nodeBytes > maxLogRecord {
		m.refuseTicket(t, errTooManyNodes)
	}
	return t
}

// atFront reports whether nobody blocks t. What a broken link showed counts
// only while a term that outlived it vouches for the node.
func (m *Machine) atFront(t *ticket) bool { return t.holders > 0 || m.link.is(t.frontOn) }

func (m *Machine) stirClaims(t *ticket) {
	for _, c := range t.claims {
		m.stirClaim(c)
	}
}

func (m *Machine) sendCreate(t *ticket) {
	l := t.line
	t.state = creating
	l.creating++
	// The data is never null, on which Curator's getParticipants throws.
	req := wire.Request{Op: wire.OpCreate, Data: append([]byte{}, t.part.ID...), Flags: wire.FlagEphemeral}
	var name string
	if t.writer == nil {
		name = m.names.Next(t.kind)
		req.Path = l.path + "/" + name
		req.Flags |= wire.FlagSequence
	} else {
		name = m.names.Downgrade(t.writer.name.Seq)
		req.Path = l.path + "/" + name
		req = multi(check(t.writer.node), req)
	}
	m.send(normalLane, req, func(r *wire.Reply) {
		l.creating--
		m.stirLine(l)
		if r.Code != wire.OK {
			m.createFailed(t, r.Code)
		} else if t.writer != nil {
			m.born(t, name, t.writer.token)
		} else {
			// The reply's zxid is that of the create, and so the node's czxid.
			_, name := zkpath.Split(r.Path)
			m.born(t, name, r.Zxid)
		}
		if l.creating == 0 {
			l.parents.refusal = nil // it has been passed on, and may not hold for later claims
		}
	})
}

func (m *Machine) createFailed(t *ticket, code wire.Code) {
	l := t.line
	if code == wire.ConnectionLoss || code == wire.Choked {
		// The node may exist. It is swept away, and the ticket starts afresh.
		l.sweep = needsBarrier
	}
	if len(t.claims) == 0 {
		m.bury(t, false)
		return
	}
	i, _ := l.searchUnborn(t)
	t.state, l.unborn = unborn, slices.Insert(l.unborn, i, t)
	switch {
	case code.Unanswered():
	case code != wire.NoNode:
		m.refuseTicket(t, m.refusal("create a node under", l.path, code))
	case t.writer != nil:
		m.nodeGone(t.writer.node)
	case l.parents.refusal != nil:
		m.refuseTicket(t, l.parents.refusal)
	default:
		l.parents.missing = true
	}
}

func (l *line) searchUnborn(t *ticket) (int, bool) {
	return slices.BinarySearchFunc(l.unborn, t, func(a, b *ticket) int { return cmp.Compare(a.serial, b.serial) })
}

func (m *Machine) born(t *ticket, name string, token int64) {
	l := t.line
	l.parents = parents{}
	node, ok := seqnode.Parse(name)
	if !ok || !m.names.Made(name) || node.Kind != t.kind {
		l.sweep = needsListing
		m.refuseTicket(t, fmt.Errorf("tenure: the server named our node %q", name))
		m.bury(t, false)
		return
	}
	t.name, t.node, t.token = node, l.path+"/"+name, token
	if node.Seq == seqnode.MaxSeq {
		m.refuseTicket(t, fmt.Errorf("%w under %q; they restart when that node is remade", ErrSequenceExhausted, m.shown(l.path)))
	}
	if len(t.claims) == 0 || t.refused {
		m.deleteNode(t)
		return
	}

	t.state = standing
	t.blocked = t.writer == nil && l.exclusives > 0
	l.insert(t)
	if t.blocked {
		m.watchNode(t.node)
	} else {
		m.timers.set(&t.timer, m.after(lazyWatch), func() { m.watchNode(t.node) })
	}
	for _, c := range t.claims {
		if !c.queued {
			c.queued = true
			m.emit(Queued{Claim: c.id})
		}
		m.stirClaim(c)
	}
}

// discard removes a ticket that no claim uses. It calls whenGone once the node
// is gone, or is left for a later link to remove.
func (m *Machine) discard(t *ticket, whenGone func(evicted bool)) {
	t.whenGone = whenGone
	switch t.state {
	case unborn:
		if i, ok := t.line.searchUnborn(t); ok {
			t.line.unborn = slices.Delete(t.line.unborn, i, i+1)
		}
		m.stirLine(t.line)
		m.bury(t, false)
	case creating: // its reply finds that it has no claim
	case standing:
		// No term will rest on it again, so our other tickets need not wait for
		// the server: this is the handoff within a session.
		m.leaveLine(t)
		m.deleteNode(t)
	case leaving:
		if !t.deleting {
			t.report(false)
		}
	case gone:
		t.report(false)
	}
}

func (m *Machine) leaveLine(t *ticket) {
	if i, ok := t.line.search(t.name); ok {
		t.line.remove(i)
	}
	m.stirLine(t.line)
	m.timers.stop(&t.timer)
	m.lease.unkeep(t)
}

// deleteNode deletes t's node now, and on every later link until it is gone.
func (m *Machine) deleteNode(t *ticket) {
	t.state = leaving
	m.leaving[t.node] = t
	m.sendDelete(t)
}

func (m *Machine) sendDelete(t *ticket) {
	if !m.link.up {
		t.report(false)
		return
	}
	m.timers.stop(&t.timer)
	t.deleting = true
	m.send(deleteLane, wire.Request{Op: wire.OpDelete, Path: t.node, Version: wire.AnyVersion}, func(r *wire.Reply) {
		t.deleting = false
		if r.Code == wire.OK || r.Code == wire.NoNode {
			m.bury(t, r.Code == wire.NoNode)
			return
		}
		t.report(false)
		if !r.Code.Unanswered() {
			t.doubt.open = false
			m.emit(Warning{Text: "cannot delete our node, which blocks others; will retry", Path: m.shown(t.node), Err: m.refusal("delete", t.node, r.Code)})
			m.timers.set(&t.timer, m.after(m.link.timeout), func() { m.sendDelete(t) })
		}
	})
}

func (m *Machine) bury(t *ticket, evicted bool) {
	m.nodeBytes -= t.size
	t.state, t.size = gone, 0
	delete(m.leaving, t.node)
	m.timers.stop(&t.timer)
	t.report(evicted)
}

func (t *ticket) report(evicted bool) {
	if whenGone := t.whenGone; whenGone != nil {
		t.whenGone = nil
		whenGone(evicted)
	}
}

// loseTicket handles a standing node that went without our delete.
func (m *Machine) loseTicket(t *ticket, cause error) {
	if t.state != standing {
		return
	}
	m.leaveLine(t)
	m.bury(t, false)
	for _, c := range slices.Clone(t.claims) {
		m.claimLost(c, cause)
	}
}

// refuseTicket ends t's claims for a reason that no retry can cure.
func (m *Machine) refuseTicket(t *ticket, err error) {
	t.refused = true
	m.lease.unkeep(t)
	for _, c := range t.claims {
		m.closeClaim(c, err)
		if c.term != nil {
			m.doubt(c.term, err)
		}
	}
}
