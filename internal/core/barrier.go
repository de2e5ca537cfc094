package core

import (
	"github.com/tenure-go/tenure/internal/core/pipeline"
	"github.com/tenure-go/tenure/internal/wire"
)

// A barrier decides the fate of a write that went unanswered. Until the next server has committed
// a transaction of ours, it may not have applied a write that we sent through another, and no
// read shows whether that write took effect. late.go deals with a write that comes later still.
type barrier struct {
	raised bool // no read is to be trusted yet
	sent   bool // its transaction is unanswered
}

func (b *barrier) raise() { b.raised = true }

// pass commits a transaction, unless one is on its way, and then calls done. The barrier stays
// raised if that goes unanswered too. A check that fails is committed just like one that passes.
func (b *barrier) pass(m *Machine, ln pipeline.Lane, path string, done func()) {
	if b.sent {
		return
	}
	b.sent = true
	m.send(ln, multi(check(path)), func(r *wire.Reply) {
		b.raised, b.sent = r.Code.Unanswered() || r.Code.MayHaveRun(), false
		done()
	})
}
