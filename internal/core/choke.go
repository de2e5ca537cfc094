package core

import (
	"maps"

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

func (in Receiving) apply(m *Machine) {
	if m.link.is(in.Link) && m.requests.sent.len() > 0 {
		m.requests.sent.first().receiving = in.Size
	}
}

// chokedTwice is told of the oldest request on a link that has broken. It reports
// whether that request is to blame, and was to blame for a recent break too.
func (m *Machine) chokedTwice(r *request) bool {
	chokes, timeout := m.requests.chokes, m.link.timeout
	if max(r.Size(0), r.receiving) < LargeFrame || m.now-r.sentAt < timeout/8 {
		return false
	}
	subject := &r.Request
	if r.Op == wire.OpMulti {
		subject = &r.Ops[len(r.Ops)-1]
	}
	key := chokeKey{subject.Op, subject.Path}
	if subject.Flags&wire.FlagEphemeral != 0 {
		key.path, _ = zkpath.Split(key.path) // each attempt has a new name
	}
	maps.DeleteFunc(chokes, func(_ chokeKey, at Time) bool { return m.now-at > 4*timeout })
	_, before := chokes[key]
	chokes[key] = m.now
	return before
}
