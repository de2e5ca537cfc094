package core

import (
	"errors"
	"slices"
	"time"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// Why a session was suspended or lost, for the log.
var (
	errLapsed   = errors.New("no quorum renewed the lease in time")
	errStalled  = errors.New("the server left a request unanswered for half the session timeout")
	errExpired  = errors.New("the server says that the session has expired")
	errTimedOut = errors.New("no server confirmed the session's nodes for a whole session timeout")
)

// link is the connection that is up, or the one being dialled.
type link struct {
	id         LinkID
	up         bool
	session    int64         // zero until the first handshake, and after a loss
	timeout    time.Duration // T; zero until the first handshake
	aclSize    int
	downSince  Time
	doubtSince Time // since when some node of ours may have been in others' way; at most downSince
}

func (l *link) is(id LinkID) bool { return l.up && l.id == id }

func (in LinkUp) apply(m *Machine) {
	if in.Link != m.link.id || m.closed {
		return
	}
	last, timeout := m.link, in.Timeout
	if last.session == 0 {
		m.names, m.cannotSweep = seqnode.NewNamer(m.cfg.Rand.Uint64(), m.cfg.Rand.Uint64()), false
	} else {
		// A server keeps a new timeout only in memory. After a restart or a change of
		// leader it goes back to the first, so only the smallest can be relied on.
		timeout = min(timeout, last.timeout)
	}
	first := last.timeout == 0
	m.emit(Connected{First: first, Session: in.Session, Timeout: timeout, Server: in.Server})
	m.link = link{id: in.Link, up: true, session: in.Session, timeout: timeout, aclSize: in.ACLSize}
	m.shookHands(in.Sent)
	if !first {
		m.addStrain(last.downSince, min(m.now-last.downSince, timeout/2))
	}

	// Watches are not replayed, since a replay may lose or reorder them. Every
	// node is read again instead.
	for _, t := range inOrder(m.leaving) {
		m.sendDelete(t)
	}
	for _, l := range inOrder(m.lines) {
		for _, t := range l.tickets() {
			m.watchNode(t.node)
		}
	}
	m.sweepSession()
	m.stirAll()
}

func (in LinkDown) apply(m *Machine) {
	if m.link.is(in.Link) {
		m.suspend(in.Err)
	}
}

func (in Expired) apply(m *Machine) {
	if in.Link == m.link.id && !m.closed {
		m.loseSession(errExpired, false)
	}
}

func (in Notice) apply(m *Machine) {
	if !m.link.is(in.Link) {
		return
	}
	m.watches.Fire(in.Notice)
	if l := m.lines[in.Path]; l != nil {
		l.absent = false
		m.stirLine(l)
	}
	switch in.Change {
	case wire.Deleted:
		m.nodeGone(in.Path)
	case wire.DataChanged:
		// New data is no release, but it used up the watch.
		if l, i := m.find(in.Path); l != nil {
			if l.entries[i].own != nil {
				m.watchNode(in.Path)
			}
			m.stirLine(l)
		}
	default:
	}
}

// find returns the line that knows of a node, and the node's place in it.
func (m *Machine) find(path string) (*line, int) {
	parent, name := zkpath.Split(path)
	if l := m.lines[parent]; l != nil {
		if node, ok := seqnode.Parse(name); ok {
			if i, ok := l.search(node); ok {
				return l, i
			}
		}
	}
	return nil, 0
}

// stallAt is when the link counts as dead although it is open. A server that
// is cut from its quorum answers pings for long after, and nothing else.
func (m *Machine) stallAt() Time {
	if m.requests.sent.len() == 0 {
		return Never
	}
	return m.requests.sent.first().sentAt + m.link.timeout/2
}

// lostAt is when a suspension becomes a loss. No server need say so: a wiped
// one never does. A link that comes back too briefly to learn where we stand does
// not put it off, though each handshake would keep our nodes alive.
func (m *Machine) lostAt() Time {
	if m.link.up || m.link.session == 0 {
		return Never
	}
	return m.link.doubtSince + m.link.timeout
}

func (m *Machine) checkDeadlines() {
	if m.now >= m.lapseAt() {
		m.lapse()
	}
	if m.now >= m.stallAt() {
		m.suspend(errStalled)
	}
	if m.now >= m.lostAt() {
		m.giveUpSession()
	}
}

// suspend gives up the link and moves to the next server.
func (m *Machine) suspend(why error) {
	m.stats.Suspensions++
	m.emit(Suspended{Err: why})
	for _, c := range inOrder(m.claims) {
		if !c.spec.Tolerate {
			m.suspendTerm(c)
		}
		m.stirClaim(c)
	}
	troubleSince := m.now
	if m.requests.sent.len() > 0 {
		troubleSince = m.requests.sent.first().sentAt
	}
	m.dropLink()
	m.addStrain(troubleSince, m.link.timeout/4)
	m.link.downSince, m.link.doubtSince = m.now, m.oldestDoubt()
	if m.now >= m.lostAt() {
		m.giveUpSession()
	} else {
		m.emit(Dial{Link: m.link.id})
	}
}

// doubt records since when a node may have been in others' way without our knowing.
type doubt struct {
	since Time
	open  bool // from a suspension until the server next answers about the node
}

func (d *doubt) raise(now Time) Time {
	if !d.open {
		*d = doubt{since: now, open: true}
	}
	return d.since
}

// oldestDoubt is called when the link has broken. It puts in doubt every node that
// no live term rests on, and returns when the oldest doubt began.
func (m *Machine) oldestDoubt() Time {
	oldest := m.now
	for _, t := range m.leaving {
		oldest = min(oldest, t.doubt.raise(m.now))
	}
	for _, l := range m.lines {
		if l.sweep != swept || slices.ContainsFunc(l.tickets(), func(t *ticket) bool { return t.holders == 0 && !t.refused }) {
			oldest = min(oldest, l.doubt.raise(m.now))
		} else {
			l.doubt.open = false
		}
	}
	return oldest
}

// dropLink forgets all that held only while the link was unbroken.
func (m *Machine) dropLink() {
	m.link.up = false
	m.link.id++
	m.failRequests(wire.ConnectionLoss, wire.NotSent)
	m.lease.running, m.lease.toCheck = false, nil
	m.watches.Reset()
	for _, l := range inOrder(m.lines) {
		l.outdate()
		l.listed, l.absent = false, false
	}
}

// giveUpSession also has the session closed, since our attempts to resume it may
// have kept it alive. If work is still stopping, that work gets the time until the
// server expires the session.
func (m *Machine) giveUpSession() {
	working := slices.ContainsFunc(inOrder(m.claims), func(c *claim) bool { return c.term != nil && !c.term.over() })
	m.health.benched = m.health.ailing
	m.loseSession(errTimedOut, !working)
}

func (m *Machine) loseSession(why error, closeOld bool) {
	m.stats.Expiries++
	m.emit(Lost{Err: why})
	m.forgetSession(ErrLost)
	m.link.id++
	m.emit(Dial{Link: m.link.id, Fresh: true, CloseOld: closeOld})
}

// forgetSession drops every node. If the ZooKeeper session still lives, its
// nodes are now a stranger's, and we wait for it to expire like anyone else.
func (m *Machine) forgetSession(cause error) {
	m.link.session = 0
	for _, l := range inOrder(m.lines) {
		for _, t := range l.tickets() {
			m.loseTicket(t, cause)
		}
		l.entries, l.sweep, l.doubt = nil, swept, doubt{}
		m.stirLine(l)
	}
	for _, t := range inOrder(m.leaving) {
		m.bury(t, false)
	}
	m.setLease(0)
}
