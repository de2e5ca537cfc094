package driver

import (
	"context"
	"net"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/testkit/serverwire"
	"github.com/tenure-go/tenure/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const timeout = 6 * time.Second

// bench is a Client whose server the test plays, inside a synctest bubble.
type bench struct {
	*Client
	t     *testing.T
	posts chan core.Input
	conns chan net.Conn // the server's end of each dial
}

func newBench(t *testing.T, servers ...string) *bench {
	return newBenchWith(t, func(cfg *Config) { cfg.Servers = append(servers, cfg.Servers...) })
}

func newBenchWith(t *testing.T, adjust func(*Config)) *bench {
	b := &bench{t: t, posts: make(chan core.Input, 1<<12), conns: make(chan net.Conn)}
	start := time.Now()
	cfg := Config{
		Servers: []string{"zk:2181"}, Timeout: timeout, ACL: []wire.ACL{{Perms: 31, Scheme: "world", ID: "anyone"}},
		Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
			client, server := net.Pipe()
			select {
			case b.conns <- server:
				return client, nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		},
		Now:         func() core.Time { return time.Since(start) },
		Post:        func(in core.Input) { b.posts <- in },
		Unreachable: func(error) {},
	}
	adjust(&cfg)
	b.Client = Start(cfg)
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		b.Close(ctx)
	})
	return b
}

// greet answers the next dial's handshake with a session.
func (b *bench) greet(session int64) (net.Conn, wire.Hello) {
	b.t.Helper()
	conn := <-b.conns
	hello, err := serverwire.ParseHello(b.read(conn))
	b.check(err)
	b.write(conn, wire.Welcome{Timeout: timeout, Session: session, Password: []byte("0123456789abcdef")}.Frame())
	return conn, hello
}

// up greets the next dial, and waits for its link.
func (b *bench) up() net.Conn {
	b.t.Helper()
	conn, _ := b.greet(7)
	posted[core.LinkUp](b)
	return conn
}

func (b *bench) read(conn net.Conn) (body []byte) {
	b.t.Helper()
	frame, err := wire.ReadFrame(conn, 1<<20)
	b.check(err)
	return frame[4:]
}

func (b *bench) request(conn net.Conn) (xid int32, req wire.Request) {
	b.t.Helper()
	d := wire.NewDecoder(b.read(conn))
	xid = d.Int32()
	req, _ = serverwire.ReadRequest(d, wire.Op(d.Int32())) // the caller compares what was read
	return xid, req
}

func (b *bench) write(conn net.Conn, frame []byte) {
	b.t.Helper()
	_, err := conn.Write(frame)
	b.check(err)
}

func (b *bench) check(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

// posted returns the next message, which must be a T.
func posted[T core.Input](b *bench) T {
	b.t.Helper()
	in := <-b.posts
	want, ok := in.(T)
	if !ok {
		b.t.Fatalf("got %T %+v, want %T", in, in, want)
	}
	return want
}

// everyCall has a request of each kind.
var everyCall = []*wire.Request{
	{Op: wire.OpCreate, Path: "/a", Data: []byte("id"), Flags: wire.FlagEphemeral | wire.FlagSequence},
	{Op: wire.OpChildren, Path: "/a", Watch: true},
	{Op: wire.OpCreateContainer, Path: "/b", Data: []byte{}, Flags: wire.FlagContainer},
	{Op: wire.OpGetData, Path: "/a", Watch: true},
	{Op: wire.OpExists, Path: "/a", Watch: true},
	{Op: wire.OpExists, Path: "/b"},
	{Op: wire.OpSetData, Path: "/a", Data: []byte("x"), Version: 3},
	{Op: wire.OpSync, Path: "/a"},
	{Op: wire.OpDelete, Path: "/a", Version: wire.AnyVersion},
	{Op: wire.OpMulti, Ops: []wire.Request{
		{Op: wire.OpCheck, Path: "/a", Version: wire.AnyVersion}, {Op: wire.OpCreate, Path: "/c", Data: []byte{}},
		{Op: wire.OpSetData, Path: "/c", Data: []byte{}}, {Op: wire.OpDelete, Path: "/c"},
	}},
}

var result = wire.Reply{Path: "/a1", Data: []byte("data"), Children: []string{"x", "y"}, Stat: wire.Stat{Czxid: 5, EphemeralOwner: 7}}

// answer encodes a server's reply to req.
func answer(h wire.Header, req *wire.Request) []byte {
	var e wire.Encoder
	if req.Op == wire.OpMulti {
		e.Header(wire.Header{Xid: h.Xid, Zxid: h.Zxid})
		serverwire.WriteMultiResult(&e, req.Ops, wire.Reply{Code: h.Code, Failed: 2}, []wire.Reply{result, result, result, result})
	} else if e.Header(h); h.Code == wire.OK {
		serverwire.WriteResult(&e, req.Op, result)
	}
	return e.Frame()
}
