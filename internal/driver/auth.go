package driver

import (
	"fmt"
	"net"
	"strings"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/wire"
)

// An Authenticator proves to a server who we are, right after the handshake and before
// any other request. Config.Auth is asked for one at each dial, so it serves one connection.
type Authenticator interface {
	// Request returns the frame that opens the exchange. It is apart from Finish so that
	// sendClose can write it without waiting for any reply.
	Request() []byte
	// Finish checks the body of the reply to that frame, and does any further rounds on
	// conn. Its error wraps core.ErrNoAuth if the server refused the credentials.
	Finish(conn net.Conn, reply []byte) error
	// Identities says which identities the exchange adds to the connection.
	Identities() Identities
}

// Digest is the Authenticator for ZooKeeper's digest scheme. It holds "user:password".
type Digest string

// Request returns an auth packet with the credentials.
func (d Digest) Request() []byte {
	var e wire.Encoder
	e.Int32(wire.XidAuth)
	e.Int32(int32(wire.OpAuth))
	e.Int32(0)
	e.Text("digest")
	e.Text(string(d))
	return e.Frame()
}

// Finish checks the reply. The digest scheme has only one round.
func (Digest) Finish(_ net.Conn, reply []byte) error {
	d := wire.NewDecoder(reply)
	switch h := d.Header(); {
	case d.Err() != nil || h.Xid != wire.XidAuth:
		return fmt.Errorf("%w in the reply to our credentials", wire.ErrMalformed)
	case h.Code != wire.OK:
		return fmt.Errorf("%w: the server answered our credentials with: %s", core.ErrNoAuth, h.Code)
	}
	return nil
}

// Identities returns one identity, whose name is the user and a hash of the password.
func (d Digest) Identities() Identities {
	const longestHash = 88 // 512 bits in base64; the server chooses the algorithm
	user, _, _ := strings.Cut(string(d), ":")
	return Identities{len("digest") + len(user) + 1 + longestHash}
}
