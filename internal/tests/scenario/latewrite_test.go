package scenario

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkclient"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
	"github.com/tenure-go/tenure/internal/wire"
)

// steered is a session that can reach only the server that the test allows.
type steered struct {
	*tenure.Session
	proxy   *proxy.Proxy
	allowed atomic.Pointer[string]
}

func connectSteered(t *testing.T, env *suite.Env, addr string) *steered {
	s := &steered{proxy: proxy.New(env.Dial)}
	t.Cleanup(s.proxy.Close)
	s.allowed.Store(&addr)
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr != *s.allowed.Load() {
			return nil, errors.New("the test allows another server")
		}
		return s.proxy.Dial(ctx, network, addr)
	}
	s.Session = open(t, calm, func(opts ...tenure.Option) *tenure.Session {
		session, err := tenure.Connect(patient(t), env.Addr(), append(opts, tenure.WithDialer(dial))...)
		suite.Must(t, err)
		return session
	})
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func (s *steered) moveTo(addr string) {
	s.allowed.Store(&addr)
	s.proxy.Disconnect()
}

// awaitStuck calls do, and returns once the server has taken in a frame that matches.
func (s *steered) awaitStuck(t *testing.T, server *zkreal.Server, match proxy.Match, do func()) {
	frames := s.proxy.Record()
	defer frames.Stop()
	do()
	suite.Eventually(t, "a frame to be sent", func() bool { return len(frames.Frames(match)) > 0 })
	_, err := server.Command("srvr") // a round trip, in which the server reads what came before
	suite.Must(t, err)
}

// keepWritesOnACutServer leaves a write on a follower that is cut off, dials that follower again
// in vain, and then writes through the leader. A handshake overtakes a write only most of the
// time, so several sessions do the same.
func keepWritesOnACutServer(t *testing.T, env *suite.Env) {
	leader := healthy(t, env)
	follower := (leader + 1) % len(env.Addrs())
	sessions := make([]*steered, 3)
	node := func(i int) string { return fmt.Sprint(env.Path, "-late/", i) }
	write := func(i int, data string) error {
		return sessions[i].Txn(patient(t), tenure.OpDelete(node(i), -1), tenure.OpCreate(node(i), []byte(data)))
	}
	for i := range sessions {
		env.Admin.Create(node(i), "")
		sessions[i] = connectSteered(t, env, env.Addrs()[follower])
	}

	env.Cluster.Isolate(follower)
	for i, s := range sessions {
		stale := make(chan error, 1)
		s.awaitStuck(t, env.Cluster.Servers[follower], proxy.Request(wire.OpMulti), func() {
			go func() { stale <- write(i, "stale") }()
		})
		s.awaitStuck(t, env.Cluster.Servers[follower], func(f proxy.Frame) bool { return f.Handshake }, s.proxy.Disconnect)
		wantErr(t, "the first write", suite.Receive(t, "the first write", stale), tenure.ErrUnknownOutcome)
		s.moveTo(env.Addrs()[leader])
		suite.Must(t, write(i, "latest"))
	}
	healthy(t, env)
	connectTo(t, env, follower, calm) // which takes a write, behind all that the follower had

	for i, s := range sessions {
		data, _, err := s.Get(patient(t), node(i))
		if err != nil || string(data) != "latest" {
			t.Errorf("session %d reads %q and the error %v, want the latest write", i, data, err)
		}
		wantSameSession(t, s.Session)
	}
}

// Behind a load balancer, a session cannot tell which server may still have a write of its own.
// This test plays that server, which takes the session back and then carries out the write.
func TestALateUpdateMissesAMembersRemadeNode(t *testing.T) {
	parallel(t)
	onServers(t, servers, func(t *testing.T, env *suite.Env) {
		s, group := connect(t, env, calm), env.Path
		p := env.Proxy(s)
		member := joinGroup(t, s, group, "a", "1")
		lost := disconnectAt(p, 1, proxy.Request(wire.OpSetData))
		suite.Must(t, member.Update(patient(t), []byte("2")))
		if !lost() {
			t.Fatal("the update was not lost")
		}
		suite.Must(t, member.Close())
		joinGroup(t, s, group, "a", "3")

		env.Cut(s)
		session := p.Session()
		late := zkclient.Target{Addr: session.Server, Dial: env.Dial}.Handshake(t, wire.Hello{Timeout: calm, Session: session.Session, Password: session.Password})
		late.Must(t, wire.BadVersion, wire.Request{Op: wire.OpSetData, Path: group + "/a", Data: []byte("2"), Version: 0})
	})
}
