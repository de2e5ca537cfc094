package driver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/tenure-go/tenure/internal/wire"
)

// xidClose is the request ID of our own close. The zk.Conn would use it only after 2³¹
// requests on one link. We would mistake that reply for a close, and lose only the link.
const xidClose = math.MaxInt32

func closeFrame() []byte {
	var e wire.Encoder
	e.Int32(xidClose)
	e.Int32(int32(wire.OpClose))
	return e.Frame()
}

// endSession tries each server once, only to close the session. Otherwise a
// program that exits just after a blip leaves its nodes for a whole timeout.
func (d *dialer) endSession(ctx context.Context) (answered bool) {
	for range d.cfg.Servers {
		if d.session.Session == 0 || ctx.Err() != nil {
			break
		}
		if _, answered := d.sendClose(ctx, d.cfg.Servers[d.rotate()], d.session, d.session.Timeout); answered {
			return true
		}
	}
	return false
}

// sendClose resumes a session and closes it in one write, so that it works even on a
// link where no answer gets back in time.
func (d *dialer) sendClose(ctx context.Context, server string, session wire.Welcome, patience time.Duration) (sent, answered bool) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s, keep, err := d.open(ctx, server)
	if err != nil {
		return false, false
	}
	defer s.raw.Close()
	defer keep()
	frames := wire.Hello{Timeout: session.Timeout, Session: session.Session, Password: session.Password}.Frame()
	if s.auth != nil {
		frames = append(frames, s.auth.Request()...)
	}
	if _, err := s.Write(append(frames, closeFrame()...)); err != nil {
		return false, false
	}
	// Wait for the server to hang up. If we did so first, it might not read the close.
	n, _ := io.Copy(io.Discard, io.LimitReader(s, 4*wire.MaxHandshake))
	return true, n > 0
}

// CloseSession ends the session of a process that has died, and returns nil once a server
// has said that it is gone. It tries each server in turn, beginning and ending with first.
func CloseSession(ctx context.Context, cfg Config, first string, dead wire.Welcome) (err error) {
	d := newDialer(cfg)
	d.next = max(0, slices.Index(cfg.Servers, first))
	patience := d.session.Timeout / time.Duration(max(len(cfg.Servers)+1, 3))
	// Resuming the session restarts its timeout. With a short one, a close that is then
	// lost does not keep its nodes for long.
	dead.Timeout = time.Second
	for range len(cfg.Servers) + 1 {
		server := cfg.Servers[d.rotate()]
		if err = d.resumeAndClose(ctx, server, dead, patience); err == nil || errors.Is(err, errExpired) {
			return nil
		}
		if err = fmt.Errorf("%s: %w", server, explainHangUp(err)); ctx.Err() != nil {
			break
		}
	}
	return err
}

// resumeAndClose differs from sendClose in that it waits for each answer. So it works with
// any number of rounds of authentication, and knows whether the session has ended.
func (d *dialer) resumeAndClose(ctx context.Context, server string, session wire.Welcome, patience time.Duration) (err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s, keep, err := d.open(ctx, server)
	if err != nil {
		return err
	}
	defer s.raw.Close()
	defer func() {
		if !keep() && err != nil {
			err = errNoAnswer
		}
	}()
	d.session = session
	if err := d.handshake(s); err != nil {
		return err
	}
	body, err := exchange(s, closeFrame())
	if err != nil {
		return err
	}
	reply := wire.NewDecoder(body)
	switch h := reply.Header(); {
	case reply.Err() != nil || h.Xid != xidClose:
		return fmt.Errorf("%w in the reply to our close", wire.ErrMalformed)
	case h.Code != wire.OK && h.Code != wire.SessionExpired:
		return fmt.Errorf("the server answered our close with: %s", h.Code)
	}
	return nil
}
