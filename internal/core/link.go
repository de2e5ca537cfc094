package core

import (
	"errors"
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
	errTimedOut = errors.New("no server answered for a whole session timeout")
)

// link is the connection that is up, or the one being dialled.
type link struct {
	id        LinkID
	up        bool
	session   int64         // zero until the first handshake, and after a loss
	timeout   time.Duration // T; zero until the first handshake
	downSince Time
}

func (l *link) is(id LinkID) bool { return l.up && l.id == id }

func (in LinkUp) apply(m *Machine) {
	if in.Link != m.link.id || m.closed {
		return
	}
	if m.link.session == 0 {
		m.names = seqnode.NewNamer(m.cfg.Rand.Uint64(), m.cfg.Rand.Uint64())
	}
	m.emit(Connected{First: m.link.timeout == 0, Session: in.Session, Timeout: in.Timeout, Server: in.Server})
	m.link = link{id: in.Link, up: true, session: in.Session, timeout: in.Timeout}
	m.shookHands(in.Sent)

	// Watches are not replayed, since a replay may lose or reorder them. Every
	// node is read again instead.
	for _, t := range inOrder(m.leaving) {
		m.sendDelete(t)
	}
	for _, l := range inOrder(m.lines) {
		m.stirLine(l)
		for _, t := range l.tickets() {
			m.watchNode(t.node)
		}
	}
	for _, c := range inOrder(m.claims) {
		m.stirClaim(c)
	}
}

func (in LinkDown) apply(m *Machine) {
	if m.link.is(in.Link) {
		m.suspend(in.Err)
	}
}

func (in Expired) apply(m *Machine) {
	if in.Link == m.link.id && !m.closed {
		m.loseSession(errExpired)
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
// one never does.
func (m *Machine) lostAt() Time {
	if m.link.up || m.link.session == 0 {
		return Never
	}
	return m.link.downSince + m.link.timeout
}

func (m *Machine) checkDeadlines() {
	if m.now >= m.lapseAt() {
		m.lapse()
	}
	if m.now >= m.stallAt() {
		m.suspend(errStalled)
	}
	if m.now >= m.lostAt() {
		m.loseSession(errTimedOut)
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
	m.dropLink()
	m.link.downSince = m.now
	m.emit(Dial{Link: m.link.id})
}

// dropLink forgets all that held only while the link was unbroken.
func (m *Machine) dropLink() {
	m.link.up = false
	m.link.id++
	m.lease.running = false
	m.failRequests()
	m.watches.Reset()
	for _, l := range inOrder(m.lines) {
		l.outdate()
		l.listed, l.absent = false, false
	}
}

func (m *Machine) loseSession(why error) {
	m.stats.Expiries++
	m.emit(Lost{Err: why})
	m.forgetSession(ErrLost)
	m.link.id++
	m.emit(Dial{Link: m.link.id, Fresh: true})
}

// forgetSession drops every node. If the ZooKeeper session still lives, its
// nodes are now a stranger's, and we wait for it to expire like anyone else.
func (m *Machine) forgetSession(cause error) {
	m.link.session = 0
	for _, l := range inOrder(m.lines) {
		for _, t := range l.tickets() {
			m.loseTicket(t, cause)
		}
		l.entries, l.sweep = nil, swept
		m.stirLine(l)
	}
	for _, t := range inOrder(m.leaving) {
		m.bury(t, false)
	}
	m.setLease(0)
}
