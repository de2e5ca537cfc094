package driver

import (
	"context"
	"io"
	"math"
	"time"

	"github.com/tenure-go/tenure/internal/wire"
)

// xidClose is a request id that the driver would reach only after 2³¹ requests on
// one link. Its reply would then cost that link, and no more.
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
		if d.session.Session == 0 || ctx.Err() != nil ||
			d.sendClose(ctx, d.cfg.Servers[d.rotate()], d.session, d.session.Timeout) == closeAnswered {
			return
		}
	}
}

// closeProgress is how far an attempt to close a session got.
type closeProgress int

const (
	closeUnsent closeProgress = iota
	closeSent
	closeAnswered
)

// sendClose resumes a session and closes it in one write, so that it works also
// where no answer gets back in time.
func (d *dialer) sendClose(ctx context.Context, server string, session wire.Welcome, patience time.Duration) closeProgress {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s, keep, err := d.open(ctx, server)
	if err != nil {
		return closeUnsent
	}
	defer s.raw.Close()
	defer keep()
	frames := wire.Hello{Timeout: session.Timeout, Session: session.Session, Password: session.Password}.Frame()
	if s.digest != "" {
		frames = append(frames, authFrame(s.digest)...)
	}
	if _, err := s.Write(append(frames, closeFrame()...)); err != nil {
		return closeUnsent
	}
	// The server hangs up once it is done. If we did so first, it might not read on.
	if n, _ := io.Copy(io.Discard, io.LimitReader(s, 4*wire.MaxHandshake)); n == 0 {
		return closeSent
	}
	return closeAnswered
}
