package zkclient

import (
	"context"
	"io"
	"log"
	"net"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
)

// StockTimeout is a session timeout that a busy machine won't run into.
const StockTimeout = 10 * time.Second

// Stock is a connection of go-zookeeper/zk that logs nothing and leaves no goroutine.
type Stock struct {
	*zk.Conn
	events <-chan zk.Event
}

// ConnectStock starts to connect to one of servers through dial. The first
// request waits for the session.
func ConnectStock(servers []string, timeout time.Duration, dial Dialer) (*Stock, error) {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	conn, events, err := zk.Connect(servers, timeout,
		zk.WithLogger(log.New(io.Discard, "", 0)),
		zk.WithHostProvider(&hosts{}),
		zk.WithDialer(func(network, addr string, timeout time.Duration) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(context.Background(), timeout)
			defer cancel()
			return dial(ctx, network, addr)
		}))
	if err != nil {
		return nil, err
	}
	return &Stock{conn, events}, nil
}

// Close closes the session, and waits for the driver's goroutines.
func (c *Stock) Close() {
	c.Conn.Close()
	for range c.events { // closed by the last of them
	}
}

// hosts takes the servers in turn, as the driver's own provider does, but looks
// up no name, since a server in memory has none.
type hosts struct {
	addrs    []string
	turn     atomic.Int64
	failures atomic.Int64 // attempts since the last success
}

func (h *hosts) Init(addrs []string) error {
	h.addrs = addrs
	return nil
}

func (h *hosts) Len() int { return len(h.addrs) }

func (h *hosts) Next() (addr string, retryStart bool) {
	n, failures := int64(len(h.addrs)), h.failures.Add(1)-1
	return h.addrs[h.turn.Add(1)%n], failures > 0 && failures%n == 0
}

func (h *hosts) Connected() { h.failures.Store(0) }
