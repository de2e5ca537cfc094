// Package rig connects tenure sessions to test servers, each session through a
// fault proxy of its own. It is what zktest and testenv have in common.
package rig

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

// patience bounds a wait that should be short, so that a test fails with a
// reason before it times out without one.
const patience = 30 * time.Second

// memoryAddr stands for a server with no socket. The domain is reserved, so a
// client that dials it by mistake reaches nothing.
const memoryAddr = "zktest.invalid:2181"

var errNotFirstChoice = errors.New("connection refused: the test starts this session on another server")

// TB is the part of testing.TB that a Rig needs.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
}

// Rig is the way to one server or ensemble. It is safe for concurrent use.
type Rig struct {
	t     TB
	addrs []string
	dial  proxy.Dialer

	mu      sync.Mutex
	proxies map[*tenure.Session]*proxy.Proxy
}

// New returns a Rig for the servers at addrs.
func New(t TB, addrs ...string) *Rig {
	return &Rig{t: t, addrs: addrs, dial: new(net.Dialer).DialContext, proxies: map[*tenure.Session]*proxy.Proxy{}}
}

// OnLoopback has server listen, and returns a Rig for it.
func OnLoopback(t TB, server *zkserver.Server) *Rig {
	t.Helper()
	addr, err := server.Listen()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return New(t, addr)
}

// InMemory returns a Rig that reaches server without a socket.
func InMemory(t TB, server *zkserver.Server) *Rig {
	r := New(t, memoryAddr)
	r.dial = server.Dial
	return r
}

// Addr returns the connect string.
func (r *Rig) Addr() string { return strings.Join(r.addrs, ",") }

// Addrs returns the servers' addresses.
func (r *Rig) Addrs() []string { return slices.Clone(r.addrs) }

// Dial connects to a server with no proxy between.
func (r *Rig) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	return r.dial(ctx, network, addr)
}

// Connect opens a session that closes when t ends.
func (r *Rig) Connect(t TB, opts ...tenure.Option) *tenure.Session {
	t.Helper()
	return r.connect(t, r.Addr(), "", opts)
}

// ConnectTo is Connect for a session that starts on server i. It can move later.
func (r *Rig) ConnectTo(t TB, i int, opts ...tenure.Option) *tenure.Session {
	t.Helper()
	return r.connect(t, r.Addr(), r.addrs[i], opts)
}

// ConnectString is Connect with another connect string, such as one with a chroot.
func (r *Rig) ConnectString(t TB, servers string, opts ...tenure.Option) *tenure.Session {
	t.Helper()
	return r.connect(t, servers, "", opts)
}

func (r *Rig) connect(t TB, servers, first string, opts []tenure.Option) *tenure.Session {
	t.Helper()
	p := proxy.New(r.dial)
	t.Cleanup(p.Close)
	var connected atomic.Bool
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		if first != "" && addr != first && !connected.Load() {
			return nil, errNotFirstChoice
		}
		return p.Dial(ctx, network, addr)
	}

	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	s, err := tenure.Connect(ctx, servers, append(slices.Clip(opts), tenure.WithDialer(dial))...)
	if err != nil {
		t.Fatalf("zktest: %v", err)
	}
	connected.Store(true)
	t.Cleanup(func() { _ = s.Close() }) // a test may well end with its session cut off

	r.mu.Lock()
	defer r.mu.Unlock()
	r.proxies[s] = p
	return s
}

// Proxy returns the proxy that s is behind.
func (r *Rig) Proxy(s *tenure.Session) *proxy.Proxy {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.proxies[s]
	if p == nil {
		r.t.Fatalf("zktest: the session was not made by this server's Connect")
	}
	return p
}

// Cut closes the connection of s, and refuses new ones until Heal.
func (r *Rig) Cut(s *tenure.Session) { r.Proxy(s).Cut() }

// Blackhole passes nothing to or from s until Heal.
func (r *Rig) Blackhole(s *tenure.Session) { r.Proxy(s).Blackhole(proxy.BothWays) }

// Heal undoes Cut and Blackhole.
func (r *Rig) Heal(s *tenure.Session) { r.Proxy(s).Heal() }

// Expire returns once the server has ended the ZooKeeper session of s.
func (r *Rig) Expire(s *tenure.Session) {
	r.t.Helper()
	r.expire(r.Proxy(s).Expire)
}

// ExpireSilently is Expire with a blackhole, which keeps the news from s until Heal.
func (r *Rig) ExpireSilently(s *tenure.Session) {
	r.t.Helper()
	r.expire(r.Proxy(s).ExpireSilently)
}

func (r *Rig) expire(how func(ctx context.Context, servers ...string) error) {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if err := how(ctx, r.addrs...); err != nil {
		r.t.Fatalf("zktest: %v", err)
	}
}

// ServerOf returns the index of the server that last accepted s, or -1 if s is
// between ZooKeeper sessions.
func (r *Rig) ServerOf(s *tenure.Session) int {
	granted := r.Proxy(s).Session()
	if granted.Session == 0 {
		return -1
	}
	return slices.Index(r.addrs, granted.Server)
}
