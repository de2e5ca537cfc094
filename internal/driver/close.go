package driver

import (
	"context"
	"io"
	"math"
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
func (d *dialer) endSession(ctx context.Context) {
	for range d.cfg.Servers {
		if d.session.Session == 0 || ctx.Err() != nil {
			return
		}
		if _, answered := d.sendClose(ctx, d.cfg.Servers[d.rotate()], d.session, d.session.Timeout); answered {
			return
		}
	}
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
