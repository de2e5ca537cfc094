package sim

import (
	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/wire"
)

// Nodes with much data, and the size of the smaller.
const (
	mediumPath, largePath = "/medium", "/large"
	mediumSize            = 20_000
)

var filler = make([]byte, 900_000)

// sendBacklog makes many calls at once, none of them large.
func (cl *client) sendBacklog() {
	req := pick(cl.w, wire.Request{Op: wire.OpGetData, Path: mediumPath},
		wire.Request{Op: wire.OpSetData, Path: mediumPath, Data: filler[:mediumSize], Version: wire.AnyVersion})
	for i := 0; i < 64 && !cl.closed; i++ {
		cl.calls++
		cl.post(core.Call{Call: core.CallID(cl.nextID()), Request: req, Bulky: req.Op == wire.OpGetData})
	}
}

// readLarge reads the large node, and tries again for as long as it gets no answer.
func (cl *client) readLarge(breaks int) {
	id := core.CallID(cl.nextID())
	cl.calls++
	cl.reading[id] = breaks
	cl.post(core.Call{Call: id, Request: wire.Request{Op: wire.OpGetData, Path: largePath}, Bulky: true})
}

func (cl *client) readAnswered(a core.Answer) {
	breaks, reading := cl.reading[a.Call]
	delete(cl.reading, a.Call)
	if a.Reply.Code == wire.ConnectionLoss {
		breaks++
	}
	switch w := cl.w; {
	case !reading:
	case a.Reply.Code == wire.Choked:
		w.count("calls that choked a link twice")
	case breaks > 2: // the first break may have been due anyway
		w.failf("Steady: a read of %s keeps breaking the link", cl.name)
	case a.Reply.Code.Unanswered():
		w.after(w.timeout/20, func() { cl.readLarge(breaks) })
	}
}
