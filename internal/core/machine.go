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
	// Chroot starts every path. Its own nodes are made persistent, because other
	// clients cannot make their chroot if it has been reaped.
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
	beats    beats
	health   health
	watches  watch.Table
	names    seqnode.Namer
	dirs     dirs

	unseatings   unseatings
	late         lateWrites
	unwatching   timer // see unwatch.go
	auditsBooked Time  // until when the audits of observers are scheduled; see audit.go

	claims      map[ClaimID]*claim
	memberships map[MemberID]*membership // until MemberDone
	views       map[string]*view         // by path
	deleting    map[string]*ownNode      // by path: the nodes that we have yet to see deleted
	warned      map[warningKey]bool
	examined    map[string]bool // the nodes that examine has asked about

	nodeBytes   int    // what our nodes add to the log record that ends the ZooKeeper session
	serial      uint64 // the last number given to a node, a term or a listing
	madeNodes   bool   // this ZooKeeper session has sent a create of an ephemeral node
	cannotSweep bool   // asking for this ZooKeeper session's nodes would only break the link

	dirtyClaims      fifo[*claim]
	dirtyViews       fifo[*view]
	draining, closed bool // set by Shutdown and by Close
}

// New returns a Machine that waits for its first link, which has the number 1.
func New(cfg Config) *Machine {
	return &Machine{
		cfg:         cfg,
		link:        link{id: 1},
		claims:      make(map[ClaimID]*claim),
		memberships: make(map[MemberID]*membership),
		views:       make(map[string]*view),
		deleting:    make(map[string]*ownNode),
		warned:      make(map[warningKey]bool),
		examined:    make(map[string]bool),
		requests:    requests{chokes: make(map[chokeKey]Time)},
	}
}

// Step takes the messages that have arrived by now, and returns what the caller
// must do, in order. The slice is valid until the next Step.
func (m *Machine) Step(now Time, inputs ...Input) []Effect {
	clear(m.effects)
	m.now, m.effects = now, m.effects[:0]
	// Deadlines come first, so that after a pause no message can revive a lapsed lease.
	m.checkDeadlines()
	for _, in := range inputs {
		in.apply(m)
	}
	m.timers.fire(now)
	m.advance()
	m.sendBeat()
	m.dispatch()
	return m.effects
}

// Wake returns when Step must next be called if no message comes first.
func (m *Machine) Wake() Time {
	return min(m.timers.next(), m.lapseAt(), m.beatAt(), m.stallAt(), m.lostAt())
}

// Stats returns the present counts.
func (m *Machine) Stats() Stats { return m.stats }

// advance takes claims before views, so that all the nodes that claims add in one
// Step share a listing.
func (m *Machine) advance() {
	for {
		if c, ok := m.dirtyClaims.pop(); ok {
			c.dirty = false
			m.advanceClaim(c)
		} else if v, ok := m.dirtyViews.pop(); ok {
			v.dirty = false
			m.advanceView(v)
		} else {
			return
		}
	}
}

func (m *Machine) markClaimsDirty(claims ...*claim) {
	for _, c := range claims {
		if !c.dirty {
			c.dirty = true
			m.dirtyClaims.push(c)
		}
	}
}

func (m *Machine) markViewDirty(v *view) {
	if !v.dirty {
		v.dirty = true
		m.dirtyViews.push(v)
	}
}

func (m *Machine) markAllDirty() {
	for _, v := range inOrder(m.views) {
		m.markViewDirty(v)
	}
	m.markClaimsDirty(inOrder(m.claims)...)
}

func (m *Machine) emit(e Effect) { m.effects = append(m.effects, e) }

func (m *Machine) nextSerial() uint64 {
	m.serial++
	return m.serial
}

func (Shutdown) apply(m *Machine) {
	m.draining = true
	for _, c := range inOrder(m.claims) {
		if c.term != nil && !c.scopeEnded {
			// This grace was to let the next term start. Now it would delete the node.
			m.timers.stop(&c.term.grace)
		}
		m.closeClaim(c, ErrClosed)
	}
}

func (Close) apply(m *Machine) {
	Shutdown{}.apply(m)
	m.closed = true
	for _, mb := range inOrder(m.memberships) {
		m.endMembership(mb, ErrClosed)
	}
	m.dropLink()
	m.forgetSession(ErrClosed)
}

// refusal turns a server's answer into an error that names what was refused.
func (m *Machine) refusal(verb, path string, code wire.Code) error {
	return Refusal(verb, m.userPath(path), code)
}

func (m *Machine) userPath(path string) string { return UserPath(m.cfg.Chroot, path) }

// UserPath takes the chroot off a path. One at or above the chroot stays whole.
func UserPath(chroot, path string) string {
	if len(path) <= len(chroot) {
		return path
	}
	return path[len(chroot):]
}

// inOrder returns a map's values, sorted by key.
func inOrder[K cmp.Ordered, V *claim | *view | *ownNode | *membership](byKey map[K]V) []V {
	values := make([]V, 0, len(byKey))
	for _, k := range slices.Sorted(maps.Keys(byKey)) {
		values = append(values, byKey[k])
	}
	return values
}
