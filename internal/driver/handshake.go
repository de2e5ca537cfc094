package driver

import (
	"errors"
	"fmt"
	"net"

	"github.com/tenure-go/tenure/internal/wire"
)

var errExpired = errors.New("session expired")

// handshake opens or resumes the session on s, and authenticates.
func (d *dialer) handshake(s *socket) error {
	// A resume asks for the timeout that the session already has. We could not rely on a
	// longer one, and it would only keep our nodes for longer after a crash.
	hello := wire.Hello{LastZxid: d.lastZxid, Timeout: d.session.Timeout, Session: d.session.Session, Password: d.session.Password}
	if hello.Session == 0 {
		hello.Timeout, hello.Password = d.cfg.Timeout, make([]byte, 16)
	}
	body, err := exchange(s, hello.Frame())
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
	if s.auth != nil {
		if body, err = exchange(s, s.auth.Request()); err != nil {
			return err
		}
		if err := s.auth.Finish(s, body); err != nil {
			return err
		}
		s.identities = append(s.identities, s.auth.Identities()...)
	}
	d.session = welcome
	return nil
}

// exchange writes one frame of a handshake, and returns the body of the reply.
func exchange(conn net.Conn, request []byte) (body []byte, err error) {
	if _, err := conn.Write(request); err != nil {
		return nil, err
	}
	frame, err := wire.ReadFrame(conn, wire.MaxHandshake)
	if errors.Is(err, wire.ErrMalformed) {
		return nil, fmt.Errorf("not a ZooKeeper server: %w", err)
	}
	if err != nil {
		return nil, err
	}
	return frame[4:], nil
}
