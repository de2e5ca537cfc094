package core

import (
	"math"
	"slices"
	"strings"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

// A semaphore has two lines. Its waiters queue at a mutex, the gate, and only the first of
// them waits among the permits. Exclusion rests on the permits alone: one holds when fewer
// are ahead of it than any of their counts or its own allows. The gate only keeps the order,
// and keeps a release from waking everyone.
//
// So a claim need not wait for the gate if there are permits enough for it and for all who
// are ahead of it there. It then makes its permit early, in one of two ways:
//
//   - A newcomer makes its permit at once, and lists the gate in the same round trip. Its own
//     node for the gate stays on standby, and is made only if there turns out to be no room.
//   - A waiter is admitted when a listing of the permits shows that there is room.
//
// An early permit never waits. If it is blocked it is deleted, because Curator counts the
// permits behind its own too, and the two would wait for each other.

// gateState is what a node at a gate knows of its claim's permit.
type gateState uint8

const (
	gateAwaited   gateState = iota // the claim waits for its turn, as in any line
	gateOnStandby                  // the node is not made yet, and holds back our later ones to keep their order
	gateAdmitted                   // the claim may make its permit early
)

// maxWave bounds how far back in a gate's line a grant wakes a waiter.
const maxWave = 16

// longGate is the length beyond which a gate is not listed just to admit waiters early, since
// the cost of a grant would grow with the line. A semaphore with many permits allows more.
const longGate = 512

func (n *ownNode) isGate() bool { return n.part.Kind == seqnode.Permit && n.kind != seqnode.Permit }

// partOf returns the part that n belongs to, or nil if n has been discarded. No two claims
// share a semaphore's node.
func (n *ownNode) partOf() *part {
	if len(n.claims) == 0 {
		return nil
	}
	parts := n.claims[0].parts
	return &parts[slices.IndexFunc(parts, func(p part) bool { return p.Part == n.part })]
}

// skippedGate returns the gate that n has skipped, if n is a newcomer's permit.
func (n *ownNode) skippedGate() *queue {
	if n.kind == seqnode.Permit {
		if p := n.partOf(); p != nil && p.gate != nil && p.gate.gate == gateOnStandby {
			return p.gate.queue
		}
	}
	return nil
}

// enterSemaphore is enter for a permit.
func (m *Machine) enterSemaphore(c *claim, p *part) bool {
	switch {
	case c.noWait && p.gate != nil && !p.gate.isFirst():
		// At the gate, a claim cannot tell one who is passing from one who waits. So a claim
		// that will not wait skips the gate.
		m.leaveGate(c, p)
	case !c.noWait && p.gate == nil && p.node == nil:
		hasRoom := m.known(p.Path+seqnode.GateDir)+m.known(p.Path+seqnode.PermitDir) < p.Permits+m.onStandby(p.Path)
		if p.gate = m.newNode(c, p, p.Path+seqnode.GateDir, seqnode.Mutex); hasRoom && m.mayPush() {
			p.gate.gate = gateOnStandby
			p.gate.queue.standbys++
		}
	}
	gate := p.gate
	early := gate != nil && !gate.isFirst()
	switch {
	case p.node == nil && early && gate.gate == gateAwaited:
		return false
	case p.node == nil:
		p.node = m.newNode(c, p, p.Path+seqnode.PermitDir, seqnode.Permit)
		p.node.early = p.early || early
		return false
	case !early:
		return true
	case gate.gate == gateAwaited:
		return true // it was first at the gate before a reconnect
	case p.node.isBlocked() || !m.mayPush(): // the early permit is given up, below
	case gate.gate == gateAdmitted:
		return true
	case !p.node.isFirst():
		return false
	case !gate.queue.listedSince(p.node):
		gate.queue.view.markDirty() // throttling or a broken link has parted it from its listing
		return false
	default:
		// A newcomer keeps its permit only if that leaves one for each waiter at the gate.
		ahead, _ := p.node.queue.search(p.node.name)
		limit := min(p.Permits, allowedBy(p.node.queue.line[:ahead]), allowedBy(gate.queue.line))
		if ahead+len(gate.queue.line)+gate.queue.sentAhead(gate) < limit {
			return true
		}
	}
	m.letGo(c, []*ownNode{p.node}, nil)
	p.node = nil
	gate.awaitTurn()
	gate.queue.view.markDirty()
	return false
}

// allowedBy returns the smallest count in the names of some nodes. Those at the gate carry
// one too, so that nobody passes a waiter and takes the room that it needs.
func allowedBy(line []contender) int {
	limit := math.MaxInt
	for _, c := range line {
		limit = min(limit, c.Allows())
	}
	return limit
}

// awaitTurn takes from a node at a gate any right to an early permit.
func (n *ownNode) awaitTurn() {
	if n.gate == gateOnStandby {
		n.queue.standbys--
	}
	n.gate = gateAwaited
}

// upToLastStandby returns the pending nodes as far as the last one on standby. Thousands may
// wait behind that, and must not be looked at for each reply.
func (q *queue) upToLastStandby() []*ownNode {
	end := 0
	for left := q.standbys; left > 0; end++ {
		if q.pending[end].gate == gateOnStandby {
			left--
		}
	}
	return q.pending[:end]
}

// known returns how many nodes we know to be in a line, or to be on their way there.
func (m *Machine) known(dir string) int {
	if v := m.views[dir]; v != nil {
		return len(v.queue.line) + len(v.queue.pending) + v.queue.creating
	}
	return 0
}

// onStandby returns how many of our newcomers would be counted twice, since each has both a
// permit and a node on standby. It looks only at the front of the pending nodes, where they
// usually are. Missing one only sends a claim to the gate.
func (m *Machine) onStandby(path string) (n int) {
	if v := m.views[path+seqnode.GateDir]; v != nil {
		for n < len(v.queue.pending) && v.queue.pending[n].gate == gateOnStandby {
			n++
		}
	}
	return n
}

// sentAhead returns how many of our waiters came before gate, and are not in line yet.
func (q *queue) sentAhead(gate *ownNode) int {
	n := q.creating
	for _, other := range q.pending {
		if other == gate {
			break
		}
		if other.gate != gateOnStandby {
			n++
		}
	}
	return n
}

// listedSince reports whether q was listed after n was made, and so shows all who came before n.
func (q *queue) listedSince(n *ownNode) bool {
	return q.view.listed && q.view.listedAt > n.createdAt
}

// advanceGate asks for a listing of a gate if a newcomer's permit is newer than the last one.
// And when the line has moved, it lists the gate and the permits to look for room for our
// waiters. It need not if one of them is first, since that one watches the permits.
func (m *Machine) advanceGate(q *queue) (want needs) {
	moved := q.moved
	if q.moved = false; !strings.HasSuffix(q.view.path, seqnode.GateDir) {
		return 0
	}
	for _, n := range q.upToLastStandby() {
		if n.gate == gateOnStandby {
			if permit := n.partOf().node; permit != nil && permit.state == nodeInLine && !q.listedSince(permit) {
				want = needsListing
			}
		}
	}
	i := slices.IndexFunc(q.line, func(c contender) bool { return c.own != nil })
	if !moved || i <= 0 || !q.line[i].own.isGate() || !m.mayPush() {
		return want
	}
	if p := q.line[i].own.part; p.Permits > 1 && len(q.line) <= max(longGate, p.Permits*namesPerRead) {
		if q.view.listings == 0 {
			q.view.list(false)
		}
		if permits := m.viewOf(p.Path + seqnode.PermitDir); permits.listings == 0 {
			permits.list(false)
		}
	}
	return want
}

// onSemaphoreListing passes a listing of a gate on to the newcomers that wait for it. With a
// listing of the permits, it admits those of our waiters for whom there is room. Whoever has
// left the gate as we know it had made its permit before that listing, so nobody is missed.
func (m *Machine) onSemaphoreListing(q *queue) {
	for _, n := range q.upToLastStandby() {
		if n.gate == gateOnStandby {
			m.markClaimsDirty(n.claims...)
		}
	}
	path, isPermits := strings.CutSuffix(q.view.path, seqnode.PermitDir)
	if !isPermits || m.views[path+seqnode.GateDir] == nil || !m.mayPush() {
		return
	}
	gate, taken := &m.views[path+seqnode.GateDir].queue, len(q.line)
	limit := allowedBy(q.line)
	for _, c := range gate.line {
		limit = min(limit, c.Allows())
		if n := c.own; n != nil && n.isGate() {
			if n.listedIn != gate.epoch || taken >= limit {
				return
			}
			switch p := n.partOf(); {
			case p == nil || p.node != nil && p.node.state == nodeInLine:
				continue // it has left, or is among the permits already
			case p.node == nil:
				n.gate = gateAdmitted
				m.markClaimsDirty(n.claims...)
			}
		}
		taken++
	}
}

// watchFarAhead has a waiter at a gate also watch a node some way ahead. Where there are many
// permits, a grant then wakes a waiter that far back, and the line can move in waves.
func (m *Machine) watchFarAhead(n *ownNode, b seqnode.Blockers) {
	q, distance := n.queue, min(n.part.Permits/4, maxWave)
	if i := b.Nearest[0] + 1 - distance; n.isGate() && q.exact && distance > len(b.Nearest) && i >= 0 && q.line[i].refusal == wire.OK {
		m.watchNode(q.pathAt(i))
	}
}
