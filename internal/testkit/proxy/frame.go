package proxy

import (
	"slices"
	"sync"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/serverwire"
	"github.com/tenure-go/tenure/internal/wire"
)

// Frame describes one message. A reply carries its request's Op, Path and Steps.
type Frame struct {
	Dir       Direction
	Arrived   time.Time // when it reached the proxy, before any delay
	Handshake bool      // a connection's first frame each way; what follows is unset

	Xid    int32          // wire.XidWatchEvent for a watch event, whose Op is zero
	Op     wire.Op        // the request's opcode
	Path   string         // for a multi, that of its first step
	Steps  []wire.Request // of a multi
	Code   wire.Code      // from a reply's header
	Zxid   int64          // likewise
	Change wire.Change    // of a watch event
}

// IsRequest reports whether f is a request other than a ping.
func (f Frame) IsRequest() bool { return f.Dir == ToServer && f.Op != 0 && f.Op != wire.OpPing }

// IsReply reports whether f answers a request other than a ping.
func (f Frame) IsReply() bool { return f.Dir == ToClient && f.Op != 0 && f.Op != wire.OpPing }

// IsWatchEvent reports whether f is a watch event.
func (f Frame) IsWatchEvent() bool { return f.Dir == ToClient && f.Xid == wire.XidWatchEvent }

// describe reads what it can of a frame's body. The client and the server check it.
func (ln *lane) describe(body []byte, arrived time.Time) Frame {
	f := Frame{Dir: ln.dir, Arrived: arrived, Handshake: !ln.pastHandshake}
	ln.pastHandshake = true
	d := wire.NewDecoder(body)
	switch {
	case f.Handshake:
	case f.Dir == ToServer:
		f.Xid, f.Op = d.Int32(), wire.Op(d.Int32())
		req, _ := serverwire.ReadRequest(d, f.Op)
		f.Path, f.Steps = req.Path, req.Ops
		if len(f.Steps) > 0 {
			f.Path = f.Steps[0].Path
		}
		ln.requests.add(f)
	default:
		h := d.Header()
		f.Xid, f.Code, f.Zxid = h.Xid, h.Code, h.Zxid
		if !f.IsWatchEvent() {
			req := ln.requests.take(f.Xid)
			f.Op, f.Path, f.Steps = req.Op, req.Path, req.Steps
		} else if event, err := wire.ParseWatchEvent(body[len(body)-d.Len():]); err == nil {
			f.Change, f.Path = event.Change, event.Path
		}
	}
	return f
}

// requestLog holds a link's unanswered requests, oldest first. It is not a map,
// because xids repeat: all pings share one.
type requestLog struct {
	mu      sync.Mutex
	pending []Frame
}

func (r *requestLog) add(f Frame) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending = append(r.pending, f)
}

// take removes the request that a reply answers, and returns it.
func (r *requestLog) take(xid int32) Frame {
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.pending, func(f Frame) bool { return f.Xid == xid })
	if i < 0 {
		return Frame{}
	}
	// Replies come nearly in order, so close the gap from the front.
	f := r.pending[i]
	copy(r.pending[1:], r.pending[:i])
	r.pending = r.pending[1:]
	return f
}
