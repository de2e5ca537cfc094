package driver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/wire"
)

const (
	minBackoff = 5 * time.Millisecond
	maxBackoff = time.Second
	maxSpacing = 250 * time.Millisecond
	// firstPatience bounds the first wait for a handshake, which a server that is still
	// starting may never answer.
	firstPatience = 5 * time.Second
)

var (
	errNoAnswer = errors.New("no answer")
	errNoToken  = errors.New("the SASL mechanism is still waiting for its credentials, as from a Kerberos KDC")
	errHungUp   = errors.New("it closed the connection during the handshake, as a server does that has no quorum, " +
		"expects TLS, or has maxClientCnxns connections from this address")
)

// dialer finds a server and shakes hands with it. Only one goroutine at a time may use
// it, except that any may call failures.
type dialer struct {
	cfg       Config
	next      int          // the index of the server to try next
	session   wire.Welcome // set by each handshake; a fresh dial keeps only its Timeout
	abandoned wire.Welcome // a session that was given up and is still to be closed, or zero
	unused    wire.Welcome // a new session in which no authentication has succeeded yet, or zero
	announced int64        // the last session that Config.Opened heard of
	addresses addressBook
	unflushed map[peer]bool // the servers that may still have a write of this session
	lastZxid  int64         // the highest zxid that this session has seen; set by onLinkEnd
	lastUp    time.Time     // when the last link came up
	spacing   time.Duration // the least time from one link's start to the next; set by onLinkEnd

	abandonedZxid int64 // lastZxid, as it was for the abandoned session
	confirmsClose bool  // sendClose waits for each answer; set by CloseSession

	mu   sync.Mutex
	errs []error // each server's last failure, or errNoAnswer before its first
}

func newDialer(cfg Config) *dialer {
	d := &dialer{cfg: cfg, addresses: addressBook{}, unflushed: map[peer]bool{}, errs: slices.Repeat([]error{errNoAnswer}, len(cfg.Servers))}
	if cfg.Dial == nil {
		d.cfg.Dial = d.addresses.dial
	}
	d.next = rand.N(len(cfg.Servers)) // spreads clients over the ensemble
	// Until a server grants a timeout, this one only paces the attempts.
	d.session.Timeout = min(max(cfg.Timeout, time.Second), 10*time.Second)
	return d
}

// connect tries the servers in turn until one gives a link, one says that the
// session has expired, or ctx ends. In the last two cases it returns nil. The order's
// Fresh and CloseOld take effect even if ctx has already ended.
func (d *dialer) connect(ctx context.Context, order core.Dial) *link {
	if order.CloseOld {
		d.abandoned, d.abandonedZxid = d.session, d.lastZxid
	}
	if order.Fresh {
		// A wiped server refuses for ever a client that has seen a later zxid.
		d.session, d.lastZxid = wire.Welcome{Timeout: d.session.Timeout}, 0
		clear(d.unflushed)
	}
	timeout := d.session.Timeout
	// Each server gets only a share of the timeout, so that one which never answers leaves
	// time to try the others before the session expires.
	share := timeout / time.Duration(max(len(d.cfg.Servers), d.addresses.size(), 3))
	patience := min(share, firstPatience)
	if d.session.Session == 0 {
		share = timeout // with no session at stake, a slow server will do
	}
	pause, backoff := d.spacing-time.Since(d.lastUp), minBackoff
	for sleep(ctx, pause) {
		for range d.cfg.Servers {
			i := d.rotate()
			if d.abandoned.Session != 0 {
				sent, _ := d.sendClose(ctx, d.cfg.Servers[i], d.cfg.Auth, d.abandoned, d.abandonedZxid, patience)
				if sent {
					d.abandoned = wire.Welcome{}
				}
			}
			l, err := d.attempt(ctx, order.Link, i, patience)
			switch {
			case err == nil:
				_ = d.blame(i, errNoAnswer) // its last failure says nothing about the next outage
				d.announce()
				d.lastUp, d.abandoned = time.Now(), wire.Welcome{}
				return l
			case ctx.Err() != nil:
				return nil
			case errors.Is(err, errExpired):
				d.cfg.Post(core.Expired{Link: order.Link})
				return nil
			}
			_ = d.blame(i, err)
		}
		d.cfg.Unreachable(d.failures())
		pause = backoff/2 + rand.N(backoff/2)
		backoff = max(minBackoff, min(2*backoff, timeout/10, maxBackoff))
		patience = min(2*patience, share)
	}
	return nil
}

func (d *dialer) announce() {
	if d.cfg.Opened != nil && d.announced != d.session.Session {
		d.announced = d.session.Session
		d.cfg.Opened(d.session)
	}
}

func (d *dialer) rotate() (server int) {
	server, d.next = d.next, (d.next+1)%len(d.cfg.Servers)
	return server
}

// onLinkEnd takes note of a link that has ended. If links keep breaking with a request
// unanswered, that request may be the cause. The spacing then doubles each time, so that
// redials do not flood the server.
func (d *dialer) onLinkEnd(l *link) {
	d.lastZxid = max(d.lastZxid, l.lastZxid)
	if l.lostWrite {
		d.noteLostWrite(l.peer)
	}
	if !l.brokeBusy || time.Since(d.lastUp) > maxSpacing {
		d.spacing = 0
	}
	d.spacing = max(minBackoff, min(2*d.spacing, d.session.Timeout/20, maxSpacing))
}

// sleep waits for d or the end of ctx, and reports whether ctx is still live.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// blame records why a server has not given a link, and returns the reason that it had before.
func (d *dialer) blame(server int, err error) (last error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	last, d.errs[server] = d.errs[server], err
	return last
}

func (d *dialer) failures() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	var all error
	for i, err := range d.errs {
		err = fmt.Errorf("%s: %w", d.cfg.Servers[i], err)
		if all != nil {
			err = fmt.Errorf("%w; %w", all, err)
		}
		all = err
	}
	return all
}

// socket is a connection to a server. Its net.Conn includes any TLS.
type socket struct {
	net.Conn
	raw        net.Conn   // the connection under the TLS; closing this one never blocks
	identities Identities // complete once the authentication has succeeded
	peer       peer
}

// open connects to a server.
func (d *dialer) open(ctx context.Context, server string) (s *socket, err error) {
	s = new(socket)
	s.raw, err = d.cfg.Dial(ctx, "tcp", server)
	if err != nil {
		return nil, explainHangUp(err) // a quick reset fails the dial itself
	}
	s.Conn, s.peer = s.raw, peer{server, fmt.Sprint(s.raw.RemoteAddr())}
	if d.cfg.TLS != nil {
		cfg := d.cfg.TLS()
		if cfg.ServerName == "" {
			cfg.ServerName, _, _ = net.SplitHostPort(server)
		}
		s.identities.watchTLS(cfg)
		s.Conn = tls.Client(s.raw, cfg)
	}
	return s, nil
}

// closeAt closes the socket when ctx ends, unless keep is called first and returns true.
func (s *socket) closeAt(ctx context.Context) (keep func() bool) {
	return context.AfterFunc(ctx, func() { _ = s.raw.Close() })
}

// attempt tries one server, and returns a link that is ready to be started.
func (d *dialer) attempt(ctx context.Context, id core.LinkID, i int, patience time.Duration) (*link, error) {
	server := d.cfg.Servers[i]
	greeting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	proof, err := d.prepare(greeting, i)
	if err != nil {
		return nil, err
	}
	s, err := d.openFlushed(greeting, server)
	if err != nil {
		return nil, err
	}
	sent, keep := d.cfg.Now(), s.closeAt(greeting)
	welcome, err := d.handshake(s)
	kept := keep()
	if !kept {
		err = fmt.Errorf("%w to the handshake within %v", errNoAnswer, patience.Round(time.Millisecond))
	}
	if err == nil {
		err = authenticate(ctx, s, proof, patience)
	}
	if err != nil {
		_ = s.raw.Close()
		return nil, explainHangUp(err)
	}
	d.session, d.unused = welcome, wire.Welcome{}
	return newLink(&d.cfg, s, d.session, core.LinkUp{
		Link: id, Session: d.session.Session, Timeout: d.session.Timeout, Sent: sent, Server: server,
		ACLSize: s.identities.storedSize(d.cfg.ACL),
	}), nil
}

// prepare gets the proof for a server. Whoever gives up meanwhile must not take the wait
// for that server's silence.
func (d *dialer) prepare(ctx context.Context, i int) (proof, error) {
	if d.cfg.Auth.SASL != nil {
		last := d.blame(i, errNoToken)
		defer func() { _ = d.blame(i, last) }()
	}
	return d.cfg.Auth.prepare(ctx, d.cfg.Servers[i])
}

// authenticate has a patience of its own. The server has just shown that it is alive, and the
// further round trips must not put a link out of reach that would do without them.
func authenticate(ctx context.Context, s *socket, p proof, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	keep := s.closeAt(ctx)
	err := p.present(s)
	kept := keep()
	switch {
	case !kept:
		return fmt.Errorf("%w to our credentials within %v", errNoAnswer, patience.Round(time.Millisecond))
	case errors.Is(explainHangUp(err), errHungUp):
		return errors.New("it closed the connection during the authentication")
	}
	return err
}

// explainHangUp replaces an error that only says that the server closed the connection.
func explainHangUp(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE) {
		return errHungUp
	}
	return err
}
