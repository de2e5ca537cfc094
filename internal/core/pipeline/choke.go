package pipeline

import (
	"maps"
	"time"

	"github.com/tenure-go/tenure/internal/core/timers"
	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// LargeFrame is the size from which one request or reply can be blamed for a
// broken link. No beat can pass it, so on a narrow link it ends every hold, and
// would do so again at each retry.
const LargeFrame = 16 << 10

// chokeKey recognises a request when it is sent again.
type chokeKey struct {
	op   wire.Op
	path string
}

func keyOf(req *wire.Request) chokeKey {
	if req.Op == wire.OpMulti {
		req = &req.Ops[len(req.Ops)-1]
	}
	if req.Flags&wire.FlagEphemeral != 0 {
		parent, _ := zkpath.Split(req.Path) // each attempt has a new name
		return chokeKey{req.Op, parent}
	}
	return chokeKey{req.Op, req.Path}
}

// Receiving records that the reply to the oldest request has begun to arrive, and its size.
func (p *Pipeline) Receiving(size int) {
	if p.sent.Len() > 0 {
		p.sent.First().receiving = size
	}
}

// ChokedTwice is told that the link has broken. It reports whether the oldest request in flight is
// to blame for that, and was to blame for a recent break too. timeout is the session's.
func (p *Pipeline) ChokedTwice(now timers.Time, timeout time.Duration) bool {
	if p.sent.Len() == 0 {
		return false
	}
	leastWait, memory := timeout/8, 4*timeout
	r := p.sent.First()
	if max(r.Size(0), r.receiving) < LargeFrame || now-r.sentAt < leastWait {
		return false
	}
	if p.chokes == nil {
		p.chokes = make(map[chokeKey]timers.Time)
	}
	maps.DeleteFunc(p.chokes, func(_ chokeKey, at timers.Time) bool { return now-at > memory })
	key := keyOf(&r.Request)
	_, before := p.chokes[key]
	p.chokes[key] = now
	return before
}
