package driver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/wire"
)

const (
	// xidSASL is the request ID of every SASL token. No other request is in flight meanwhile.
	xidSASL = 1
	// maxAuthReply bounds the answer to a token or a credential.
	maxAuthReply = 64 << 10
	// addedToName bounds what a server adds to a name that we sent, such as a hash or a realm.
	addedToName = 256
)

// Auth says how each connection proves who we are. Its zero value is anonymous.
type Auth struct {
	Digest func() (Credential, error) // called at each dial, unless it is nil
	Others []Credential
	// SASL, unless it is nil, is the Start method of a tenure.Mechanism.
	SASL func(ctx context.Context, server string) (token []byte, next func(reply []byte) ([]byte, error), err error)
}

// A Credential is what one auth packet presents.
type Credential struct {
	Scheme string
	Secret []byte
}

// A proof is what one connection presents, right after the handshake and before any request.
type proof struct {
	credentials []Credential
	token       []byte                             // the first of the SASL exchange
	next        func(reply []byte) ([]byte, error) // nil without SASL
}

// prepare runs before the dial. So credentials that are slow to come, as from a Kerberos
// KDC, neither open a session nor keep one alive.
func (a Auth) prepare(ctx context.Context, server string) (p proof, err error) {
	if a.Digest != nil {
		digest, err := a.Digest()
		if err != nil {
			return proof{}, err
		}
		p.credentials = append(p.credentials, digest)
	}
	p.credentials = append(p.credentials, a.Others...)
	if a.SASL != nil {
		p.token, p.next, err = a.SASL(ctx, server)
		if err == nil && p.next == nil {
			err = fmt.Errorf("%w: the SASL mechanism gave no function for the server's reply", core.ErrNoAuth)
		}
	}
	return p, err
}

// present authenticates the connection. Its error wraps core.ErrNoAuth if the server refused.
// SASL goes first, so that a server which cannot prove itself is sent no other secret.
func (p proof) present(s *socket) error {
	if p.next != nil {
		sent, err := p.converse(s)
		if err != nil {
			return err
		}
		// Whatever the mechanism, the server found our name somewhere in those tokens.
		s.identities = append(s.identities, len("sasl")+sent+addedToName)
	}
	for _, c := range p.credentials {
		code, _, err := ask(s, c.frame(), wire.XidAuth)
		if err != nil {
			return err
		}
		if code != wire.OK {
			return fmt.Errorf("%w: the server answered our credentials for the scheme %q with: %s", core.ErrNoAuth, c.Scheme, code)
		}
		s.identities = append(s.identities, c.identitySize())
	}
	return nil
}

// converse carries out the SASL exchange, and returns the total size of our tokens.
func (p proof) converse(conn net.Conn) (sent int, err error) {
	// An empty token must not go out as null, on which the server's mechanism fails.
	for token, first := append([]byte{}, p.token...), true; token != nil; first = false {
		sent += len(token)
		code, reply, err := askSASL(conn, token)
		if err != nil {
			return 0, err
		}
		// The mechanism hears of a refusal too, since it knows best what may be wrong.
		token, err = p.next(reply)
		switch {
		case code == wire.OK && reply == nil && (first || err != nil):
			// Both of ZooKeeper's mechanisms answer a first token that they accept.
			return 0, refusal("the server would leave us anonymous, as one does that has no SASL or has allowSaslFailedClients", err)
		case code == wire.AuthFailed, code == wire.AuthRequired:
			return 0, refusal("the server refused our credentials", err)
		case code != wire.OK:
			return 0, fmt.Errorf("the server answered our SASL token with: %s", code)
		case err != nil:
			return 0, refusal("the exchange failed", err)
		}
	}
	return sent, nil
}

func refusal(what string, why error) error {
	if why == nil {
		return fmt.Errorf("%w: SASL: %s", core.ErrNoAuth, what)
	}
	return fmt.Errorf("%w: SASL: %s: %w", core.ErrNoAuth, what, why)
}

// askSASL sends one token. The reply is nil if the server gave none.
func askSASL(conn net.Conn, token []byte) (code wire.Code, reply []byte, err error) {
	e := newRequest(xidSASL, wire.OpSASL)
	e.Bytes(token)
	code, body, err := ask(conn, e.Frame(), xidSASL)
	if err != nil || code != wire.OK {
		return code, nil, err
	}
	reply = body.Bytes()
	if body.Err() != nil {
		return 0, nil, fmt.Errorf("%w in the reply to our SASL token", wire.ErrMalformed)
	}
	return code, reply, nil
}

// newRequest starts the frame of a request that does not go through a zk.Conn.
func newRequest(xid int32, op wire.Op) *wire.Encoder {
	e := new(wire.Encoder)
	e.Int32(xid)
	e.Int32(int32(op))
	return e
}

// ask sends a request on a connection that has no link yet, and reads the reply's header.
func ask(conn net.Conn, request []byte, xid int32) (wire.Code, *wire.Decoder, error) {
	if _, err := conn.Write(request); err != nil {
		return 0, nil, err
	}
	frame, err := wire.ReadFrame(conn, maxAuthReply)
	if err != nil && !errors.Is(err, wire.ErrMalformed) {
		return 0, nil, err
	}
	if err == nil {
		body := wire.NewDecoder(frame[4:])
		h := body.Header()
		if body.Err() == nil && h.Xid == xid {
			return h.Code, body, nil
		}
	}
	// The frame is not quoted, since a peer might have echoed a secret.
	return 0, nil, fmt.Errorf("%w after the handshake", wire.ErrMalformed)
}

func (c Credential) frame() []byte {
	e := newRequest(wire.XidAuth, wire.OpAuth)
	e.Int32(0)
	e.Text(c.Scheme)
	e.Text(string(c.Secret)) // never null
	return e.Frame()
}

// identitySize is a bound on the identity that c adds, as in Identities.
func (c Credential) identitySize() int {
	if c.Scheme != "digest" {
		return len(c.Scheme) + len(c.Secret) + addedToName
	}
	const longestHash = 88 // 512 bits in base64; the server chooses the algorithm
	user, _, _ := bytes.Cut(c.Secret, []byte(":"))
	return len(c.Scheme) + len(user) + 1 + longestHash
}
