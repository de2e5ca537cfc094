package driver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/wire"
)

const (
	minBackoff = 5 * time.Millisecond
	maxBackoff = time.Second
	maxSpacing = 250 * time.Millisecond
)

var errNoAnswer = errors.New("no answer")

// dialer finds a server and shakes hands with it. One goroutine uses it, but
// any may call failures.
type dialer struct {
	cfg      Config
	next     int          // the server to try next
	session  wire.Welcome // as last granted
	lastZxid int64
	lastUp   time.Time
	spacing  time.Duration // the least time from one link's start to the next

	mu   sync.Mutex
	errs []error // by server
}

func (d *dialer) init(cfg Config) {
	if cfg.Dial == nil {
		cfg.Dial = dialTCP
	}
	if cfg.Digest == nil {
		cfg.Digest = func() (string, error) { return "", nil }
	}
	d.cfg, d.errs = cfg, make([]error, len(cfg.Servers))
	d.next = rand.N(len(cfg.Servers)) // spreads clients over the ensemble
	// Until a server grants a timeout, this one only paces the attempts.
	d.session.Timeout = min(max(cfg.Timeout, time.Second), 10*time.Second)
}

// connect tries the servers in turn until one gives a link, one says that the
// session has expired, or ctx ends.
func (d *dialer) connect(ctx context.Context, order core.Dial) (*link, bool) {
	if order.Fresh {
		// A wiped server refuses for ever a client that has seen a later zxid.
		d.session, d.lastZxid = wire.Welcome{Timeout: d.session.Timeout}, 0
	}
	timeout := d.session.Timeout
	// A mute server must leave time for the others before the session expires.
	patience := timeout / time.Duration(max(len(d.cfg.Servers), 3))
	pause, backoff := d.spacing-time.Since(d.lastUp), minBackoff
	for sleep(ctx, pause) {
		for range d.cfg.Servers {
			i := d.rotate()
			l, err := d.attempt(ctx, d.cfg.Servers[i], patience)
			switch {
			case err == nil:
				l.id, d.lastUp = order.Link, time.Now()
				return l, true
			case ctx.Err() != nil:
				return nil, false
			case errors.Is(err, errExpired):
				d.cfg.Post(core.Expired{Link: order.Link})
				return nil, false
			}
			d.mu.Lock()
			d.errs[i] = err
			d.mu.Unlock()
		}
		d.cfg.Unreachable(d.failures())
		pause = backoff/2 + rand.N(backoff/2)
		backoff = max(minBackoff, min(2*backoff, timeout/10, maxBackoff))
		if d.session.Session == 0 {
			patience = min(2*patience, timeout) // with no session at stake, a slow server will do
		}
	}
	return nil, false
}

func (d *dialer) rotate() (server int) {
	server, d.next = d.next, (d.next+1)%len(d.cfg.Servers)
	return server
}

// learnFrom takes note of a link that has ended. If links keep breaking under a
// request, that request may be the cause, and redials must not flood the server.
func (d *dialer) learnFrom(l *link) {
	d.lastZxid = max(d.lastZxid, l.lastZxid)
	if !l.choked || time.Since(d.lastUp) > maxSpacing {
		d.spacing = 0
	}
	d.spacing = max(minBackoff, min(2*d.spacing, d.session.Timeout/20, maxSpacing))
}

// endSession tries each server once, only to close the session. Otherwise a
// program that exits just after a blip leaves its nodes for a whole timeout.
func (d *dialer) endSession(ctx context.Context) {
	for range d.cfg.Servers {
		if d.session.Session == 0 || ctx.Err() != nil {
			return
		}
		l, err := d.attempt(ctx, d.cfg.Servers[d.rotate()], d.session.Timeout)
		if err == nil {
			l.start()
			l.close(ctx)
		}
		if err == nil || errors.Is(err, errExpired) {
			return
		}
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		t := time.NewTimer(d)
		defer t.Stop()
		select {
		case <-t.C:
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

func (d *dialer) failures() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var all error
	for i, err := range d.errs {
		if err == nil {
			err = errNoAnswer
		}
		err = fmt.Errorf("%s: %w", d.cfg.Servers[i], err)
		if all != nil {
			err = fmt.Errorf("%w; %w", all, err)
		}
		all = err
	}
	return all
}

func (d *dialer) attempt(ctx context.Context, server string, patience time.Duration) (*link, error) {
	digest, err := d.cfg.Digest()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	raw, err := d.cfg.Dial(ctx, "tcp", server)
	if err != nil {
		return nil, err
	}
	conn := raw
	if d.cfg.TLS != nil {
		cfg := d.cfg.TLS.Clone()
		if cfg.ServerName == "" {
			cfg.ServerName, _, _ = net.SplitHostPort(server)
		}
		conn = tls.Client(raw, cfg)
	}

	keep := context.AfterFunc(ctx, func() { _ = raw.Close() })
	sent := d.cfg.Now()
	err = d.handshake(conn, digest)
	if !keep() {
		err = fmt.Errorf("%w to the handshake within %v", errNoAnswer, patience.Round(time.Millisecond))
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("it closed the connection during the handshake")
	}
	if err != nil {
		_ = raw.Close()
		return nil, err
	}
	return newLink(&d.cfg, raw, conn, d.session, core.LinkUp{
		Session: d.session.Session, Timeout: d.session.Timeout, Sent: sent, Server: server,
	}), nil
}

// dialTCP resolves the name at every dial, and tries its addresses in random
// order: one name may stand for a whole ensemble, whose first server is the bad one.
func dialTCP(ctx context.Context, network, addr string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		return nil, err
	}
	for tried, i := range rand.Perm(len(ips)) {
		var d net.Dialer
		if deadline, ok := ctx.Deadline(); ok {
			d.Timeout = time.Until(deadline) / time.Duration(len(ips)-tried)
		}
		if conn, err = d.DialContext(ctx, network, net.JoinHostPort(ips[i], port)); err == nil {
			break
		}
	}
	return conn, err
}
