package tenure

import (
	"context"
	"crypto/fips140"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tenure-go/tenure/internal/args"
	"github.com/tenure-go/tenure/internal/digestmd5"
	"github.com/tenure-go/tenure/internal/driver"
)

// WithDigestAuth authenticates every connection with ZooKeeper's digest scheme,
// which sends the password in the clear unless there is TLS. By itself it does not
// protect any node; see [WithACL]. A server accepts any password, so a wrong one
// shows only as [ErrNoAuth] from the first call that an ACL forbids.
func WithDigestAuth(user, password string) Option {
	return func(c *sessionConfig) error {
		_, err := digest(user, password)
		c.Auth.Digest = func() (driver.Credential, error) { return digest(user, password) }
		return err
	}
}

// WithDigestAuthFunc is [WithDigestAuth] for credentials that can change. It calls
// credentials before each attempt to connect, so that function must return quickly.
// To the server, a new password is a new identity. So while a password is being
// changed, an ACL must name both the old identity and the new.
func WithDigestAuthFunc(credentials func() (user, password string)) Option {
	return func(c *sessionConfig) error {
		if credentials == nil {
			return args.Invalid("WithDigestAuthFunc(nil)")
		}
		c.Auth.Digest = func() (driver.Credential, error) {
			auth, err := digest(credentials())
			if err != nil {
				return driver.Credential{}, fmt.Errorf("%w: %w", ErrNoAuth, err)
			}
			return auth, nil
		}
		return nil
	}
}

// digest checks a user and a password, and returns them as the digest scheme takes them.
func digest(user, password string) (driver.Credential, error) {
	if user == "" || strings.Contains(user, ":") {
		return driver.Credential{}, args.Invalid("WithDigestAuth: the user must not be empty or contain a colon")
	}
	if len(user)+1+len(password) > maxACL {
		return driver.Credential{}, fmt.Errorf("%w: WithDigestAuth: the credentials are over %d bytes", ErrTooLarge, maxACL)
	}
	return driver.Credential{Scheme: "digest", Secret: []byte(user + ":" + password)}, nil
}

// WithAuth presents a credential on every connection, for a scheme that the servers have
// a provider for. The option may repeat, and may go with [WithDigestAuth] and SASL; the
// connection then has all of those identities. The credential travels in the clear unless
// there is TLS. If a server refuses it, [Connect] fails with [ErrNoAuth].
func WithAuth(scheme string, credential []byte) Option {
	credential = slices.Clone(credential)
	return func(c *sessionConfig) error {
		switch {
		case scheme == "":
			return args.Invalid("WithAuth: the scheme is empty")
		case scheme == "sasl":
			return args.Invalid("WithAuth: the scheme sasl needs WithSASLDigest or WithSASL")
		case len(scheme)+len(credential) > maxACL:
			return fmt.Errorf("%w: WithAuth: the credential is over %d bytes", ErrTooLarge, maxACL)
		}
		c.Auth.Others = append(c.Auth.Others, driver.Credential{Scheme: scheme, Secret: credential})
		return nil
	}
}

// WithSASLDigest authenticates every connection with the SASL mechanism DIGEST-MD5, for
// servers that have a DigestLoginModule. An ACL names the identity with the scheme "sasl"
// and the user as its ID. Names and passwords may be any UTF-8 text. It has nothing to do
// with the scheme of [WithDigestAuth].
//
// The password is never sent, and the server must prove that it knows it too. If it is
// wrong, [Connect] fails with [ErrNoAuth], even where the server would let the client go
// on without an identity. SASL encrypts nothing; for that, add [WithTLS].
// Under GODEBUG=fips140=only, which forbids MD5, Connect fails with [ErrInvalidOption].
func WithSASLDigest(user, password string) Option {
	return func(c *sessionConfig) error {
		if err := checkSASLDigest(user, password); err != nil {
			return err
		}
		return WithSASLDigestFunc(func() (string, string) { return user, password })(c)
	}
}

// WithSASLDigestFunc is [WithSASLDigest] for credentials that can change. It calls
// credentials before each attempt to connect, so that function must return quickly.
func WithSASLDigestFunc(credentials func() (user, password string)) Option {
	return func(c *sessionConfig) error {
		switch {
		case credentials == nil:
			return args.Invalid("WithSASLDigestFunc(nil)")
		case fips140.Enforced():
			return args.Invalid("SASL with a password needs MD5, which GODEBUG=fips140=only forbids; use Kerberos or a client certificate")
		}
		return WithSASL(saslDigest(credentials))(c)
	}
}

type saslDigest func() (user, password string)

func (credentials saslDigest) Start(context.Context, string) ([]byte, func([]byte) ([]byte, error), error) {
	user, password := credentials()
	if err := checkSASLDigest(user, password); err != nil {
		return nil, nil, fmt.Errorf("%w: %w", ErrNoAuth, err)
	}
	return nil, digestmd5.New(user, password).Next, nil
}

func checkSASLDigest(user, password string) error {
	switch {
	case user == "" || password == "":
		return args.Invalid("WithSASLDigest: the user or the password is empty")
	case len(user) > digestmd5.MaxUser:
		return fmt.Errorf("%w: WithSASLDigest: the user is over %d bytes", ErrTooLarge, digestmd5.MaxUser)
	case !utf8.ValidString(user) || !utf8.ValidString(password):
		return args.Invalid("WithSASLDigest: the user or the password is not UTF-8")
	}
	return nil
}

// A Mechanism is a way to authenticate with SASL. The module
// github.com/tenure-go/tenure/contrib/kerberos has one for Kerberos. Its errors are logged,
// so they must hold no secret. Sessions that share a Mechanism call it concurrently.
type Mechanism interface {
	// Start prepares to authenticate one connection to server, which is a host:port from the
	// connect string. It is called before the dial, and must return when ctx ends. If its
	// error wraps [ErrNoAuth], [Connect] fails; after any other, Connect tries again.
	//
	// The Session sends token, and gives the server's reply to next. It sends what next
	// returns, and so on, until next returns nil to say that the exchange has succeeded. The
	// reply is nil if the server sent none. That is also how a server refuses, so next must
	// then fail, unless the mechanism expects no more. It must not block.
	Start(ctx context.Context, server string) (token []byte, next func(reply []byte) ([]byte, error), err error)
}

// A Renewer is a [Mechanism] whose credentials expire, as Kerberos tickets do.
type Renewer interface {
	Mechanism
	// Renew does whatever is due, so that Start need not wait for any of the servers. The
	// Session calls it about once a second from Connect until Close, on a goroutine of its
	// own. It must return when ctx ends. An error is logged as a warning, and ends no hold.
	Renew(ctx context.Context, servers []string) error
}

// WithSASL authenticates every connection with m, which may be a [Renewer]. A Session has
// one mechanism, so the last of WithSASL and [WithSASLDigest] counts.
//
// If the servers refuse m when the Session reconnects, it stays suspended and keeps trying,
// and warns after 3 s. It gives up its ZooKeeper session after the session timeout, as in any
// other outage. The servers refuse its request to close that too, so the nodes go when it
// expires: their shortest session timeout later, or a whole one if some work has not stopped.
func WithSASL(m Mechanism) Option {
	return func(c *sessionConfig) error {
		if m == nil {
			return args.Invalid("WithSASL(nil)")
		}
		c.Auth.SASL, c.Renew = m.Start, nil
		if r, ok := m.(Renewer); ok {
			c.Renew = r.Renew
		}
		return nil
	}
}

// notRenewed is silent between connections, when the failed dials tell of the same trouble.
func (s *Session) notRenewed(err error) {
	if up, _ := s.link(); up {
		s.log.Log(slog.LevelWarn, "cannot renew the SASL credentials, which a reconnect will need", slog.Any("err", err))
	}
}
