// Package driver is the one adapter around go-zookeeper/zk. It turns that library's
// blocking calls into messages, in the order in which the server sent them.
//
// A zk.Conn encodes requests, decodes replies and pings. It is trusted with nothing
// else. Left alone, it opens a new session after an expiry and runs queued requests in
// it, sleeps a second between dials, resolves names only once, leaks and races over
// watches, deadlocks while it resends credentials, and panics on a short frame.
//
// So each connection, called a link, gets a zk.Conn of its own. Under it lies a net.Conn
// of ours (link.go, read.go) that never fails and passes on only frames that it has
// checked. This package does the dialling (dial.go), the handshake (handshake.go),
// authentication (auth.go) and the watches itself.
package driver

import (
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/wire"
)

// Config says where and how to connect.
type Config struct {
	Servers []string
	Timeout time.Duration
	Dial    func(ctx context.Context, network, addr string) (net.Conn, error) // nil for TCP
	TLS     func() *tls.Config                                                // gives a new copy at each dial; nil for no TLS
	Auth    Auth
	ACL     []wire.ACL // for every node created

	// These are called from several goroutines, and must not block.
	Now  func() core.Time
	Post func(core.Input)
	// Unreachable is called when every server has failed in turn. The error
	// wraps core.ErrNoAuth if one refused the credentials.
	Unreachable func(error)

	// Opened, unless it is nil, hears of each new session before any request is sent in it.
	// It runs on the dialling goroutine, so it may do brief I/O.
	Opened func(wire.Welcome)
	// Sending, unless it is nil, is called before each request is sent. It too may do brief I/O.
	Sending func()

	// Renew, unless it is nil, is the method of a tenure.Renewer. NotRenewed gets its errors.
	Renew      func(ctx context.Context, servers []string) error
	NotRenewed func(error)
}

// Client keeps one link at a time to an ensemble. Its methods must be called from one
// goroutine at a time, except Failures. Only Close blocks.
type Client struct {
	dialer *dialer
	link   atomic.Pointer[link] // the latest link, which may have broken
	cancel context.CancelFunc   // stops the goroutine of the latest Dial
	done   chan struct{}        // closed when that goroutine has returned

	stopRenewing func()
}

// Start returns a Client that is dialling link 1.
func Start(cfg Config) *Client {
	c := &Client{dialer: newDialer(cfg), cancel: func() {}, done: make(chan struct{}), stopRenewing: startRenewing(cfg)}
	close(c.done)
	c.Dial(core.Dial{Link: 1, Fresh: true})
	return c
}

// Dial drops the present link, or the attempt at one, and starts the next. Each call
// has a goroutine that waits for the one before it, so they use the dialer in turn.
func (c *Client) Dial(d core.Dial) {
	c.cancel()
	ctx, cancel := context.WithCancel(context.Background())
	previous, done := c.done, make(chan struct{})
	c.cancel, c.done = cancel, done
	go func() {
		defer close(done)
		<-previous
		l := c.dialer.connect(ctx, d)
		if l != nil {
			c.link.Store(l)
			l.start()
			<-ctx.Done()
			l.close()
			c.dialer.onLinkEnd(l)
		}
	}()
}

// Send puts requests on a link. If that link is gone, they are dropped: no
// request ever crosses from one connection to the next.
func (c *Client) Send(s core.Send) {
	if l := c.link.Load(); l != nil && l.up.Link == s.Link {
		l.submit(s.Requests)
	}
}

// Failures names each server that could not be reached, and why.
func (c *Client) Failures() error { return c.dialer.failures() }

// Abandon is Close, except that the ZooKeeper session is left to expire.
func (c *Client) Abandon() {
	c.cancel()
	<-c.done
	c.stopRenewing()
}

// Close ends the ZooKeeper session if a server answers before ctx ends, and
// waits for the Client's goroutines. It reports whether a server answered. No Dial
// may follow it.
func (c *Client) Close(ctx context.Context) (ended bool) {
	defer c.stopRenewing()
	l := c.link.Load()
	if l != nil {
		l.endSession(ctx)
	}
	c.cancel()
	<-c.done
	return l != nil && l.endedSession || c.dialer.endSession(ctx)
}
