package core

import (
	"slices"

	"github.com/tenure-go/tenure/internal/core/timers"
	"github.com/tenure-go/tenure/internal/wire"
)

// lateWrites remembers the writes of this ZooKeeper session that were sent and never answered.
//
// A barrier on the next link usually decides their fate. But a server that is paused or cut
// off can keep such a write, and carry it out at any later time if a handshake has given the
// session back to it. The driver prevents that wherever it can tell the servers apart, which
// it cannot behind a load balancer. So the machine's own writes must do no harm even then.
//
// Most name a contender's node, whose name is never used again. Two kinds need more:
//
//   - A create can leave a stray node, so the session keeps looking for one.
//   - A write of a member's data names a version, and versions start again when a node is
//     remade. So the member's node steps over that version from then on.
type lateWrites struct {
	versions map[nodeVersion]bool // those that a write of data asked for
	creates  bool                 // one of the writes made an ephemeral node
	since    Time                 // when the last of those went unanswered
	sweep    timers.Timer
}

type nodeVersion struct {
	path    string
	version int32
}

// noteCreates is told of each request that went unanswered.
func (lw *lateWrites) noteCreates(req wire.Request, now Time) {
	isEphemeral := func(step wire.Request) bool { return step.Flags&wire.FlagEphemeral != 0 }
	if isEphemeral(req) || slices.ContainsFunc(req.Ops, isEphemeral) {
		lw.creates, lw.since = true, now
	}
}

// noteSet is told of each request for a member's node that went unanswered. In a transaction,
// the first step decides whether it succeeds.
func (lw *lateWrites) noteSet(req wire.Request) {
	if req.Op == wire.OpMulti {
		req = req.Ops[0]
	}
	if req.Op != wire.OpSetData {
		return
	}
	if lw.versions == nil {
		lw.versions = make(map[nodeVersion]bool)
	}
	lw.versions[nodeVersion{req.Path, req.Version}] = true
}

// threatens reports whether a late write would succeed on this version of a node.
func (lw *lateWrites) threatens(path string, version int32) bool {
	return lw.versions[nodeVersion{path, version}]
}

// stepOver returns write, which leaves its node at the given version. If a late write could
// succeed on that, it returns a transaction that takes the node on to a safe version.
func (lw *lateWrites) stepOver(write wire.Request, version int32) wire.Request {
	steps := []wire.Request{write}
	for ; lw.threatens(write.Path, version); version++ {
		steps[len(steps)-1].Data = []byte{} // nobody sees the versions in between
		steps = append(steps, wire.Request{Op: wire.OpSetData, Path: write.Path, Data: write.Data, Version: version})
	}
	if len(steps) == 1 {
		return write
	}
	return multi(steps...)
}

// planSweep has the session look for a late create every T/2 at first. It looks ever less
// often, but never stops, because it cannot know how long a server keeps a write.
func (m *Machine) planSweep() {
	if lw := &m.late; lw.creates {
		pause := max(m.link.timeout.auditPeriod(), (m.now-lw.since)/4)
		m.timers.Set(&lw.sweep, m.after(pause), m.sweepSession)
	}
}
