// Package zktest runs ZooKeeper servers for tests and demos, and breaks the
// network between them and their sessions on cue:
//
//	srv := zktest.NewServer(t)
//	a, b := srv.Connect(t), srv.Connect(t)
//	// ... a leads and b waits ...
//	srv.Expire(a)
//	// ... b leads ...
//
// [NewServer] and [NewMemoryServer] run in the test's own process, and need no
// Java. They keep nothing on disk and have no peers: never use one in production.
//
// [NewZooKeeper] and [NewEnsemble] run the real thing, from the release that
// ZOOKEEPER_HOME names or else from Debian's zookeeper package. If there is
// none they skip the test, or fail it if TENURE_REQUIRE_ZOOKEEPER is 1.
//
// Every server and session ends with the test that it was made for.
package zktest

import (
	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/rig"
	"github.com/tenure-go/tenure/internal/zkreal"
	"github.com/tenure-go/tenure/internal/zkserver"
)

// TB is the part of testing.TB that this package needs, so that a program or an
// example can bring its own. Fatalf and Skipf must not return.
type TB interface {
	Helper()
	Cleanup(func())
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
}

// Server is a ZooKeeper to test against. It grants session timeouts from 200 ms
// to 10 minutes. Its methods are safe for concurrent use, and those that take a
// session need one from its own Connect.
type Server struct{ rig *rig.Rig }

// NewServer starts a server in this process, on a loopback port. It has sessions,
// ephemeral, sequential and container nodes, one-time watches, transactions and
// digest ACLs.
func NewServer(t TB) *Server {
	t.Helper()
	return &Server{rig.OnLoopback(t, inProcess(t))}
}

// NewMemoryServer is NewServer without a socket, so only Connect can reach it.
// Called inside a testing/synctest bubble it runs on the bubble's clock, and a
// session of any length expires in no real time.
func NewMemoryServer(t TB) *Server {
	return &Server{rig.InMemory(t, inProcess(t))}
}

func inProcess(t TB) *zkserver.Server {
	server := zkserver.New(zkserver.Config{})
	t.Cleanup(server.Close)
	return server
}

// NewZooKeeper starts a real ZooKeeper server, which takes about a second.
func NewZooKeeper(t TB) *Server {
	t.Helper()
	return &Server{rig.New(t, zkreal.ForTest(t, zkreal.Config{}).Addrs()...)}
}

// Addr returns a connect string for any ZooKeeper client. Faults don't touch
// the clients that use it.
func (srv *Server) Addr() string { return srv.rig.Addr() }

// Connect opens a session with a network of its own, which the methods below
// can break. To that end it overrides any [tenure.WithDialer] in opts.
func (srv *Server) Connect(t TB, opts ...tenure.Option) *tenure.Session {
	t.Helper()
	return srv.rig.Connect(t, opts...)
}

// Cut closes the connection of s, and refuses new ones until Heal. The session
// is suspended at once, and lost if the cut outlasts its timeout.
func (srv *Server) Cut(s *tenure.Session) { srv.rig.Cut(s) }

// Blackhole leaves the connection of s open, but passes nothing until Heal. The
// session has only its own clock to tell it so.
func (srv *Server) Blackhole(s *tenure.Session) { srv.rig.Blackhole(s) }

// Heal undoes Cut and Blackhole. It doesn't wait for s to reconnect.
func (srv *Server) Heal(s *tenure.Session) { srv.rig.Heal(s) }

// Expire has the server end the ZooKeeper session of s, and returns once its
// nodes are gone. The session's events are Suspended, Lost and Reconnected. A
// session that is cut off stays so until Heal.
func (srv *Server) Expire(s *tenure.Session) { srv.rig.Expire(s) }
