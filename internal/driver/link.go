package driver

import (
	"bufio"
	"context"
	"encoding/binary"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/wire"
)

// link is one connection, and the net.Conn that its zk.Conn sees.
//
// The driver never learns that the socket broke, and so never redials. From
// then on the link itself answers each call, and at last the driver's close.
type link struct {
	cfg  *Config
	id   core.LinkID
	up   core.LinkUp
	raw  net.Conn // closing it never blocks, unlike closing TLS
	conn net.Conn
	acl  []zk.ACL

	zk      *zk.Conn
	events  <-chan zk.Event
	started chan struct{}
	failed  chan struct{} // closed when broken is set
	workers sync.WaitGroup
	idle    chan *call   // to a worker that waits
	spare   atomic.Int32 // how many do

	// Only the driver's reading goroutine uses these.
	in           *bufio.Reader
	buf          []byte
	unread       []byte // what is left of the frame that the driver is reading
	handed       *call  // whose reply that is
	lastZxid     int64
	endedSession bool // the server has answered a close

	writing sync.Mutex // keeps frames whole

	// Only the driver's writing goroutine uses these.
	greeted bool
	out     []byte

	mu       sync.Mutex
	changed  sync.Cond
	queue    []*wire.Request
	starting *call   // given to the driver, but not yet written
	written  []*call // and not yet answered
	pings    []core.Time
	broken   bool
	choked   bool // it broke with a request unanswered
}

func newLink(cfg *Config, raw, conn net.Conn, welcome wire.Welcome, up core.LinkUp) *link {
	l := &link{
		cfg: cfg, up: up, raw: raw, conn: conn, started: make(chan struct{}), failed: make(chan struct{}), idle: make(chan *call),
		in: bufio.NewReaderSize(conn, 16<<10), unread: welcome.Frame(),
	}
	l.changed.L = &l.mu
	for _, a := range cfg.ACL {
		l.acl = append(l.acl, zk.ACL(a))
	}
	return l
}

func (l *link) start() {
	defer close(l.started)
	// Before the driver runs, so that it comes before any LinkDown.
	l.up.Link = l.id
	l.cfg.Post(l.up)
	// Connect fails only for an empty server list or a failing HostProvider.
	l.zk, l.events, _ = zk.Connect([]string{l.up.Server}, l.up.Timeout,
		zk.WithDialer(func(string, string, time.Duration) (net.Conn, error) { return l, nil }),
		zk.WithHostProvider(&oneDial{}), zk.WithLogger(silent{}), zk.WithLogInfo(false))
}

func (l *link) submit(requests []*wire.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.broken {
		l.queue = append(l.queue, requests...)
		if l.starting == nil {
			l.startNext()
		}
	}
}

// startNext gives the driver its next call. That waits until the last has been
// written, which is the only way to order blocking calls.
func (l *link) startNext() {
	l.starting = nil
	if len(l.queue) > 0 {
		c := &call{req: l.queue[0], delivered: make(chan struct{})}
		l.queue[0] = nil
		l.queue, l.starting = l.queue[1:], c
		select {
		case l.idle <- c:
		default:
			l.workers.Go(func() { l.work(c) })
		}
	}
}

// Write takes one whole frame from the driver.
func (l *link) Write(frame []byte) (int, error) {
	if !l.greeted {
		l.greeted = true // the real handshake is done; Read replays its answer
		return len(frame), nil
	}
	xid, op := int32(binary.BigEndian.Uint32(frame[4:])), wire.Op(binary.BigEndian.Uint32(frame[8:]))
	l.out = append(l.out, frame...)

	l.mu.Lock()
	switch op {
	case wire.OpPing:
		l.pings = append(l.pings, l.cfg.Now())
	case wire.OpClose:
		l.written = append(l.written, &call{req: &wire.Request{Op: op}, xid: xid})
	default:
		c := l.starting
		c.xid, c.written = xid, true
		l.written = append(l.written, c)
		if c.req.Watch {
			// The flag is the request's last byte. Set here, it leaves the driver
			// with no watch to keep, leak or replay.
			l.out[len(l.out)-1] = 1
		}
		if c.req.Op == wire.OpEphemerals {
			// The driver has no such call, but a sync has the same body.
			binary.BigEndian.PutUint32(l.out[len(l.out)-len(frame)+8:], uint32(c.req.Op))
		}
		l.startNext()
	}
	broken, more := l.broken, l.starting != nil && op != wire.OpPing
	l.changed.Broadcast()
	l.mu.Unlock()

	if more && len(l.out) < reusedBuffer {
		return len(frame), nil // one packet for a create and its listing
	}
	if !broken {
		l.write(l.out)
	}
	if l.out = l.out[:0]; cap(l.out) > 2*reusedBuffer {
		l.out = nil
	}
	return len(frame), nil
}

func (l *link) write(frames []byte) {
	l.writing.Lock()
	defer l.writing.Unlock()
	if _, err := l.conn.Write(frames); err != nil {
		l.fail(err)
	}
}

// fail closes the socket and reports the link's end, once.
func (l *link) fail(err error) {
	l.mu.Lock()
	first := !l.broken
	if first {
		l.choked = len(l.written) > 0
	}
	l.broken, l.queue = true, nil
	l.changed.Broadcast()
	l.mu.Unlock()
	if first {
		l.cfg.Post(core.LinkDown{Link: l.id, Err: err})
		_ = l.raw.Close()
		close(l.failed)
	}
}

// endSession asks the server to close the ZooKeeper session, and waits for the
// link to end, at most until ctx does. The request goes right behind those in
// flight, so it takes effect even if nobody waits for its answer.
func (l *link) endSession(ctx context.Context) {
	<-l.started
	defer context.AfterFunc(ctx, func() { l.fail(net.ErrClosed) })()
	l.write(closeFrame())
	<-l.failed
}

// close breaks the link, which the ZooKeeper session outlives, and waits for its goroutines.
func (l *link) close() {
	l.fail(net.ErrClosed)
	close(l.idle)
	l.workers.Wait() // the driver's Close races with its calls
	l.zk.Close()
	for range l.events { // closed when the driver's goroutines are gone
	}
}

// The rest of net.Conn. The link sets its own deadlines and closes its own socket.

func (l *link) Close() error                     { return nil }
func (l *link) LocalAddr() net.Addr              { return l.raw.LocalAddr() }
func (l *link) RemoteAddr() net.Addr             { return l.raw.RemoteAddr() }
func (l *link) SetDeadline(time.Time) error      { return nil }
func (l *link) SetReadDeadline(time.Time) error  { return nil }
func (l *link) SetWriteDeadline(time.Time) error { return nil }

// oneDial is a zk.HostProvider that resolves nothing.
type oneDial struct{ dialled bool }

func (*oneDial) Init([]string) error { return nil }
func (*oneDial) Len() int            { return 1 }
func (*oneDial) Connected()          {}

// Next reports retryStart after the first dial, the one state in which the
// driver looks whether it was closed.
func (p *oneDial) Next() (server string, retryStart bool) {
	retryStart, p.dialled = p.dialled, true
	return "", retryStart
}

type silent struct{}

func (silent) Printf(string, ...any) {}
