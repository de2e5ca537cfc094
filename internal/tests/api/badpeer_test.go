package api

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
	"github.com/tenure-go/tenure/internal/wire"
)

// listen serves on a loopback port. serve must return once its peer has gone.
func (f *fixture) listen(serve func(net.Conn)) (addr string) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	f.ok(err)
	f.serve(l, serve)
	return l.Addr().String()
}

func (f *fixture) serve(l net.Listener, serve func(net.Conn)) {
	var wg sync.WaitGroup
	wg.Go(func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			wg.Go(func() {
				defer conn.Close()
				serve(conn)
			})
		}
	})
	f.Cleanup(func() {
		_ = l.Close()
		wg.Wait()
	})
}

// impostor answers a handshake with text, and then hangs up or stays mute.
func (f *fixture) impostor(text string, hangUp bool) (addr string) {
	return f.listen(func(conn net.Conn) {
		_, _ = wire.ReadFrame(conn, wire.MaxHandshake)
		_, _ = io.WriteString(conn, text)
		if !hangUp {
			_, _ = io.Copy(io.Discard, conn)
		}
	})
}

func TestSessionMovesPastAServerThatIsNone(t *testing.T) {
	t.Parallel()
	const unresolved = "zk.test:2181"
	welcome := string(wire.Welcome{Timeout: time.Second, Session: 1, Password: make([]byte, 16)}.Frame())
	for name, c := range map[string]struct {
		text   string
		hangUp bool
		says   string // in Connect's error, if it comes at once
	}{
		"mute":           {},
		"a length alone": {text: welcome[:4]},
		"four bytes":     {text: "\x00\x00\x00\x04ruok", says: "not a ZooKeeper handshake"},
		"HTTP":           {text: "HTTP/1.1 400 Bad Request\r\n\r\n", says: `not a ZooKeeper server: malformed frame: it starts "HTTP"`},
		"huge length":    {text: "\xff\xff\xff\xff", says: "not a ZooKeeper server"},
		"truncated":      {text: welcome[:20], hangUp: true, says: "EOF"},
		"hangs up":       {hangUp: true, says: "closed the connection"},
		unresolved:       {},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(f *fixture) {
				bad := unresolved
				if name != unresolved {
					bad = f.impostor(c.text, c.hangUp)
				}
				if c.says != "" {
					f.says(f.refusal(bad, bad), bad, c.says)
				} else {
					f.timeout = 6 * time.Second // a mute server gets a third of it
				}

				good := proxy.New(nil)
				f.Cleanup(good.Close)
				var armed, tried atomic.Bool
				s := f.connect(f.Addr()+","+bad, tenure.WithDialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
					if addr != bad {
						return good.Dial(ctx, network, addr)
					}
					tried.Store(armed.Load())
					if addr == unresolved || !armed.Load() {
						return nil, &net.DNSError{Name: addr, Err: "no such host", IsNotFound: true}
					}
					return f.Dial(ctx, network, addr)
				}))
				events, id := s.Subscribe(f.ctx), s.Stats().SessionID
				f.expect(events, tenure.Connected)
				armed.Store(true)
				good.Disconnect()
				f.expect(events, tenure.Suspended, tenure.Reconnected)
				equal(f, "whether the bad server was tried", tried.Load(), true)
				equal(f, "the session's id", s.Stats().SessionID, id)
			})
		})
	}
}

// forgery says what becomes of some of a server's replies.
type forgery struct {
	op    wire.Op
	left  atomic.Int32 // how many more to forge
	forge func(xid int32) []byte
}

// forger relays to the fixture's server. A request whose reply it forges has no effect.
func (f *fixture) forger(forgeries ...*forgery) (addr string) {
	return f.listen(func(client net.Conn) {
		server, err := net.Dial("tcp", f.Addr())
		if err != nil {
			f.Error(err)
			return
		}
		var forged sync.Map // from xid to forgery
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() {
			relay(server, client, func(xid int32, frame []byte) []byte {
				op := wire.Op(binary.BigEndian.Uint32(frame[8:]))
				i := slices.IndexFunc(forgeries, func(fg *forgery) bool { return fg.op == op })
				if i < 0 || forgeries[i].left.Add(-1) < 0 {
					return frame
				}
				forged.Store(xid, forgeries[i])
				var e wire.Encoder // a sync keeps the request's place in the order
				e.Int32(xid)
				e.Int32(int32(wire.OpSync))
				e.Text("/")
				return e.Frame()
			})
		})
		relay(client, server, func(xid int32, frame []byte) []byte {
			if fg, ok := forged.LoadAndDelete(xid); ok {
				return fg.(*forgery).forge(xid)
			}
			return frame
		})
	})
}

// relay copies frames, and passes all but the handshake through edit. It hangs
// up after a frame that is shorter than it says.
func relay(to, from net.Conn, edit func(xid int32, frame []byte) []byte) {
	defer to.Close()
	for greeted := false; ; greeted = true {
		frame, err := wire.ReadFrame(from, 1<<20)
		if err != nil {
			return
		}
		if greeted {
			frame = edit(int32(binary.BigEndian.Uint32(frame[4:])), frame)
		}
		if _, err := to.Write(frame); err != nil || int64(binary.BigEndian.Uint32(frame)) > int64(len(frame)) {
			return
		}
	}
}

func reply(xid int32, code wire.Code, body ...int32) []byte {
	var e wire.Encoder
	e.Header(wire.Header{Xid: xid, Code: code})
	for _, n := range body {
		e.Int32(n)
	}
	return e.Frame()
}

func inProcess(t *testing.T) *fixture {
	t.Parallel()
	return newFixture(t, suite.InProcess(t, zkserver.Config{}))
}

func TestBadReplyCostsTheConnectionButNotTheSession(t *testing.T) {
	t.Parallel()
	for name, forge := range map[string]func(xid int32) []byte{
		"empty frame":       func(int32) []byte { return make([]byte, 4) },
		"four bytes":        func(xid int32) []byte { return append([]byte{0, 0, 0, 4}, reply(xid, wire.OK)[4:8]...) },
		"HTTP":              func(int32) []byte { return []byte("HTTP/1.1 400 Bad Request\r\n\r\n") },
		"no body":           func(xid int32) []byte { return reply(xid, wire.OK) },
		"cut short":         func(xid int32) []byte { return reply(xid, wire.OK, 0, 0, 0)[:22] },
		"huge length":       func(xid int32) []byte { return append([]byte{0x7f, 0xff, 0xff, 0xff}, reply(xid, wire.OK)[4:]...) },
		"negative length":   func(xid int32) []byte { return append([]byte{0x80, 0, 0, 0}, reply(xid, wire.OK)[4:]...) },
		"huge count":        func(xid int32) []byte { return reply(xid, wire.OK, 1<<31-1) },
		"negative count":    func(xid int32) []byte { return reply(xid, wire.OK, -2) },
		"huge string":       func(xid int32) []byte { return reply(xid, wire.OK, 1, 1<<31-1) },
		"wrong xid":         func(xid int32) []byte { return reply(xid+1, wire.NoNode) },
		"short watch event": func(int32) []byte { return reply(wire.XidWatchEvent, wire.OK, 1) },
		"session moved":     func(xid int32) []byte { return reply(xid, wire.SessionMoved) },
		"positive code":     func(xid int32) []byte { return reply(xid, wire.TooLarge) },
	} {
		t.Run(name, func(t *testing.T) {
			f, fg := inProcess(t), &forgery{op: wire.OpChildren, forge: forge}
			s := f.connect(f.forger(fg))
			blocker := f.acquire(f.ctx, f.mutex())
			fg.left.Store(1)
			f.is(errOf(s.Mutex(f.Path).TryAcquire(f.ctx)), tenure.ErrLocked)
			f.ok(blocker.Release())
			f.ok(s.Mutex(f.Path).Do(f.ctx, noWork))
			stats := s.Stats()
			equal(f, "suspensions and expiries", [2]int64{stats.Suspensions, stats.Expiries}, [2]int64{1, 0})
		})
	}
}

func TestHugeListingIsRefusedWithTheSessionUnharmed(t *testing.T) {
	const size = 16<<20 + 1
	f := inProcess(t)
	fg := &forgery{op: wire.OpChildren, forge: func(xid int32) []byte {
		frame := make([]byte, 4+size)
		copy(frame, reply(xid, wire.OK))
		binary.BigEndian.PutUint32(frame, size)
		return frame
	}}
	s := f.connect(f.forger(fg))
	h := f.acquire(f.ctx, s.Mutex(f.Path+"-other"))
	f.Admin.Create(f.Path, "")

	fg.left.Store(100)
	f.allSay([]error{errOf(s.Children(f.ctx, f.Path)), s.Mutex(f.Path).Do(f.ctx, noWork)}, tenure.ErrTooLarge, f.Path)
	fg.left.Store(0)
	f.awaitLine(s.Mutex(f.Path), 0)
	f.ok(h.Release())
	equal(f, "suspensions", s.Stats().Suspensions, 0)
}

func TestThrottledRequestIsSentAgain(t *testing.T) {
	t.Parallel()
	for name, op := range map[string]wire.Op{
		"create": wire.OpCreate, "parent": wire.OpCreateContainer, "list": wire.OpChildren, "txn": wire.OpMulti, "get": wire.OpGetData, "delete": wire.OpDelete,
	} {
		t.Run(name, func(t *testing.T) {
			f := inProcess(t)
			f.timeout = 20 * time.Second // the pause is a fiftieth of it
			fg := &forgery{op: op, forge: func(xid int32) []byte { return reply(xid, wire.Throttled) }}
			fg.left.Store(2)
			s := f.connect(f.forger(fg))
			h := f.acquire(f.ctx, s.Mutex(f.Path))
			f.ok(h.Txn(f.ctx, tenure.OpSet(f.Path, []byte("x"), -1)))
			f.holds(s, f.Path, "x", 1)
			f.ok(h.Release())
			equal(f, "nodes left", f.Admin.Children(f.Path), []string{seqnode.Keeper})
			equal(f, "whether a request followed the throttled ones", fg.left.Load() < 0, true)
			equal(f, "suspensions", s.Stats().Suspensions, 0)
		})
	}
}

func TestRefusedCredentialsEndConnectAtOnce(t *testing.T) {
	f := inProcess(t)
	fg := &forgery{op: wire.OpAuth, forge: func(xid int32) []byte { return reply(xid, wire.AuthFailed) }}
	fg.left.Store(1 << 30)
	f.is(errOf(tenure.Connect(f.ctx, f.forger(fg), quiet, tenure.WithDigestAuth("app", "secret"))), tenure.ErrNoAuth)
	f.ok(f.ctx.Err())
}

func TestRefusedSearchForALostCreateIsRepeated(t *testing.T) {
	f := inProcess(t)
	f.timeout = 4 * time.Second // the pause before the next search
	f.Admin.Create(f.Path, "")
	listing := &forgery{op: wire.OpChildren, forge: func(xid int32) []byte { return reply(xid, wire.NoAuth) }}
	// The list of the session's own nodes would also show it, so that comes back empty.
	own := &forgery{op: wire.OpEphemerals, forge: func(xid int32) []byte { return reply(xid, wire.OK, 0) }}
	own.left.Store(1 << 30)
	s := f.ConnectString(f, f.forger(listing, own), f.options(nil)...)

	cut := f.Proxy(s).CutAt(proxy.Reply(wire.OpCreate))
	claim, err := s.Mutex(f.Path).Join(f.ctx)
	f.ok(err)
	suite.Receive(f, "the cut", cut)
	f.ok(claim.Close())
	equal(f, "nodes", len(f.Admin.Children(f.Path)), 1)

	listing.left.Store(1)
	f.Heal(s)
	suite.Eventually(f, "the node to go", func() bool { return len(f.Admin.Children(f.Path)) == 0 })
	equal(f, "whether a listing followed the refused one", listing.left.Load() < 0, true)
}
