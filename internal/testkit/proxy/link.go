package proxy

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"time"

	"github.com/tenure-go/tenure/internal/wire"
)

const (
	readSize = 32 << 10
	backlog  = 1024     // chunks that one lane buffers before the sender is slowed
	maxFrame = 64 << 20 // anything longer is not ZooKeeper
)

// link is one connection through the proxy: a lane each way.
type link struct {
	proxy          *Proxy
	client, server net.Conn
	addr           string          // the server's
	ctx            context.Context // ends when the link closes
	cancel         context.CancelFunc
	requests       requestLog
}

func startLink(p *Proxy, client, server net.Conn, addr string) *link {
	l := &link{proxy: p, client: client, server: server, addr: addr}
	l.ctx, l.cancel = context.WithCancel(context.Background())
	for _, ln := range []*lane{{dir: ToServer, from: client, to: server}, {dir: ToClient, from: server, to: client}} {
		ln.link, ln.opaque, ln.chunks = l, p.opaque, make(chan chunk, backlog)
		p.workers.Go(ln.receive)
		p.workers.Go(ln.deliver)
	}
	return l
}

func (l *link) close() { l.proxy.update(l.closeLocked) }

func (l *link) closeLocked() {
	l.cancel()
	_ = l.client.Close()
	_ = l.server.Close()
	delete(l.proxy.links, l)
}

// lane carries one direction of a link. One goroutine stamps bytes as they
// arrive and another delivers them, so that waiting for one chunk doesn't add
// to the delay of the next.
type lane struct {
	*link
	dir      Direction
	from, to net.Conn
	chunks   chan chunk

	senderGone bool // guarded by the proxy's lock

	// Only deliver uses these.
	alarm         alarm
	started       bool   // set once a chunk has got through
	pastHandshake bool   // set once the first frame has been read
	opaque        bool   // set if the stream is not made of frames, and so passes unread
	partial       []byte // the start of a frame whose end has not arrived
}

type chunk struct {
	data    []byte
	arrived time.Time
}

func (ln *lane) receive() {
	defer close(ln.chunks)
	buf := make([]byte, readSize)
	for {
		n, err := ln.from.Read(buf)
		if ln.dir == ToClient {
			ln.proxy.replied.Add(int64(n))
		}
		if n > 0 {
			select {
			case ln.chunks <- chunk{data: bytes.Clone(buf[:n]), arrived: time.Now()}:
			case <-ln.ctx.Done():
				return
			}
		}
		if err != nil {
			ln.proxy.update(func() { ln.senderGone = true })
			return
		}
	}
}

func (ln *lane) deliver() {
	defer ln.close()
	_, onSocket := ln.server.(*net.TCPConn)
	ln.alarm.precise = onSocket
	defer ln.alarm.close()
	for c := range ln.chunks {
		ln.awaitDelay(c)
		if !ln.waitOutBlackhole() {
			return
		}
		ln.started = true
		ln.forward(c)
	}
	ln.waitOutBlackhole() // a blackhole holds back the close too
}

// waitOutBlackhole waits out a blackhole, and reports whether the lane goes on.
func (ln *lane) waitOutBlackhole() bool {
	p := ln.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.blackholed&ln.dir != 0 && ln.ctx.Err() == nil {
		if ln.dir == ToServer && !ln.started && ln.senderGone {
			// On a real network this client would never have got through. If its
			// handshake came late, it would take the session from a newer connection.
			return false
		}
		p.changed.Wait()
	}
	return ln.ctx.Err() == nil
}

// forward passes on the frames that c completes. With no hook to consult, it
// writes them all at once.
func (ln *lane) forward(c chunk) {
	data := c.data
	if len(ln.partial) > 0 {
		data = append(ln.partial, data...)
	}
	hooks := *ln.proxy.hooks.Load()
	sent, seen := 0, 0
	for !ln.opaque {
		size := ln.frameSize(data[seen:])
		if size == 0 {
			break
		}
		raw := data[seen : seen+size]
		seen += size
		frame := ln.describe(raw[4:], c.arrived)
		if len(hooks) == 0 && !frame.Handshake {
			continue
		}
		if ln.runHooks(hooks, frame) && ln.waitOutBlackhole() {
			ln.pass(frame, raw)
		}
		if ln.ctx.Err() != nil {
			return
		}
		sent = seen
	}
	if ln.opaque {
		seen = len(data)
	}
	ln.writeThrottled(data[sent:seen])
	ln.partial = data[seen:]
}

// frameSize returns the length of the frame that data starts with, or zero if
// it has no whole one. It turns the lane opaque if the length makes no sense.
func (ln *lane) frameSize(data []byte) int {
	if len(data) < 4 {
		return 0
	}
	size := binary.BigEndian.Uint32(data)
	ln.opaque = size > maxFrame || !ln.pastHandshake && size > wire.MaxHandshake
	if ln.opaque || len(data)-4 < int(size) {
		return 0
	}
	return 4 + int(size)
}

func (ln *lane) pass(frame Frame, raw []byte) {
	if !frame.Handshake || ln.dir == ToServer {
		ln.writeThrottled(raw)
		return
	}
	// In one step, so that the proxy and its client always know of the same
	// session. A connection's first write doesn't block, and is not throttled.
	ln.proxy.update(func() {
		if welcome, err := wire.ParseWelcome(raw[4:]); err == nil && ln.ctx.Err() == nil {
			ln.proxy.session = Session{Welcome: welcome, Server: ln.addr}
		}
		ln.write(raw)
	})
}

// write ignores failure: the other lane finds that end closed too, and passes
// the close on when its own faults allow.
func (ln *lane) write(data []byte) {
	if len(data) > 0 {
		_, _ = ln.to.Write(data)
	}
}
