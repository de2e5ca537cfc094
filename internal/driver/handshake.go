package driver

import (
	"errors"
	"fmt"
	"net"

	"github.com/tenure-go/tenure/internal/wire"
)

var (
	errExpired       = errors.New("session expired")
	errUnusedExpired = errors.New("the session of an earlier attempt has expired")
)

// handshake opens or resumes the session on conn.
func (d *dialer) handshake(conn net.Conn) (wire.Welcome, error) {
	session := d.session
	if session.Session == 0 {
		session = d.unused
	}
	// A resume asks for the timeout that the session already has. We could not rely on a
	// longer one, and it would only keep our nodes for longer after a crash.
	hello := wire.Hello{LastZxid: d.lastZxid, Timeout: session.Timeout, Session: session.Session, Password: session.Password}
	if hello.Session == 0 {
		hello.Timeout, hello.Password = d.cfg.Timeout, make([]byte, 16)
	}
	if _, err := conn.Write(hello.Frame()); err != nil {
		return wire.Welcome{}, err
	}
	welcome, err := readWelcome(conn, hello.Session)
	if d.session.Session == 0 && (err == nil || errors.Is(err, errExpired)) {
		d.unused = welcome
		if err != nil {
			err = errUnusedExpired // nothing was lost with it
		}
	}
	return welcome, err
}

// readWelcome reads the answer to a Hello for a session, which is zero for a new one.
func readWelcome(conn net.Conn, session int64) (wire.Welcome, error) {
	frame, err := wire.ReadFrame(conn, wire.MaxHandshake)
	if errors.Is(err, wire.ErrMalformed) {
		return wire.Welcome{}, fmt.Errorf("not a ZooKeeper server: %w", err)
	}
	if err != nil {
		return wire.Welcome{}, err
	}
	switch welcome, err := wire.ParseWelcome(frame[4:]); {
	case err != nil:
		return wire.Welcome{}, fmt.Errorf("not a ZooKeeper handshake: %w", err)
	case session != 0 && welcome.Session != session:
		return wire.Welcome{}, errExpired
	case welcome.Session == 0:
		return wire.Welcome{}, errors.New("it refused to open a session")
	default:
		return welcome, nil
	}
}
