package core

import "github.com/tenure-go/tenure/internal/wire"

// sweepSession deletes every node of the session that no ticket stands on. After a
// restore from a backup, a session can resume with nodes that it deleted long ago,
// on paths that it has forgotten.
func (m *Machine) sweepSession() {
	if !m.names.Used() || m.cannotSweep {
		return
	}
	m.send(normalLane, wire.Request{Op: wire.OpEphemerals, Path: "/"}, func(r *wire.Reply) {
		if r.Code == wire.Unimplemented || r.Code == wire.Choked {
			// Either costs the link, as ZooKeeper 3.5 hangs up on an unknown request.
			m.cannotSweep = true
			m.emit(Warning{Text: "cannot list the session's nodes, so one that a restore brings back would stay", Path: "/", Err: Refusal("list", "/", r.Code)})
		}
		for _, node := range r.Children {
			if l, i := m.find(node); l == nil || l.entries[i].own == nil {
				m.sweepNode(node)
			}
		}
	})
}

// sweepNode deletes a node of this session that no ticket stands on. Nothing
// will ever be granted on it, so it blocks none of ours meanwhile.
func (m *Machine) sweepNode(node string) {
	if m.leaving[node] == nil {
		m.deleteNode(&ticket{node: node})
	}
}
