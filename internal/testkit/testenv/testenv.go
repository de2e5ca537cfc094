// Package testenv gives this module's tests their servers. It adds to what
// zktest offers: a real server that a whole test binary shares, servers with
// special settings, each session's whole proxy, and a client that looks behind
// the library's back.
package testenv

import (
	"errors"
	"flag"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/tenure-go/tenure/internal/testkit/rig"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

// Env is one test's view of a server or an ensemble.
type Env struct {
	*rig.Rig

	Path  string // a path that no other test uses; it doesn't exist yet
	Admin *Admin

	// One of these is set, unless the server is shared and so must be left alone.
	Server  *zkserver.Server
	Cluster *zkreal.Cluster

	t testing.TB
}

var shared struct {
	once    sync.Once
	cluster *zkreal.Cluster
	err     error
}

// Main is the body of TestMain. It runs the tests, stops the shared server, and
// fails if a goroutine is left.
func Main(m *testing.M) {
	// These tests mostly wait for timeouts, so more can run at once than there are
	// cores. The command line is parsed later, and still overrides this.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	goleak.VerifyTestMain(stopShared{m})
}

type stopShared struct{ m *testing.M }

func (s stopShared) Run() int {
	code := s.m.Run()
	if shared.cluster != nil {
		shared.cluster.Close()
	}
	return code
}

// Both runs test in two parallel subtests: on a server in this process, and on
// the shared real one.
func Both(t *testing.T, test func(t *testing.T, env *Env)) {
	both(t, zkserver.Config{}, Shared, test)
}

// BothPrivate is Both with a real server of the test's own, so that the test
// can stop it. The settings in cfg apply to both servers.
func BothPrivate(t *testing.T, cfg zkserver.Config, test func(t *testing.T, env *Env)) {
	both(t, cfg, func(t testing.TB) *Env {
		return Private(t, zkreal.Config{MinSession: cfg.MinSession, MaxSession: cfg.MaxSession, ReapInterval: cfg.ReapInterval})
	}, test)
}

func both(t *testing.T, cfg zkserver.Config, startReal func(testing.TB) *Env, test func(*testing.T, *Env)) {
	t.Run("inprocess", func(t *testing.T) {
		t.Parallel()
		test(t, InProcess(t, cfg))
	})
	t.Run("real", func(t *testing.T) {
		t.Parallel()
		test(t, startReal(t))
	})
}

// InProcess starts a server in this process, on a loopback port.
func InProcess(t testing.TB, cfg zkserver.Config) *Env {
	t.Helper()
	return inProcess(t, cfg, rig.OnLoopback)
}

// InMemory starts a server with no socket, for use inside a synctest bubble.
func InMemory(t testing.TB, cfg zkserver.Config) *Env {
	t.Helper()
	return inProcess(t, cfg, rig.InMemory)
}

func inProcess(t testing.TB, cfg zkserver.Config, reach func(rig.TB, *zkserver.Server) *rig.Rig) *Env {
	t.Helper()
	server := zkserver.New(cfg)
	t.Cleanup(server.Close)
	env := newEnv(t, reach(t, server))
	env.Server = server
	return env
}

// Shared returns the real server that the test binary shares, starting it at
// the first call. The package's TestMain must call Main.
func Shared(t testing.TB) *Env {
	t.Helper()
	zkreal.Require(t)
	shared.once.Do(func() { shared.cluster, shared.err = zkreal.Start(zkreal.Config{}) })
	check(t, shared.err)
	return newEnv(t, rig.New(t, shared.cluster.Addrs()...))
}

// Private starts a real server, or an ensemble, for this test alone.
func Private(t testing.TB, cfg zkreal.Config) *Env {
	t.Helper()
	cluster := zkreal.ForTest(t, cfg)
	env := newEnv(t, rig.New(t, cluster.Addrs()...))
	env.Cluster = cluster
	return env
}

var paths atomic.Int64

func newEnv(t testing.TB, r *rig.Rig) *Env {
	test, _, _ := strings.Cut(t.Name(), "/")
	admin := &Admin{t: t, rig: r}
	t.Cleanup(admin.close)
	return &Env{Rig: r, Path: fmt.Sprintf("/%s-%d", test, paths.Add(1)), Admin: admin, t: t}
}

// Stop kills every server. They keep their data.
func (e *Env) Stop() {
	e.t.Helper()
	e.control((*zkserver.Server).Stop, func(s *zkreal.Server) error {
		s.Kill()
		return nil
	})
}

// Wipe kills every server, and deletes its data.
func (e *Env) Wipe() {
	e.t.Helper()
	e.control((*zkserver.Server).Wipe, (*zkreal.Server).Wipe)
}

// Start undoes Stop and Wipe, and waits until every server serves.
func (e *Env) Start() {
	e.t.Helper()
	e.control((*zkserver.Server).Start, (*zkreal.Server).Start)
	if e.Cluster != nil {
		check(e.t, e.Cluster.Await())
	}
}

func (e *Env) control(inProcess func(*zkserver.Server), onReal func(*zkreal.Server) error) {
	e.t.Helper()
	e.Admin.close() // a wiped server would refuse its connection for ever
	switch {
	case e.Server != nil:
		inProcess(e.Server)
	case e.Cluster != nil:
		for _, s := range e.Cluster.Servers {
			check(e.t, onReal(s))
		}
	default:
		check(e.t, errors.New("other tests share this server: use BothPrivate or Private"))
	}
}

// Patience bounds a wait for something that should happen. It is long so that a
// busy machine fails no test, and costs nothing when the test passes.
const Patience = 30 * time.Second

// Eventually waits until cond is true, or fails the test, saying what it was
// waiting for.
func Eventually(t testing.TB, what string, cond func() bool) {
	t.Helper()
	for start := time.Now(); !cond(); time.Sleep(5 * time.Millisecond) {
		if time.Since(start) > Patience {
			t.Fatalf("still waiting after %v: %s", Patience, what)
		}
	}
}

// Receive returns the next value from ch, or the zero value if ch is closed. If
// neither comes it fails the test, saying what it was waiting for.
func Receive[T any](t testing.TB, what string, ch <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-ch:
	case <-time.After(Patience):
		t.Fatalf("still waiting after %v: %s", Patience, what)
	}
	return v
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
