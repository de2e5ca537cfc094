package zkclient

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/zktree"
	"github.com/tenure-go/tenure/internal/wire"
)

// Dialer opens a connection to a server. A nil Dialer stands for TCP.
type Dialer = func(ctx context.Context, network, addr string) (net.Conn, error)

// Target is a server that Raw connections can be opened to.
type Target struct {
	Addr string
	Dial Dialer
}

// TryHandshake dials and shakes hands. The connection closes when t ends.
func (to Target) TryHandshake(t testing.TB, hello wire.Hello) (*Raw, error) {
	if to.Dial == nil {
		to.Dial = new(net.Dialer).DialContext
	}
	conn, err := to.Dial(t.Context(), "tcp", to.Addr)
	if err != nil {
		return nil, err
	}
	t.Cleanup(func() { _ = conn.Close() })
	c := &Raw{Conn: conn}
	if err := c.handshake(hello); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return c, nil
}

// Handshake is TryHandshake for a handshake that must be answered.
func (to Target) Handshake(t testing.TB, hello wire.Hello) *Raw {
	t.Helper()
	c, err := to.TryHandshake(t, hello)
	if err != nil {
		t.Fatalf("handshake with %s: %v", to.Addr, err)
	}
	return c
}

// Open opens a session that lasts a minute without pings.
func (to Target) Open(t testing.TB) *Raw {
	t.Helper()
	return to.Handshake(t, wire.Hello{Timeout: time.Minute})
}

// Must is Do for a request that must get the result want.
func (c *Raw) Must(t testing.TB, want wire.Code, req wire.Request) Answer {
	t.Helper()
	answer, err := c.Do(req)
	if err != nil || answer.Code != want {
		t.Fatalf("opcode %d on %q: got %v and error %v, want %v", req.Op, req.Path, answer.Code, err, want)
	}
	return answer
}

// Create returns a request for a node that is open to all.
func Create(path string, flags int32) wire.Request {
	req := wire.Request{Op: wire.OpCreate, Path: path, Flags: flags, ACL: zktree.OpenACL()}
	if flags == wire.FlagContainer {
		req.Op = wire.OpCreateContainer
	}
	return req
}

// Exists returns a request for a node's metadata.
func Exists(path string) wire.Request { return wire.Request{Op: wire.OpExists, Path: path} }

// Watch returns a request that watches a node, whether or not it exists.
func Watch(path string) wire.Request { return wire.Request{Op: wire.OpExists, Path: path, Watch: true} }
