package zkreal

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/wire"
)

// route carries the connections that one server opens to another. Each server's
// config names its peers by their routes' addresses, so any pair can be cut apart.
type route struct {
	from, to int // indexes in Servers
	proxy    *proxy.Proxy
	cut      bool // guarded by the cluster's lock
}

// routeFrom starts the routes from s, and returns the lines of its config that
// name the ensemble.
func (c *Cluster) routeFrom(s *Server, cfg Config) ([]string, error) {
	if len(c.Servers) == 1 && !cfg.Quorum {
		return nil, nil
	}
	lines := []string{fmt.Sprintf("server.%d=%s:%d", s.id, address(s.ports.quorum), s.ports.election)}
	for _, peer := range c.Servers {
		if peer == s {
			continue
		}
		p := proxy.NewOpaque(peer.dialAsPeer)
		c.routes = append(c.routes, route{from: s.id - 1, to: peer.id - 1, proxy: p})
		quorum, err := p.Listen(address(peer.ports.quorum))
		if err != nil {
			return nil, err
		}
		election, err := p.Listen(address(peer.ports.election))
		if err != nil {
			return nil, err
		}
		_, electionPort, err := net.SplitHostPort(election)
		if err != nil {
			return nil, err
		}
		lines = append(lines, fmt.Sprintf("server.%d=%s:%s", peer.id, quorum, electionPort))
	}
	return lines, nil
}

// dialAsPeer connects a route to the quorum or election port of s.
func (s *Server) dialAsPeer(ctx context.Context, network, addr string) (net.Conn, error) {
	var dialer net.Dialer
	conn, err := dialer.DialContext(ctx, network, addr)
	if err == nil && addr == address(s.ports.election) {
		return &electionConn{Conn: conn}, nil
	}
	// A follower often dials before its new leader listens. It would try again if
	// refused, but the route has already accepted it, so we must.
	for tries := 0; err != nil && addr == address(s.ports.quorum) && tries < 100 && ctx.Err() == nil; tries++ {
		time.Sleep(10 * time.Millisecond)
		conn, err = dialer.DialContext(ctx, network, addr)
	}
	return conn, err
}

// electionConn strips the sender's address from an election connection's
// greeting. A peer with a higher id hangs up and calls back, and would call that
// address, past the route. Given only an id, it looks in its own config.
type electionConn struct {
	net.Conn
	greeted atomic.Bool
}

func (c *electionConn) Write(b []byte) (int, error) {
	if c.greeted.Swap(true) {
		return c.Conn.Write(b)
	}
	// The greeting is sent in one write: a version, the id, the address.
	d := wire.NewDecoder(b)
	d.Int64()
	d.Int64()
	d.Bytes()
	if d.Err() != nil {
		return 0, d.Err()
	}
	if _, err := c.Conn.Write(append(b[8:16:16], b[len(b)-d.Len():]...)); err != nil {
		return 0, err
	}
	return len(b), nil
}

// Sever blackholes all traffic between servers i and j. Their clients can
// still reach them.
func (c *Cluster) Sever(i, j int) {
	c.cutRoutes(func(r route) bool { return r.joins(i, j) })
}

// Isolate severs server i from all the others.
func (c *Cluster) Isolate(i int) {
	c.cutRoutes(func(r route) bool { return r.from == i || r.to == i })
}

func (c *Cluster) cutRoutes(chosen func(route) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, r := range c.routes {
		if chosen(r) {
			r.proxy.Blackhole(proxy.BothWays)
			c.routes[i].cut = true
		}
	}
}

// Rejoin undoes every Sever and Isolate. Follow it with Await to know that the
// servers have found each other.
func (c *Cluster) Rejoin() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, r := range c.routes {
		r.proxy.Heal()
		c.routes[i].cut = false
	}
}

func (c *Cluster) linked(i, j int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.routes {
		if r.joins(i, j) && r.cut {
			return false
		}
	}
	return true
}

func (r route) joins(i, j int) bool { return r.from == i && r.to == j || r.from == j && r.to == i }
