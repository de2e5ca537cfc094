package zkserver

import (
	"bytes"
	"fmt"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/serverwire"
	"github.com/tenure-go/tenure/internal/testkit/zktree"
	"github.com/tenure-go/tenure/internal/wire"
)

const (
	passwordSize = 16
	sessionSeed  = 1 << 56 // a real server puts its own id in the top byte
)

// session is guarded by the server's lock, as are the methods in this file.
type session struct {
	wire.Welcome
	conn     *conn // nil between connections
	deadline time.Time
	expiry   *time.Timer
}

func (sess *session) extendDeadline() {
	sess.deadline = time.Now().Add(sess.Timeout)
	sess.expiry.Reset(sess.Timeout)
}

// handshake answers c's handshake, and reports whether c now has a session.
func (s *Server) handshake(c *conn, hello wire.Hello) bool {
	if hello.LastZxid > s.tree.Zxid() {
		return false // with no answer: the client should try a server that is up to date
	}
	sess := s.sessions[hello.Session]
	if hello.Session == 0 {
		sess = s.openSession()
	} else if sess == nil || !bytes.Equal(hello.Password, sess.Password) {
		c.send(wire.Welcome{Password: make([]byte, passwordSize)}.Frame())
		return false
	}
	if sess.conn != nil {
		sess.conn.disconnect()
	}
	sess.conn, c.session = c, sess
	sess.Timeout = min(max(hello.Timeout, s.cfg.MinSession), s.cfg.MaxSession)
	sess.extendDeadline()
	c.send(sess.Frame())
	return true
}

func (s *Server) openSession() *session {
	s.tree.OpenSession()
	s.lastSession++
	// A real server, too, derives the password from the ID alone.
	sess := &session{Welcome: wire.Welcome{Session: s.lastSession, Password: fmt.Appendf(nil, "%0*x", passwordSize, s.lastSession)}}
	sess.expiry = time.AfterFunc(s.cfg.MaxSession, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.expire(sess)
	})
	s.sessions[sess.Session] = sess
	return sess
}

func (s *Server) expire(sess *session) {
	// Much can happen between a timer's firing and its getting the lock.
	if s.stopped || s.sessions[sess.Session] != sess || time.Now().Before(sess.deadline) {
		return
	}
	s.endSession(sess)
	if sess.conn != nil {
		sess.conn.disconnect()
	}
}

func (s *Server) endSession(sess *session) {
	s.notify(s.tree.CloseSession(sess.Session))
	sess.expiry.Stop()
	delete(s.sessions, sess.Session)
	s.reapSoon()
}

// notify relies on a watch never outliving the connection that set it.
func (s *Server) notify(fired []zktree.Notification) {
	for _, n := range fired {
		s.sessions[n.Session].conn.send(serverwire.WatchEventFrame(n.WatchEvent))
	}
}
