package core

import (
	"slices"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/watch"
	"github.com/tenure-go/tenure/internal/wire"
)

// maxCreating bounds one line's unanswered creates, so that a crowd on one path
// does not hold up the others.
const maxCreating = 64

// line is what the session knows of one path. All its tickets and observers
// share its listings.
type line struct {
	path    string
	entries []entry // the last listing, less nodes known to be gone, plus our newer ones
	stirred bool

	// A listing counts for a ticket only within the epoch of its reply. The
	// epoch moves on when the nodes ahead may have changed unseen.
	epoch   uint64
	listed  bool // on this link
	exact   bool // no entry was removed since the last listing
	absent  bool // the last listing found no such path
	listing bool // one is on its way

	unborn     []*ticket // in the order of joining
	creating   int
	standing   int
	exclusives int // of the standing tickets
	parents    parents
	sweep      sweepState
	observers  []*observer

	doubt           doubt // about our place in it
	audit           timer
	awaited         string // the last node in the way of a ticket that is next
	watchesChildren bool   // some ticket waits for any change of the children
}

// entry is a contender's node, ours or not.
type entry struct {
	seqnode.Node
	own     *ticket
	refusal wire.Code // why it cannot be watched
}

// sweepState tracks the clearing up after a write that was never answered: first
// a barrier, then a listing that shows any node it made.
type sweepState uint8

const (
	swept sweepState = iota
	needsBarrier
	awaitsBarrier
	needsListing
	sweepRefused // the next audit lists again
)

func (m *Machine) lineAt(path string) *line {
	l := m.lines[path]
	if l == nil {
		l = &line{path: path, epoch: 1}
		m.lines[path] = l
	}
	return l
}

func (l *line) unused() bool {
	return len(l.unborn)+l.creating+l.standing+len(l.observers) == 0 && !l.listing && l.sweep == swept
}

// outdate makes every ticket wait for a new listing.
func (l *line) outdate() { l.epoch++ }

func (l *line) nodeAt(i int) string {
	if t := l.entries[i].own; t != nil {
		return t.node
	}
	return l.path + "/" + l.entries[i].Name
}

func (l *line) search(node seqnode.Node) (int, bool) {
	return slices.BinarySearchFunc(l.entries, node, func(e entry, n seqnode.Node) int { return seqnode.Compare(e.Node, n) })
}

// tickets returns the standing tickets, first in line first.
func (l *line) tickets() []*ticket {
	tickets := make([]*ticket, 0, l.standing)
	for _, e := range l.entries {
		if e.own != nil {
			tickets = append(tickets, e.own)
		}
	}
	return tickets
}

func (l *line) insert(t *ticket) {
	i, _ := l.search(t.name)
	l.entries = slices.Insert(l.entries, i, entry{Node: t.name, own: t})
	l.count(t, 1)
}

func (l *line) remove(i int) {
	e := l.entries[i]
	if i == 0 {
		l.entries[0] = entry{}
		l.entries = l.entries[1:]
	} else {
		l.entries = slices.Delete(l.entries, i, i+1)
	}
	l.exact = false
	if e.own != nil {
		l.count(e.own, -1)
	}
	if e.Kind == seqnode.Write {
		l.outdate() // it may have left a reader in its place
	}
}

func (l *line) count(t *ticket, n int) {
	l.standing += n
	if t.kind.Exclusive() {
		l.exclusives += n
	}
}

func (m *Machine) advanceLine(l *line) {
	if l.unused() {
		m.timers.stop(&l.audit)
		if m.lines[l.path] == l {
			delete(m.lines, l.path)
			m.watches.Forget(l.path)
		}
		return
	}
	if !m.link.up {
		return
	}
	if l.sweep == needsBarrier {
		m.sendBarrier(l)
	}
	if l.sweep == awaitsBarrier {
		return
	}
	// The listing goes right behind the create: the server answers in order, so
	// one round trip does for both. Behind two of our own, it can wait.
	l.awaited, l.watchesChildren = "", false
	sent, needs := m.sendCreates(l)
	if sent && l.exclusives < 2 || l.sweep == needsListing {
		needs |= needsPlainListing
	}
	needs |= m.callTurns(l) | m.observe(l)
	if needs&(needsPlainListing|needsWatchedListing) != 0 {
		m.sendListing(l, needs&needsWatchedListing != 0)
	}
	if needs&needsAudit != 0 || len(l.observers) > 0 || l.sweep == sweepRefused {
		m.scheduleAudit(l)
	}
}

func (m *Machine) sendCreates(l *line) (sent bool, n needs) {
	// The creates on their way fail too if the parent is missing, and waiting for them
	// keeps the order. Their listing is right behind, and makes room for the next.
	if l.parents.missing && (l.creating > 0 || l.listing) {
		return false, 0
	}
	var outside []*ticket
	for len(l.unborn) > 0 && l.creating < maxCreating {
		t := l.unborn[0]
		l.unborn[0], l.unborn = nil, l.unborn[1:]
		if m.staysOut(t) {
			outside = append(outside, t)
			continue
		}
		if l.parents.missing {
			m.makeParents(l, t.part.Persistent)
		}
		m.sendCreate(t)
		sent = true
	}
	if outside != nil {
		l.unborn, n = append(outside, l.unborn...), m.awaitChildren(l)
	}
	return sent, n
}

// sendBarrier commits a transaction. Until then this server may not have
// applied a write that was sent through another. A check that fails commits
// like one that passes.
func (m *Machine) sendBarrier(l *line) {
	l.sweep = awaitsBarrier
	m.send(normalLane, multi(check(l.path)), func(r *wire.Reply) {
		l.sweep = needsListing
		if r.Code.Unanswered() {
			l.sweep = needsBarrier
		}
		m.stirLine(l)
	})
}

func (m *Machine) sendListing(l *line, watched bool) {
	if l.listing {
		return
	}
	l.listing = true
	m.send(normalLane, wire.Request{Op: wire.OpChildren, Path: l.path, Watch: watched}, func(r *wire.Reply) {
		l.listing = false
		m.stirLine(l)
		if r.Code.Unanswered() {
			return
		}
		l.doubt.open = false
		if r.Code != wire.OK && r.Code != wire.NoNode {
			m.refuseLine(l, m.refusal("list", l.path, r.Code))
			return
		}
		m.takeListing(l, r.Children)
		l.absent = r.Code == wire.NoNode
		if watched && !l.absent {
			m.watches.Set(watch.Children(l.path), watch.Value{})
		}
		if l.sweep == needsListing || l.sweep == sweepRefused {
			l.sweep = swept
		}
	})
}

// takeListing replaces the entries. Replies come in order, so the listing was
// made after the create of every standing ticket, and counts for them all.
func (m *Machine) takeListing(l *line, children []string) {
	var lost []*ticket
	own := l.tickets()
	nodes := seqnode.Line(children)
	entries := make([]entry, 0, len(nodes)+1)
	missed := func(t *ticket) {
		lost = append(lost, t)
		entries = append(entries, entry{Node: t.name, own: t})
	}
	for _, node := range nodes {
		for ; len(own) > 0 && seqnode.Compare(own[0].name, node) < 0; own = own[1:] {
			missed(own[0])
		}
		switch {
		case len(own) > 0 && own[0].name.Name == node.Name:
			own[0].listedIn = l.epoch
			entries = append(entries, entry{Node: own[0].name, own: own[0]})
			own = own[1:]
		case m.names.Made(node.Name):
			m.sweepNode(l.path + "/" + node.Name)
		default:
			entries = append(entries, entry{Node: node})
		}
	}
	for _, t := range own {
		missed(t)
	}
	l.entries, l.listed, l.exact = entries, true, true
	for _, t := range lost {
		m.loseTicket(t, ErrEvicted)
	}
	if m.health.ailing {
		for _, t := range l.tickets() {
			m.stirClaims(t) // someone may have come to wait for it
		}
	}
	m.warnOfNeighbours(l, children)
}

// refuseLine ends all that waits on a path which cannot be listed.
func (m *Machine) refuseLine(l *line, err error) {
	for _, t := range append(l.tickets(), l.unborn...) {
		if t.holders == 0 && (!m.atFront(t) || m.health.ailing) {
			m.refuseTicket(t, err)
		}
	}
	m.refuseObservers(l, err)
	if l.sweep == needsListing {
		l.sweep = sweepRefused
		m.emit(Warning{Text: "cannot look for a node whose create went unanswered, which may block others; will retry", Path: m.shown(l.path), Err: err})
	}
}
