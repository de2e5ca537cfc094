package driver

import (
	"errors"
	"fmt"
	"net"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/wire"
)

var errExpired = errors.New("session expired")

// handshake opens or resumes the session on conn, and authenticates.
func (d *dialer) handshake(conn net.Conn, digest string) error {
	// A resume asks for the timeout that it had, since a longer one would not be
	// relied on, and would only keep our nodes for longer after a crash.
	hello := wire.Hello{LastZxid: d.lastZxid, Timeout: d.session.Timeout, Session: d.session.Session, Password: d.session.Password}
	if hello.Session == 0 {
		hello.Timeout, hello.Password = d.cfg.Timeout, make([]byte, 16)
	}
	body, err := exchange(conn, hello.Frame())
	if err != nil {
		return err
	}
	welcome, err := wire.ParseWelcome(body)
	switch {
	case err != nil:
		return fmt.Errorf("not a ZooKeeper handshake: %w", err)
	case hello.Session != 0 && welcome.Session != hello.Session:
		return errExpired
	case welcome.Session == 0:
		return errors.New("it refused to open a session")
	}
	if digest != "" {
		if err := authenticate(conn, digest); err != nil {
			return err
		}
	}
	d.session = welcome
	return nil
}

func authFrame(digest string) []byte {
	var e wire.Encoder
	e.Int32(wire.XidAuth)
	e.Int32(int32(wire.OpAuth))
	e.Int32(0)
	e.Text("digest")
	e.Text(digest)
	return e.Frame()
}

func authenticate(conn net.Conn, digest string) error {
	body, err := exchange(conn, authFrame(digest))
	if err != nil {
		return err
	}
	d := wire.NewDecoder(body)
	switch h := d.Header(); {
	case d.Err() != nil || h.Xid != wire.XidAuth:
		return fmt.Errorf("%w in the reply to our credentials", wire.ErrMalformed)
	case h.Code != wire.OK:
		return fmt.Errorf("%w: the server answered our credentials with: %s", core.ErrNoAuth, h.Code)
	}
	return nil
}

func exchange(conn net.Conn, frame []byte) (body []byte, err error) {
	if _, err := conn.Write(frame); err != nil {
		return nil, err
	}
	frame, err = wire.ReadFrame(conn, wire.MaxHandshake)
	if errors.Is(err, wire.ErrMalformed) {
		return nil, fmt.Errorf("not a ZooKeeper server: %w", err)
	}
	if err != nil {
		return nil, err
	}
	return frame[4:], nil
}
