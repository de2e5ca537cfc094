package zkreal_test

import (
	"crypto/tls"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkclient"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
	"github.com/tenure-go/tenure/internal/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t *testing.T, s *zkreal.Server) *zkclient.Raw {
	t.Helper()
	return zkclient.Target{Addr: s.Addr()}.Open(t)
}

func leader(t *testing.T, c *zkreal.Cluster) int {
	t.Helper()
	i, err := c.Leader()
	suite.Must(t, err)
	return i
}

func awaitMode(t *testing.T, s *zkreal.Server, want zkreal.Mode) {
	t.Helper()
	for start := time.Now(); s.Mode() != want; time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > 30*time.Second {
			t.Fatalf("the mode is still %q, want %q", s.Mode(), want)
		}
	}
}

// The subtests of this and the next share their servers, which are slow to start.
func TestOneServer(t *testing.T) {
	t.Parallel()
	ca, err := zkreal.NewCA()
	suite.Must(t, err)
	c := suite.Cluster(t, zkreal.Config{MaxSession: 20 * time.Second, TLS: ca})
	s := c.Servers[0]

	t.Run("settings apply", func(t *testing.T) {
		if got := open(t, s).Timeout; got != 20*time.Second {
			t.Errorf("granted %v, want the configured maximum", got)
		}
	})
	t.Run("TLS needs a client certificate", func(t *testing.T) {
		cfg, err := ca.ClientConfig()
		suite.Must(t, err)
		server := zkclient.Target{Addr: s.TLSAddr(), Dial: (&tls.Dialer{Config: cfg}).DialContext}
		server.Open(t).Must(t, wire.OK, zkclient.Exists("/"))
		server.Dial = (&tls.Dialer{Config: &tls.Config{RootCAs: cfg.RootCAs}}).DialContext
		if _, err := server.TryHandshake(t, wire.Hello{Timeout: time.Second}); err == nil {
			t.Error("got a session without one")
		}
	})
	t.Run("a restart keeps data and a wipe does not", func(t *testing.T) {
		open(t, s).Must(t, wire.OK, zkclient.Create("/kept", 0))
		s.Kill()
		suite.Must(t, c.Restore())
		open(t, s).Must(t, wire.OK, zkclient.Exists("/kept"))
		suite.Must(t, s.Wipe())
		suite.Must(t, c.Restore())
		open(t, s).Must(t, wire.NoNode, zkclient.Exists("/kept"))
	})
}

func TestEnsemble(t *testing.T) {
	t.Parallel()
	c := suite.Cluster(t, zkreal.Config{Servers: 3})
	t.Run("a create's reply carries its czxid", func(t *testing.T) { checkCreateZxids(t, c) })

	faults := map[string]func(i int) error{
		"isolated": func(i int) error { c.Isolate(i); return nil },
		"killed":   func(i int) error { c.Servers[i].Kill(); return nil },
	}
	if runtime.GOOS != "windows" {
		faults["paused"] = func(i int) error { return c.Servers[i].Pause() }
	}
	for name, fault := range faults {
		t.Run("the leader is replaced when "+name, func(t *testing.T) {
			old := leader(t, c)
			suite.Must(t, fault(old))
			next := leader(t, c)
			if next == old {
				t.Fatalf("server %d still leads", old)
			}
			open(t, c.Servers[next]).Must(t, wire.OK, zkclient.Create("/"+name, 0))
			awaitMode(t, c.Servers[old], zkreal.NotServing)

			suite.Must(t, c.Restore())
			awaitMode(t, c.Servers[old], zkreal.Follower)
			open(t, c.Servers[old]).Must(t, wire.OK, zkclient.Exists("/"+name))
		})
	}
	t.Run("a follower severed from its leader stops serving", func(t *testing.T) {
		lead := leader(t, c)
		follower := (lead + 1) % 3
		c.Sever(follower, lead)
		awaitMode(t, c.Servers[follower], zkreal.NotServing)
		open(t, c.Servers[lead]).Must(t, wire.OK, zkclient.Create("/severed", 0))
	})
}

func TestCreateReplyCarriesItsCzxidOnOneServer(t *testing.T) {
	t.Parallel()
	checkCreateZxids(t, suite.Cluster(t, zkreal.Config{}))
}

// checkCreateZxids tests what no document promises, and fencing tokens rely on:
// the zxid in the header of a create's reply is the node's own, even while other
// writes commit.
func checkCreateZxids(t *testing.T, c *zkreal.Cluster) {
	const writers = 6
	var group errgroup.Group
	for i := range writers {
		conn := open(t, c.Servers[i%len(c.Servers)])
		group.Go(func() error { return createInBursts(conn) })
	}
	suite.Must(t, group.Wait())
}

func createInBursts(conn *zkclient.Raw) error {
	const bursts, burst = 20, 10
	for range bursts {
		for range burst {
			if err := conn.Send(zkclient.Create("/n", wire.FlagEphemeral|wire.FlagSequence)); err != nil {
				return err
			}
		}
		zxids := map[string]int64{}
		for range burst {
			answer, err := conn.Receive()
			if err != nil || answer.Code != wire.OK {
				return errors.Join(err, fmt.Errorf("create: %v", answer.Code))
			}
			zxids[wire.NewDecoder(answer.Body).Text()] = answer.Zxid
		}
		for path, zxid := range zxids {
			answer, err := conn.Do(zkclient.Exists(path))
			if err != nil {
				return err
			}
			if czxid := wire.NewDecoder(answer.Body).Stat().Czxid; czxid != zxid {
				return fmt.Errorf("%s has czxid %#x, but its reply said %#x", path, czxid, zxid)
			}
		}
	}
	return nil
}

func TestFailedStartSaysWhy(t *testing.T) {
	t.Parallel()
	suite.Long(t)
	zkreal.Require(t)
	c, err := zkreal.Start(zkreal.Config{JVMFlags: []string{"-XX:+NoSuchOption"}})
	if err == nil {
		c.Close()
	}
	if err == nil || !strings.Contains(err.Error(), "NoSuchOption") {
		t.Errorf("got %v, want the JVM's complaint", err)
	}
}

// verdict is a TB that notes how Require would end a test.
type verdict struct {
	*testing.T
	text string
}

func (v *verdict) Skipf(format string, args ...any) { v.text = "skip: " + fmt.Sprintf(format, args...) }
func (v *verdict) Fatalf(format string, args ...any) {
	v.text = "fail: " + fmt.Sprintf(format, args...)
}

func TestMissingZooKeeperSkipsUnlessRequired(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("JAVA_HOME", "")
	for _, tc := range []struct{ home, require, want string }{
		{"", "", "skip: no real ZooKeeper"},
		{"", "1", "fail: no real ZooKeeper"},
		{t.TempDir(), "", "fail: ZOOKEEPER_HOME is set"},
	} {
		t.Setenv("ZOOKEEPER_HOME", tc.home)
		t.Setenv("TENURE_REQUIRE_ZOOKEEPER", tc.require)
		v := &verdict{T: t}
		if zkreal.Require(v); !strings.HasPrefix(v.text, tc.want) {
			t.Errorf("%+v: got %q", tc, v.text)
		}
	}
}
