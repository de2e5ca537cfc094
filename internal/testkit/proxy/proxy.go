// Package proxy stands between ZooKeeper's clients and its servers, and breaks
// the network on cue: it cuts, blackholes, delays and throttles connections,
// and lets a hook decide the fate of each frame.
//
// A proxy that is reached through Dial, and whose own dialer opens no socket,
// works under testing/synctest.
package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/tenure-go/tenure/internal/testkit/memnet"
)

// ErrCut is Dial's error while the proxy is cut or closed.
var ErrCut = errors.New("connection refused: the proxy is cut")

// Dialer opens the proxy's connections to servers.
type Dialer func(ctx context.Context, network, addr string) (net.Conn, error)

// Direction is the way that bytes travel.
type Direction int

// The two directions, and their union.
const (
	ToServer Direction = 1 << iota
	ToClient
	BothWays = ToServer | ToClient
)

// Proxy applies one set of faults to all the connections that go through it.
// Its methods are safe for concurrent use.
type Proxy struct {
	dial    Dialer
	opaque  bool
	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	workers sync.WaitGroup
	hooks   atomic.Pointer[[]*Hook] // replaced under mu, never changed
	replied atomic.Int64

	mu         sync.Mutex
	changed    sync.Cond // signals every change to what mu guards
	links      map[*link]struct{}
	listeners  []net.Listener
	cut        bool
	expiring   int // counts running calls of Expire, which refuse connections even after Heal
	blackholed Direction
	session    Session

	speeds       [BothWays]speed // by direction
	speedChanged chan struct{}   // closed and replaced when speeds changes
}

// New returns a proxy that reaches servers through dial, or over TCP if that is
// nil. It passes on unseen any stream that isn't ZooKeeper's client protocol in
// the clear, such as TLS. The caller must Close it.
func New(dial Dialer) *Proxy {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	p := &Proxy{dial: dial, links: map[*link]struct{}{}, speedChanged: make(chan struct{})}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.changed.L = &p.mu
	p.hooks.Store(new([]*Hook))
	return p
}

// NewOpaque is New for a protocol that could be mistaken for frames, such as
// the one between servers. Its hooks are never called.
func NewOpaque(dial Dialer) *Proxy {
	p := New(dial)
	p.opaque = true
	return p
}

// Dial connects to the server at addr through the proxy.
func (p *Proxy) Dial(ctx context.Context, _, addr string) (net.Conn, error) {
	theirs, ours := memnet.Pipe()
	if err := p.connect(ctx, ours, addr); err != nil {
		return nil, err
	}
	return theirs, nil
}

// Listen returns a loopback address that leads to the server at addr through
// the proxy. A connection that Dial would refuse is accepted and closed.
func (p *Proxy) Listen(addr string) (string, error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("starting a proxy for %s: %w", addr, err)
	}
	p.update(func() { p.listeners = append(p.listeners, ln) })
	p.workers.Go(func() {
		for {
			client, err := ln.Accept()
			if err != nil {
				return
			}
			p.workers.Go(func() {
				if p.connect(p.ctx, client, addr) != nil {
					_ = client.Close()
				}
			})
		}
	})
	return ln.Addr().String(), nil
}

func (p *Proxy) connect(ctx context.Context, client net.Conn, addr string) error {
	p.mu.Lock()
	refusing := p.refusing()
	p.mu.Unlock()
	if refusing {
		return ErrCut
	}
	server, err := p.dial(ctx, "tcp", addr)
	if err != nil {
		return err
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	if p.refusing() {
		_ = server.Close()
		return ErrCut
	}
	p.links[startLink(p, client, server, addr)] = struct{}{}
	return nil
}

func (p *Proxy) refusing() bool { return p.cut || p.expiring > 0 || p.ctx.Err() != nil }

// update runs change under the lock, and wakes all that wait for a change.
func (p *Proxy) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

func (p *Proxy) closeLinks() {
	for l := range p.links {
		l.closeLocked()
	}
}

// Replied returns how many bytes have come from servers.
func (p *Proxy) Replied() int64 { return p.replied.Load() }

// Cut closes every connection, losing what is on its way, and refuses new ones
// until Heal.
func (p *Proxy) Cut() {
	p.update(func() {
		p.cut = true
		p.closeLinks()
	})
}

// Disconnect closes every connection, but lets new ones in.
func (p *Proxy) Disconnect() { p.update(p.closeLinks) }

// Blackhole passes nothing in direction d until Heal, not even a close, on
// open connections and new ones. Then, as with TCP, what was sent arrives late.
func (p *Proxy) Blackhole(d Direction) { p.update(func() { p.blackholed |= d }) }

// Heal ends a cut and a blackhole. Hooks, delays and throttles stay.
func (p *Proxy) Heal() { p.update(func() { p.cut, p.blackholed = false, 0 }) }

// Close cuts the proxy for good, and waits for its goroutines.
func (p *Proxy) Close() {
	p.update(func() {
		p.cancel()
		p.closeLinks()
		for _, ln := range p.listeners {
			_ = ln.Close()
		}
	})
	p.workers.Wait()
}
