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

func closeFrame() []byte { return newRequest(xidClose, wire.OpClose).Frame() }

// lastHello resumes a session in order to close it. That restarts the session's timeout, so
// it asks for a short one. A close that is then lost, or is refused along with our
// credentials, does not keep the session's nodes for long.
//
// Like any resume it gives the last zxid that the session saw. A server that has been wiped then
// turns it away, and that server may have given the same ID and password to another.
func lastHello(session wire.Welcome, lastZxid int64) []byte {
	return wire.Hello{LastZxid: lastZxid, Timeout: time.Second, Session: session.Session, Password: session.Password}.Frame()
}

// endSession tries each server once, only to close the session. Otherwise a
// program that exits just after a blip leaves its nodes for a whole timeout.
func (d *dialer) endSession(ctx context.Context) (answered bool) {
	session, auth := d.session, d.cfg.Auth
	if session.Session == 0 {
		session, auth = d.unused, Auth{} // our credentials have failed there already
	}
	for range d.cfg.Servers {
		if session.Session == 0 || ctx.Err() != nil {
			break
		}
		_, err := d.sendClose(ctx, d.cfg.Servers[d.rotate()], auth, session, d.lastZxid, session.Timeout)
		if err == nil {
			return d.session.Session != 0
		}
	}
	return false
}

// sendClose resumes a session and closes it in one write, so that it works even on a link
// where no answer gets back in time. SASL has to wait for answers. If none comes, it is
// the short timeout of lastHello that ends the session. The error is nil if the server answered.
//
// If d.confirmsClose is set, it always waits for each answer, and so knows whether the session has ended.
func (d *dialer) sendClose(ctx context.Context, server string, auth Auth, session wire.Welcome, lastZxid int64, patience time.Duration) (sent bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	proof, err := auth.prepare(ctx, server)
	if err != nil {
		return false, err
	}
	s, err := d.open(ctx, server)
	if err != nil {
		return false, err
	}
	defer s.raw.Close()
	keep := s.closeAt(ctx)
	inOneWrite := auth.SASL == nil && !d.confirmsClose
	frames := lastHello(session, lastZxid)
	if inOneWrite {
		for _, c := range proof.credentials {
			frames = append(frames, c.frame()...)
		}
		frames = append(frames, closeFrame()...)
	}
	_, err = s.Write(frames)
	sent = err == nil
	switch {
	case sent && inOneWrite:
		// Wait for the server to hang up. If we did so first, it might not read the close.
		n, _ := io.Copy(io.Discard, io.LimitReader(s, maxAuthReply))
		if n == 0 {
			err = errNoAnswer
		}
	case sent:
		err = finishClose(s, proof, session)
	}
	kept := keep()
	if !kept && err != nil {
		return sent, errNoAnswer
	}
	return sent, err
}

// CloseSession ends the session of a process that has died, and returns nil once a server
// has said that it is gone. It tries each server in turn, beginning and ending with first.
func CloseSession(ctx context.Context, cfg Config, first string, dead wire.Welcome) (err error) {
	d := newDialer(cfg)
	d.confirmsClose = true
	d.next = max(0, slices.Index(cfg.Servers, first))
	patience := d.session.Timeout / time.Duration(max(len(cfg.Servers)+1, 3))
	for range len(cfg.Servers) + 1 {
		server := cfg.Servers[d.rotate()]
		_, err = d.sendClose(ctx, server, cfg.Auth, dead, 0, patience)
		if err == nil {
			return nil
		}
		err = fmt.Errorf("%s: %w", server, explainHangUp(err))
		if ctx.Err() != nil {
			break
		}
	}
	return err
}

// finishClose follows lastHello, and returns nil if the session has ended.
func finishClose(s *socket, p proof, session wire.Welcome) error {
	_, err := readWelcome(s, session.Session)
	switch {
	case errors.Is(err, errExpired):
		return nil
	case err != nil:
		return err
	}
	if err := p.present(s); err != nil {
		return err
	}
	code, _, err := ask(s, closeFrame(), xidClose)
	if err == nil && code != wire.OK && code != wire.SessionExpired {
		return fmt.Errorf("the server answered our close with: %s", code)
	}
	return err
}
