package main

import (
	"context"
	"errors"
	"net"
	"os"
	"slices"
	"sync"

	"github.com/tenure-go/tenure/zktest"
)

var errCut = errors.New("the demo has cut this connection")

// A cable is one session's way to the servers, which the demo can cut.
type cable struct {
	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

func (c *cable) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if !c.carry(nil) { // or the server would see connections that say nothing
		return nil, errCut
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err == nil && !c.carry(conn) {
		_ = conn.Close()
		return nil, errCut
	}
	return conn, err
}

// carry notes conn for the next cut, and reports false if the cable is cut now.
func (c *cable) carry(conn net.Conn) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.down && conn != nil {
		c.conns = append(c.conns, conn)
	}
	return !c.down
}

func (c *cable) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		_ = conn.Close() // it may be closed already
	}
	c.down, c.conns = true, nil
}

func (c *cable) mend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.down = false
}

// startServer starts a server in this process, on a loopback port.
func startServer() (addr string, stop func()) {
	h := new(host)
	return zktest.NewServer(h).Addr(), func() {
		for _, cleanup := range slices.Backward(h.cleanups) {
			cleanup()
		}
	}
}

// A host stands in for the test that zktest expects.
type host struct{ cleanups []func() }

func (h *host) Helper()                          {}
func (h *host) Cleanup(f func())                 { h.cleanups = append(h.cleanups, f) }
func (h *host) Skipf(format string, args ...any) { h.Fatalf(format, args...) }

func (h *host) Fatalf(format string, args ...any) {
	say(format, args...)
	os.Exit(exitFailure)
}
