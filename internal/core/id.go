package core

import (
	"slices"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

// A node's data is both its contender's ID and the place where others ask it to
// let go. We write there only over a version that we have read or written, so no
// request to let go is overwritten unseen.

func (t *ticket) setData(id string) wire.Request {
	return wire.Request{Op: wire.OpSetData, Path: t.node, Data: append([]byte{}, id...), Version: t.version}
}

// readOwnData handles what a read of t's node returned.
func (m *Machine) readOwnData(t *ticket, data string, version int32) {
	t.version = version
	if data != seqnode.RevokeData {
		t.id = data
		return
	}
	t.revoked = true
	m.stirClaims(t)
	// The ID goes back, since others may use it as our address. Whatever comes of
	// the write, the node's watch has it read again if it changes.
	if t.kind != seqnode.Latch {
		m.send(normalLane, t.setData(t.id), func(*wire.Reply) {})
	}
}

func (in Proclaim) apply(m *Machine) {
	c := m.guardOf(in.Call, in.Claim, in.Term)
	if c == nil {
		return
	}
	tickets := slices.DeleteFunc(slices.Clone(c.term.tickets), func(t *ticket) bool { return in.Only != "" && t.node != in.Only })
	steps := make([]wire.Request, len(tickets))
	for i, t := range tickets {
		steps[i] = t.setData(in.ID)
	}
	m.callGuarded(c, in.Call, steps, func(r *wire.Reply) {
		switch r.Code {
		case wire.OK:
			for i, t := range tickets {
				t.id, t.version = in.ID, steps[i].Version+1
			}
		case wire.BadVersion:
			for _, t := range tickets {
				m.readAgain(t.node)
			}
			r.Code = wire.NotSent // so the caller asks again
		default:
		}
	})
}
