package core

import (
	"github.com/tenure-go/tenure/internal/core/pipeline"
	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// A stray is a node of this session that no claim stands on. Nobody else will delete
// it, and it blocks the line for as long as the session lives. A sweep finds strays.

// sweepState tracks the sweep of one path after a write there went unanswered. First
// comes a barrier, and then a listing, which shows any node that the write made.
type sweepState uint8

const (
	sweepDone sweepState = iota
	sweepNeedsBarrier
	sweepAwaitsBarrier
	sweepNeedsListing
	sweepRefused // the listing was refused, and the next audit tries again
)

// advanceSweep also reports whether the queue may go on, which it must not do until
// the barrier has decided the fate of the unanswered write.
func (q *queue) advanceSweep() (want needs, ready bool) {
	switch q.sweep {
	case sweepNeedsBarrier:
		q.m.sendBarrier(q)
	case sweepNeedsListing:
		want = needsListing
	case sweepRefused:
		want = needsAudit
	default:
	}
	return want, q.sweep != sweepAwaitsBarrier
}

// sendBarrier commits a transaction. Until this server has done that, it may not have
// applied a write that we sent through another. A check that fails is committed just
// like one that passes.
func (m *Machine) sendBarrier(q *queue) {
	q.sweep = sweepAwaitsBarrier
	m.send(pipeline.Claims, multi(check(q.view.path)), func(r *wire.Reply) {
		if q.sweep = sweepNeedsListing; r.Code.Unanswered() {
			q.sweep = sweepNeedsBarrier
		}
		q.view.markDirty()
	})
}

// sweepSession looks for strays on every path. After a restore from a backup, a session
// can resume with nodes that it deleted long ago, on paths that it has forgotten.
func (m *Machine) sweepSession() {
	if !m.madeNodes || m.cannotSweep {
		return
	}
	m.send(pipeline.Claims, wire.Request{Op: wire.OpEphemerals, Path: "/"}, func(r *wire.Reply) {
		if r.Code == wire.Unimplemented || r.Code == wire.Choked {
			// Either costs the link, since ZooKeeper 3.5 hangs up on a request that it lacks.
			m.cannotSweep = true
			m.emit(Warning{Text: "cannot list the session's nodes, so one that a restore brings back would stay", Path: "/", Err: Refusal("list", "/", r.Code)})
		}
		if !r.Code.Unanswered() && m.link.up {
			m.planSweep()
		}
		for _, path := range r.Children {
			if _, name := zkpath.Split(path); !m.names.Made(name) {
				m.deleteStrayMember(path)
			} else if q, i := m.find(path); q == nil || q.line[i].own == nil {
				m.deleteStray(path)
			}
		}
	})
}

// deleteStray need not be waited for. Nothing will ever be granted on a stray, so it
// blocks none of our own nodes.
func (m *Machine) deleteStray(path string) {
	if m.deleting[path] == nil {
		(&ownNode{m: m, path: path}).delete()
	}
}
