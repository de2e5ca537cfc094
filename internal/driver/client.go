// Package driver is the one adapter around go-zookeeper/zk. It turns the
// driver's blocking calls into messages, in the order the server sent them.
//
// The driver encodes requests, decodes replies and pings. It is trusted with
// nothing else, because left alone it opens a new session after an expiry and
// runs queued requests in it, sleeps a second between dials, resolves names
// once, leaks and races over watches, deadlocks while it resends credentials,
// and panics on a short frame. So each connection gets a zk.Conn of its own,
// over a net.Conn of ours (link.go) that never fails and passes only frames
// that it has checked. Dialling, handshakes and watches are ours.
package driver

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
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
	Digest  func() (string, error)                                            // gives "user:password" at each dial; nil for none
	ACL     []wire.ACL                                                        // for every node created

	// These are called from several goroutines, and must not block.
	Now  func() core.Time
	Post func(core.Input)
	// Unreachable is called when every server has failed in turn. The error
	// wraps core.ErrNoAuth if one refused the credentials.
	Unreachable func(error)
}

// Client keeps one link at a time to an ensemble. Only Close blocks.
type Client struct {
	dialer dialer
	orders chan order
	done   chan struct{}

	mu     sync.Mutex
	cancel context.CancelFunc // of the last order
	link   *link
}

type order struct {
	core.Dial
	ctx context.Context // ends when the next order is given
}

// Start returns a Client that is dialling link 1.
func Start(cfg Config) *Client {
	c := &Client{orders: make(chan order, 1), done: make(chan struct{}), cancel: func() {}}
	c.dialer.init(cfg)
	c.Dial(core.Dial{Link: 1, Fresh: true})
	go c.run()
	return c
}

// Dial drops the present link, or the attempt at one, and starts the next.
func (c *Client) Dial(d core.Dial) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cancel()
	select {
	case skipped := <-c.orders:
		d.Fresh, d.CloseOld = d.Fresh || skipped.Fresh, d.CloseOld || skipped.CloseOld
	default:
	}
	var ctx context.Context
	ctx, c.cancel = context.WithCancel(context.Background())
	c.orders <- order{Dial: d, ctx: ctx}
}

// Send puts requests on a link. If that link is gone, they are dropped: no
// request ever crosses from one connection to the next.
func (c *Client) Send(s core.Send) {
	if l := c.current(); l != nil && l.id == s.Link {
		l.submit(s.Requests)
	}
}

// Failures names each server that could not be reached, and why.
func (c *Client) Failures() error { return c.dialer.failures() }

// Close ends the ZooKeeper session if a server answers before ctx ends, and
// waits for the Client's goroutines. No Dial may follow it.
func (c *Client) Close(ctx context.Context) {
	l := c.current()
	if l != nil {
		l.endSession(ctx)
	}
	c.mu.Lock()
	c.cancel()
	close(c.orders)
	c.mu.Unlock()
	<-c.done
	if l == nil || !l.endedSession {
		c.dialer.endSession(ctx)
	}
}

func (c *Client) current() *link {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.link
}

func (c *Client) run() {
	defer close(c.done)
	for o := range c.orders {
		l, ok := c.dialer.connect(o.ctx, o.Dial)
		if !ok {
			continue
		}
		c.mu.Lock()
		c.link = l
		c.mu.Unlock()
		l.start()
		<-o.ctx.Done()
		l.close()
		c.dialer.learnFrom(l)
	}
}
