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
// One beat carries about 150 paths. Where there is no node that we may check, the audit reads.

// audit is the next audit of one view.
type audit struct {
	timer timers.Timer
	share time.Duration // how much of the session's schedule it has booked; zero for a claim's
}

// planAudit has v audited, unless that is planned already.
func (v *view) planAudit() {
	a, urgent := &v.audit, v.hasClaims()
	if a.timer.Running() && (a.share == 0 || !urgent) {
		return
	}
	at := v.m.after(v.m.link.timeout.auditPeriod())
	if a.timer.Running() {
		at = min(at, a.timer.At())
	}
	v.stopAudit()
	if !urgent {
		// The schedule may run one beat ahead, so that a few views are audited together.
		beat := v.m.link.timeout.beatPeriod()
		booked := max(v.m.auditsBooked, at)
		a.share = beat * time.Duration(v.auditSize()) / smallRequest
		v.m.auditsBooked = booked + a.share
		at = max(at, booked-beat)
	}
	v.m.timers.Set(&a.timer, at, v.runAudit)
}

func (v *view) stopAudit() {
	if v.audit.timer.Running() {
		v.m.auditsBooked -= v.audit.share
		v.m.timers.Stop(&v.audit.timer)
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

// runAudit looks for news that the server has dropped. Where it can, it has the next beat
// check a node, so that one request does for all the paths.
func (v *view) runAudit() {
	v.markDirty()
	if v.queue != nil {
		v.queue.audit()
	}
	value, _ := v.m.watches.Get(watch.Node(v.path))
	switch {
	case v.absent:
		v.m.watches.Forget(v.path) // a check of a missing node would fail the beat
	case v.group != nil:
		v.group.audit()
	case value.Exists():
		v.m.checkAtNextBeat(v.path)
	}
}
