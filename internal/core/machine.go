// Package core is a session's logic: a state machine that takes messages and
// the time, and gives back effects. It has no goroutine, clock or socket, and
// its result never depends on a map's order, so a seeded simulation can drive it.
//
// It has three layers. A claim (claim.go) is one caller's wish to hold some
// paths, and a term (term.go) is one grant of that wish. A claim stands in line
// with tickets (ticket.go), one for each ephemeral node. A line (line.go,
// turn.go) is all that the session knows of one path, and decides whose turn
// it is. Under them lie the link to the server (link.go, requests.go) and the
// lease (lease.go).
//
// A message only changes state and marks claims and lines as stirred. Step then
// advances those, and each works out from its state what to do next. So there
// is no recovery code to speak of: after a fault, everything is stirred.
package core

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/watch"
	"github.com/tenure-go/tenure/internal/wire"
)

// Time is a reading of a monotonic clock that starts with the session.
type Time = time.Duration

// Never is later than every Time.
const Never Time = math.MaxInt64

// Config is what a Machine is made from.
type Config struct {
	// Chroot starts every path. Its own nodes are made persistent, since other
	// clients cannot make their chroot.
	Chroot string
	// Rand makes node names unique.
	Rand rand.Source
}

// Stats counts what a Machine has done and is doing.
type Stats struct {
	Suspensions, Expiries, Grants int64
	Holds, Waiters                int
	WaitTime                      time.Duration
}

// Machine is the state of one session. It is not safe for concurrent use.
type Machine struct {
	cfg     Config
	now     Time
	effects []Effect
	timers  timers
	stats   Stats

	link     link
	requests requests
	lease    lease
	health   health
	watches  watch.Table
	names    seqnode.Namer

	claims      map[ClaimID]*claim
	lines       map[string]*line
	leaving     map[string]*ticket // by node: tickets whose delete is owed
	warned      map[warningKey]bool
	cannotSweep bool // listing this ZooKeeper session's nodes would only break the link
	nodeBytes   int
	serial      uint64 // numbers tickets and terms

	stirredClaims, unleased fifo[*claim]
	stirredLines            fifo[*line]
	draining, closed        bool
}

// New returns a Machine that waits for its first link, number 1.
func New(cfg Config) *Machine {
	return &Machine{
		cfg:      cfg,
		link:     link{id: 1},
		claims:   make(map[ClaimID]*claim),
		lines:    make(map[string]*line),
		leaving:  make(map[string]*ticket),
		warned:   make(map[warningKey]bool),
		requests: requests{chokes: make(map[chokeKey]Time)},
	}
}

// Step takes the messages that arrived by now, and returns what the caller must
// do, in order. The slice is valid until the next Step.
func (m *Machine) Step(now Time, inputs ...Input) []Effect {
	clear(m.effects)
	m.now, m.effects = now, m.effects[:0]
	// Deadlines come first: after a pause, no message may revive a lapsed lease.
	m.checkDeadlines()
	for _, in := range inputs {
		in.apply(m)
	}
	m.timers.fire(now)
	m.advance()
	m.beat()
	m.dispatch()
	return m.effects
}

// Wake returns when Step must next be called if no message comes first.
func (m *Machine) Wake() Time {
	return min(m.timers.next(), m.lapseAt(), m.beatAt(), m.stallAt(), m.lostAt())
}

// Stats returns the present counts.
func (m *Machine) Stats() Stats { return m.stats }

// Idle reports whether the Machine keeps nothing for any claim or path.
func (m *Machine) Idle() bool {
	timers := len(m.timers.heap)
	if m.health.recovery.running() {
		timers--
	}
	return len(m.claims)+len(m.lines)+len(m.leaving)+timers+len(m.lease.keepers)+m.lease.terms+m.nodeBytes == 0
}

func (m *Machine) advance() {
	for {
		if c, ok := m.stirredClaims.pop(); ok {
			c.stirred = false
			m.advanceClaim(c)
		} else if l, ok := m.stirredLines.pop(); ok {
			l.stirred = false
			m.advanceLine(l)
		} else {
			return
		}
	}
}

func (m *Machine) stirClaim(c *claim) {
	if !c.stirred {
		c.stirred = true
		m.stirredClaims.push(c)
	}
}

func (m *Machine) stirLine(l *line) {
	if !l.stirred {
		l.stirred = true
		m.stirredLines.push(l)
	}
}

func (m *Machine) stirAll() {
	for _, l := range inOrder(m.lines) {
		m.stirLine(l)
	}
	for _, c := range inOrder(m.claims) {
		m.stirClaim(c)
	}
}

func (m *Machine) emit(e Effect) { m.effects = append(m.effects, e) }

func (m *Machine) nextSerial() uint64 {
	m.serial++
	return m.serial
}

func (Shutdown) apply(m *Machine) {
	m.draining = true
	for _, c := range inOrder(m.claims) {
		if c.term != nil && !c.left {
			m.timers.stop(&c.term.grace) // it was for the next term, and would now take the node
		}
		m.closeClaim(c, ErrClosed)
	}
}

func (Close) apply(m *Machine) {
	Shutdown{}.apply(m)
	m.closed = true
	m.dropLink()
	m.forgetSession(ErrClosed)
}

// refusal turns a server's answer into an error that names what was refused.
func (m *Machine) refusal(verb, path string, code wire.Code) error {
	return Refusal(verb, m.shown(path), code)
}

// shown returns a path as the user knows it. One at or above the chroot has no
// such form, and is shown whole.
func (m *Machine) shown(path string) string {
	if len(path) <= len(m.cfg.Chroot) {
		return path
	}
	return path[len(m.cfg.Chroot):]
}

// inOrder returns a map's values by key.
func inOrder[K cmp.Ordered, V *claim | *line | *ticket](byKey map[K]V) []V {
	values := make([]V, 0, len(byKey))
	for _, k := range slices.Sorted(maps.Keys(byKey)) {
		values = append(values, byKey[k])
	}
	return values
}
