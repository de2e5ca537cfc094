package core

import (
	"time"

	"github.com/tenure-go/tenure/internal/core/timers"
	"github.com/tenure-go/tenure/internal/watch"
)

// A server uses up a watch without telling the watcher if that may no longer read the node.
// So while a watch is all that stands between us and a grant, or between an observer and the
// truth, an audit checks every T/2 that nothing was missed.
//
// Each check is logged by the servers. So the audits that no claim depends on get only as much
// as one beat carries in each T/6, and in a session with thousands of them they take turns.

// audit is the next audit of one view.
type audit struct {
	timer timers.Timer
	share time.Duration // how much of the session's schedule it has booked; zero for a claim's
}

// planAudit has v audited, unless that is planned already.
func (m *Machine) planAudit(v *view) {
	a, urgent := &v.audit, v.queue.hasClaims()
	if a.timer.Running() && (a.share == 0 || !urgent) {
		return
	}
	at := m.after(m.link.timeout.auditPeriod())
	if a.timer.Running() {
		at = min(at, a.timer.At())
	}
	m.stopAudit(v)
	if !urgent {
		// The schedule may run one beat ahead, so that a few views are audited together.
		beat := m.link.timeout.beatPeriod()
		booked := max(m.auditsBooked, at)
		a.share = beat * time.Duration(v.auditSize()) / smallRequest
		at, m.auditsBooked = max(at, booked-beat), booked+a.share
	}
	m.timers.Set(&a.timer, at, func() { m.auditView(v) })
}

func (m *Machine) stopAudit(v *view) {
	if v.audit.timer.Running() {
		m.auditsBooked -= v.audit.share
		m.timers.Stop(&v.audit.timer)
	}
	v.audit.share = 0
}

// auditSize returns about how many bytes an audit of v sends.
func (v *view) auditSize() int {
	const aName = 64
	checks := 1
	if v.group != nil {
		checks += min(membersPerAudit, len(v.group.children))
	}
	size := checks * new(check(v.path)).Size(0)
	if len(v.observers[Leader]) > 0 {
		size += aName
	}
	return size
}

// auditView looks for news that the server has dropped. Where it can, it has the next beat
// check a node, so that one request does for all the paths.
func (m *Machine) auditView(v *view) {
	m.markViewDirty(v)
	m.auditQueue(&v.queue)
	switch value, _ := m.watches.Get(watch.Node(v.path)); {
	case v.absent:
		m.watches.Forget(v.path) // a check of a missing node would fail the beat
	case v.group != nil:
		m.auditGroup(v)
	case value.Exists():
		m.checkAtNextBeat(v.path)
	}
}
