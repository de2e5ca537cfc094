package zkserver_test

import (
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"
	"go.uber.org/goleak"

	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkclient"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
	"github.com/tenure-go/tenure/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func start(t *testing.T, cfg zkserver.Config) *zkserver.Server {
	s := zkserver.New(cfg)
	t.Cleanup(s.Close)
	return s
}

func listen(t *testing.T, s *zkserver.Server) zkclient.Target {
	t.Helper()
	addr, err := s.Listen()
	suite.Must(t, err)
	return zkclient.Target{Addr: addr}
}

func wantHangUp(t *testing.T, c *zkclient.Raw) {
	t.Helper()
	if answer, err := c.Receive(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("got %+v and error %v, want the connection closed", answer, err)
	}
}

// The rules of sessions and connections, which the differential test leaves out.
var rules = map[string]func(*testing.T, zkclient.Target){
	"the timeout is clamped": func(t *testing.T, server zkclient.Target) {
		for asked, want := range map[time.Duration]time.Duration{
			time.Millisecond: 200 * time.Millisecond, time.Second: time.Second, time.Hour: 10 * time.Minute,
		} {
			if got := server.Handshake(t, wire.Hello{Timeout: asked}).Timeout; got != want {
				t.Errorf("asked for %v and got %v, want %v", asked, got, want)
			}
		}
	},
	"a silent session expires": func(t *testing.T, server zkclient.Target) {
		c := server.Handshake(t, wire.Hello{Timeout: time.Second})
		c.Must(t, wire.OK, zkclient.Create("/silent", wire.FlagEphemeral))
		wantHangUp(t, c)
		if again := server.Handshake(t, c.Resume()); again.Session != 0 {
			t.Errorf("resumed %+v", again.Welcome)
		}
		server.Open(t).Must(t, wire.NoNode, zkclient.Exists("/silent"))
	},
	"a new connection takes a session over": func(t *testing.T, server zkclient.Target) {
		old := server.Open(t)
		old.Must(t, wire.OK, zkclient.Create("/taken", wire.FlagEphemeral))
		server.Handshake(t, old.Resume()).Must(t, wire.OK, zkclient.Exists("/taken"))
		wantHangUp(t, old)
	},
	"a wrong password looks like an expiry": func(t *testing.T, server zkclient.Target) {
		hello := server.Open(t).Resume()
		hello.Password = make([]byte, len(hello.Password))
		if c := server.Handshake(t, hello); c.Session != 0 {
			t.Errorf("resumed %+v", c.Welcome)
		}
	},
	"a client from the future gets no answer": func(t *testing.T, server zkclient.Target) {
		if _, err := server.TryHandshake(t, wire.Hello{Timeout: time.Second, LastZxid: math.MaxInt64}); !errors.Is(err, io.EOF) {
			t.Errorf("got %v, want the connection closed", err)
		}
	},
	"a huge request costs only the connection": func(t *testing.T, server zkclient.Target) {
		c := server.Open(t)
		req := zkclient.Create("/huge", wire.FlagEphemeral)
		req.Data = make([]byte, 1<<20-100)
		c.Must(t, wire.OK, req)
		req.Data = make([]byte, 1<<20)
		if answer, err := c.Do(req); err == nil {
			t.Fatalf("got the answer %+v", answer.Header)
		}
		server.Handshake(t, c.Resume()).Must(t, wire.OK, zkclient.Exists("/huge"))
	},
	"an unknown way to authenticate ends the connection": func(t *testing.T, server zkclient.Target) {
		c := server.Open(t)
		if answer, err := c.Auth("none", "x"); err != nil || answer.Code != wire.AuthFailed {
			t.Errorf("got %v and error %v", answer.Code, err)
		}
		wantHangUp(t, c)
	},
	"the stock driver sees a used container reaped": func(t *testing.T, server zkclient.Target) {
		c, err := zkclient.ConnectStock([]string{server.Addr}, zkclient.StockTimeout, server.Dial)
		suite.Must(t, err)
		defer c.Close()
		_, err = c.CreateContainer("/box", nil, zk.FlagContainer, zk.WorldACL(zk.PermAll))
		suite.Must(t, err)
		_, _, fired, err := c.ExistsW("/box")
		suite.Must(t, err)
		lock := zk.NewLock(c.Conn, "/box", zk.WorldACL(zk.PermAll))
		suite.Must(t, lock.Lock())
		suite.Must(t, lock.Unlock())
		if ev := <-fired; ev.Type != zk.EventNodeDeleted {
			t.Errorf("got %+v, want the container's deletion", ev)
		}
	},
}

func TestSessionRulesHoldOnBothServers(t *testing.T) {
	t.Parallel()
	for name, rule := range rules {
		t.Run("in memory/"+name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				rule(t, zkclient.Target{Addr: "memory", Dial: start(t, zkserver.Config{}).Dial})
			})
		})
	}
	t.Run("real", func(t *testing.T) {
		server := zkclient.Target{Addr: suite.Cluster(t, zkreal.Config{}).Addr()}
		for name, rule := range rules {
			t.Run(name, func(t *testing.T) { rule(t, server) })
		}
	})
}

func TestPingsKeepASessionUntilExactlyItsTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := zkclient.Target{Dial: start(t, zkserver.Config{}).Dial}
		c := server.Handshake(t, wire.Hello{Timeout: 9 * time.Second})
		for range 10 {
			time.Sleep(8 * time.Second)
			c.Must(t, wire.OK, wire.Request{Op: wire.OpPing})
		}
		silent := time.Now()
		wantHangUp(t, c)
		if lasted := time.Since(silent); lasted != c.Timeout {
			t.Errorf("expired after %v of silence, want %v", lasted, c.Timeout)
		}
	})
}

func TestRestartKeepsSessionsAndWipeDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, zkserver.Config{})
		server := zkclient.Target{Dial: s.Dial}
		c := server.Open(t)
		c.Must(t, wire.OK, zkclient.Create("/kept", wire.FlagEphemeral))
		c.Must(t, wire.OK, zkclient.Watch("/kept"))
		if n := s.Watches(); n != 1 {
			t.Errorf("%d watches are set, want 1", n)
		}

		s.Stop()
		wantHangUp(t, c)
		if _, err := server.TryHandshake(t, c.Resume()); !errors.Is(err, zkserver.ErrStopped) {
			t.Errorf("while stopped: got %v", err)
		}
		time.Sleep(2 * c.Timeout)
		s.Start()
		hello := c.Resume()
		hello.LastZxid = server.Handshake(t, hello).Must(t, wire.OK, zkclient.Exists("/kept")).Zxid
		if n := s.Watches(); n != 0 {
			t.Errorf("%d watches outlived their connection", n)
		}

		s.Wipe()
		s.Start()
		if _, err := server.TryHandshake(t, hello); !errors.Is(err, io.EOF) {
			t.Errorf("after a wipe: got %v, want no answer", err)
		}
		server.Open(t).Must(t, wire.NoNode, zkclient.Exists("/kept"))
	})
}

func TestExpiryNotifiesOtherSessions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := zkclient.Target{Dial: start(t, zkserver.Config{}).Dial}
		owner, watcher := server.Handshake(t, wire.Hello{Timeout: time.Second}), server.Open(t)
		owner.Must(t, wire.OK, zkclient.Create("/e", wire.FlagEphemeral))
		watcher.Must(t, wire.OK, zkclient.Watch("/e"))
		wantHangUp(t, owner)
		watcher.Must(t, wire.NoNode, zkclient.Exists("/e"))
		if want := []wire.WatchEvent{{Change: wire.Deleted, Path: "/e"}}; !slices.Equal(watcher.WatchEvents, want) {
			t.Errorf("told of %v, want %v", watcher.WatchEvents, want)
		}
	})
}

func TestReapingAParentRestartsItsSequence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, zkserver.Config{})
		c := zkclient.Target{Dial: s.Dial}.Open(t)
		c.Must(t, wire.OK, zkclient.Create("/p", wire.FlagContainer))
		s.SetSequence("/p", math.MaxInt32)
		c.Must(t, wire.OK, zkclient.Create("/p/", wire.FlagSequence))
		c.Must(t, wire.OK, wire.Request{Op: wire.OpDelete, Path: "/p/2147483647"})
		s.Reap()
		c.Must(t, wire.OK, zkclient.Create("/p", wire.FlagContainer))
		c.Must(t, wire.OK, zkclient.Create("/p/", wire.FlagSequence))
		c.Must(t, wire.OK, zkclient.Exists("/p/0000000000"))
	})
}
