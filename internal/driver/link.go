package driver

import (
	"bufio"
	"context"
	"encoding/binary"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/core/fifo"
	"github.com/tenure-go/tenure/internal/wire"
)

// link is one connection, and the net.Conn that its zk.Conn sees.
//
// The zk.Conn never learns that the socket broke, and so never redials. After a break
// the link itself answers each call with an error, and at last answers the close.
type link struct {
	*socket // the link overrides its Read, Write, Close and deadlines
	cfg     *Config
	up      core.LinkUp
	acl     []zk.ACL

	zk      *zk.Conn
	events  <-chan zk.Event
	started chan struct{} // closed once start has set the two fields above
	failed  chan struct{} // closed once fail has closed the socket
	workers sync.WaitGroup
	idle    chan *call   // hands a call to a worker that is waiting for one
	spare   atomic.Int32 // the number of such workers

	// Only the zk.Conn's reading goroutine uses these, until the link is closed.
	in           *bufio.Reader
	buf          []byte
	unread       []byte // the rest of the frame that the zk.Conn is reading
	lastZxid     int64
	endedSession bool // the server has answered our close

	posting sync.WaitGroup // counts the reply that the zk.Conn has been given, until a worker has posted it
	writing sync.Mutex     // held during a write to the socket, so that frames stay whole

	// Only the zk.Conn's writing goroutine uses these.
	greeted bool   // the zk.Conn has written its own handshake, which is dropped
	out     []byte // frames that wait to go out in one packet with the next

	mu        sync.Mutex
	changed   sync.Cond                 // signalled when written grows
	queue     fifo.Queue[*wire.Request] // submitted, and not yet given to the zk.Conn
	starting  *call                     // given to the zk.Conn, and not yet written
	written   []*call                   // written and not yet answered, oldest first
	pings     []core.Time               // when each unanswered ping was sent
	broken    atomic.Bool               // set once by fail, under mu; may be read without mu
	brokeBusy bool                      // set by fail if a request was unanswered at that moment
	lostWrite bool                      // set by fail if one of those could change a node
}

func newLink(cfg *Config, s *socket, welcome wire.Welcome, up core.LinkUp) *link {
	l := &link{
		socket: s, cfg: cfg, up: up, started: make(chan struct{}), failed: make(chan struct{}), idle: make(chan *call),
		in: bufio.NewReaderSize(s, 16<<10), unread: welcome.Frame(),
	}
	l.changed.L = &l.mu
	for _, a := range cfg.ACL {
		l.acl = append(l.acl, zk.ACL(a))
	}
	return l
}

func (l *link) start() {
	defer close(l.started)
	// LinkUp is posted before the zk.Conn runs, so that it comes before any LinkDown.
	l.cfg.Post(l.up)
	// Connect fails only for an empty server list or a failing HostProvider.
	l.zk, l.events, _ = zk.Connect([]string{l.up.Server}, l.up.Timeout,
		zk.WithDialer(func(string, string, time.Duration) (net.Conn, error) { return l, nil }),
		zk.WithHostProvider(&oneDial{}), zk.WithLogger(silent{}), zk.WithLogInfo(false))
}

func (l *link) submit(requests []*wire.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.broken.Load() {
		return
	}
	for _, req := range requests {
		l.queue.Push(req)
	}
	if l.starting == nil {
		l.startNext()
	}
}

// startNext gives the zk.Conn its next call. It runs only once the previous call has been
// written, which is the only way to keep blocking calls in order. The caller holds l.mu.
func (l *link) startNext() {
	l.starting = nil
	if l.queue.Len() == 0 {
		return
	}
	c := &call{req: l.queue.Pop()}
	l.starting = c
	select {
	case l.idle <- c:
	default:
		l.workers.Go(func() { l.work(c) })
	}
}

// Write takes one whole frame from the zk.Conn.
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
			// The watch flag is the request's last byte. Setting it here leaves the zk.Conn
			// with no watch to keep, leak or replay.
			l.out[len(l.out)-1] = 1
		}
		if c.req.Op == wire.OpEphemerals || c.req.Op == wire.OpRemoveWatch {
			// A zk.Conn has no such calls, but a sync and a delete have the same bodies.
			binary.BigEndian.PutUint32(l.out[len(l.out)-len(frame)+8:], uint32(c.req.Op))
		}
		l.startNext()
	}
	more := l.starting != nil && op != wire.OpPing
	l.changed.Broadcast()
	l.mu.Unlock()

	if more && len(l.out) < reusedBuffer {
		return len(frame), nil // wait for the next, so that a create and its listing share a packet
	}
	if !l.broken.Load() {
		l.write(l.out)
	}
	l.out = l.out[:0]
	if cap(l.out) > 2*reusedBuffer {
		l.out = nil
	}
	return len(frame), nil
}

func (l *link) write(frames []byte) {
	l.writing.Lock()
	defer l.writing.Unlock()
	if _, err := l.Conn.Write(frames); err != nil {
		l.fail(err)
	}
}

// fail closes the socket and reports the link's end, once.
func (l *link) fail(err error) {
	l.mu.Lock()
	if l.broken.Load() {
		l.mu.Unlock()
		return
	}
	l.broken.Store(true)
	l.queue = fifo.Queue[*wire.Request]{}
	l.brokeBusy = len(l.written) > 0
	l.lostWrite = slices.ContainsFunc(l.written, func(c *call) bool { return c.req.Changes() })
	l.mu.Unlock()
	l.cfg.Post(core.LinkDown{Link: l.up.Link, Err: err})
	_ = l.raw.Close()
	close(l.failed)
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

// close breaks the link and waits for its goroutines. The ZooKeeper session goes on.
func (l *link) close() {
	l.fail(net.ErrClosed)
	close(l.idle)
	l.workers.Wait() // a zk.Conn's Close races with its calls
	l.zk.Close()
	for range l.events { // closed when the zk.Conn's goroutines are gone
	}
}

// The zk.Conn's calls of these do nothing, since the link sets its own deadlines and
// closes its own socket.

func (l *link) Close() error                     { return nil }
func (l *link) SetDeadline(time.Time) error      { return nil }
func (l *link) SetReadDeadline(time.Time) error  { return nil }
func (l *link) SetWriteDeadline(time.Time) error { return nil }

// oneDial is a zk.HostProvider that resolves nothing.
type oneDial struct{ dialled bool }

func (*oneDial) Init([]string) error { return nil }
func (*oneDial) Len() int            { return 1 }
func (*oneDial) Connected()          {}

// Next reports retryStart on every call but the first, because only then does a zk.Conn
// check whether it has been closed.
func (p *oneDial) Next() (server string, retryStart bool) {
	retryStart, p.dialled = p.dialled, true
	return "", retryStart
}

type silent struct{}

func (silent) Printf(string, ...any) {}
