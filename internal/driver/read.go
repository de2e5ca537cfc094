package driver

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/core/pipeline"
	"github.com/tenure-go/tenure/internal/wire"
)

const (
	// maxFrame bounds a reply. It fits a listing of over 250,000 contenders.
	maxFrame = 16 << 20
	// reusedBuffer is the size up to which a buffer is kept for the next frame.
	reusedBuffer = 64 << 10

	headSize = 4 + wire.HeaderSize
)

// Read gives the zk.Conn one checked reply after another.
func (l *link) Read(p []byte) (int, error) {
	if len(l.unread) == 0 {
		l.unread = l.nextReply()
	}
	n := copy(p, l.unread)
	l.unread = l.unread[n:]
	return n, nil
}

// nextReply waits for the next reply. On a broken link it makes up an error for the
// oldest unanswered call.
func (l *link) nextReply() []byte {
	for !l.broken.Load() {
		c, frame, err := l.readFrame()
		if err != nil {
			l.fail(err)
		} else if c != nil {
			l.take(c.reply.Overtook)
			l.posting.Add(1)
			return frame
		}
	}
	c := l.take(0)
	c.reply.Code = wire.ConnectionLoss
	return errorFrame(c.xid)
}

// errorFrame returns a reply that makes the zk.Conn end a call without a result.
func errorFrame(xid int32) []byte {
	var e wire.Encoder
	e.Header(wire.Header{Xid: xid, Code: wire.Marshalling})
	return e.Frame()
}

// take removes the i-th oldest unanswered call, waiting for one if there is none.
func (l *link) take(i int) *call {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.written) == 0 {
		l.changed.Wait()
	}
	c := l.written[i]
	l.written = slices.Delete(l.written, i, i+1)
	return c
}

// awaitFrame returns the next frame's length prefix, once the last reply has been posted.
func (l *link) awaitFrame() ([]byte, error) {
	// Whatever follows a reply, even the link's end, must be posted after it. Waiting for the
	// socket first spares this goroutine a wake-up, since the reply is usually posted by then.
	defer l.posting.Wait()
	// Pings go out every T/3, so this much silence is a dead link.
	if err := l.Conn.SetReadDeadline(time.Now().Add(l.up.Timeout / 3 * 2)); err != nil {
		return nil, err
	}
	return l.in.Peek(4)
}

// readFrame reads one frame. For a reply it returns the call and the frame. A watch
// event or the answer to a ping it posts itself, and then returns no call.
func (l *link) readFrame() (*call, []byte, error) {
	prefix, err := l.awaitFrame()
	if err != nil || l.broken.Load() { // the last reply may have failed to decode
		return nil, nil, err
	}
	size := int64(int32(binary.BigEndian.Uint32(prefix))) + 4
	if size < headSize {
		return nil, nil, fmt.Errorf("%w of %d bytes", wire.ErrMalformed, size-4)
	}
	head, err := l.in.Peek(headSize)
	if err != nil {
		return nil, nil, err
	}
	h := wire.NewDecoder(head[4:]).Header()
	if h.Xid == xidClose {
		l.endedSession = true
		return nil, nil, net.ErrClosed
	}
	if h.Xid != wire.XidWatchEvent && h.Xid != wire.XidPing {
		return l.readReply(h, size)
	}
	frame, err := l.readAll(size)
	if err != nil {
		return nil, nil, err
	}
	if h.Code == wire.AuthRequired {
		return nil, nil, fmt.Errorf("%w: %s", core.ErrNoAuth, h.Code)
	}
	if h.Xid == wire.XidPing {
		l.pong(h.Code)
		return nil, nil, nil
	}
	event, err := wire.ParseWatchEvent(frame[headSize:])
	if err == nil {
		l.cfg.Post(core.WatchEvent{Link: l.up.Link, WatchEvent: event})
	}
	return nil, nil, err
}

func (l *link) readAll(size int64) ([]byte, error) {
	if size > maxFrame {
		return nil, fmt.Errorf("%w of %d bytes", wire.ErrMalformed, size-4)
	}
	// The buffer grows with what arrives, not with what a length promises.
	frame := l.buf[:0]
	for len(frame) < int(size) {
		n := min(int(size)-len(frame), max(len(frame), reusedBuffer))
		frame = slices.Grow(frame, n)[:len(frame)+n]
		if _, err := io.ReadFull(l.in, frame[len(frame)-n:]); err != nil {
			return nil, err
		}
	}
	if size <= reusedBuffer {
		l.buf = frame
	}
	return frame, nil
}

func (l *link) pong(code wire.Code) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.pings) > 0 {
		if code == wire.OK {
			l.cfg.Post(core.Pong{Link: l.up.Link, Sent: l.pings[0]})
		}
		l.pings = l.pings[1:]
	}
}

func (l *link) readReply(h wire.Header, size int64) (*call, []byte, error) {
	var c *call
	l.mu.Lock()
	if i := slices.IndexFunc(l.written, func(c *call) bool { return c.xid == h.Xid }); i == 0 || i > 0 && h.Code.CanComeEarly() {
		c = l.written[i]
		c.reply.Overtook = i
	}
	l.mu.Unlock()
	if c == nil {
		return nil, nil, fmt.Errorf("%w: a reply to request %d, which is not the next", wire.ErrMalformed, h.Xid)
	}
	if size > maxFrame && (c.req.Op == wire.OpChildren || c.req.Op == wire.OpGetData) {
		// Dropping the link would only bring the same reply on the next.
		c.reply.Code = wire.TooLarge
		_, err := io.CopyN(io.Discard, l.in, size)
		return c, errorFrame(c.xid), err
	}
	if size >= pipeline.LargeFrame {
		l.cfg.Post(core.Receiving{Link: l.up.Link, Size: int(size)})
	}
	frame, err := l.readAll(size)
	if err != nil {
		return nil, nil, err
	}
	c.reply.Zxid, c.reply.Code = h.Zxid, h.Code
	if h.Code == wire.OK {
		c.reply.Code, c.reply.Failed, err = wire.CheckReply(c.req, frame[headSize:])
		if err != nil {
			return nil, nil, err
		}
	}
	switch code := c.reply.Code; {
	case code > 0, code == wire.SessionExpired, code == wire.SessionMoved, code == wire.ConnectionLoss, code == wire.OperationTimeout:
		// The next handshake tells what became of the session.
		return nil, nil, fmt.Errorf("the server answered: %s", code)
	case code != wire.OK:
		frame = errorFrame(c.xid)
	case c.req.Op == wire.OpEphemerals:
		c.reply.Children = wire.NewDecoder(frame[headSize:]).Texts()
		var e wire.Encoder // the answer to the sync that the zk.Conn believes it sent
		e.Header(h)
		e.Text("")
		frame = e.Frame()
	}
	l.lastZxid = max(l.lastZxid, h.Zxid)
	return c, frame, nil
}
