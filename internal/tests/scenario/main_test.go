package scenario

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

// Session timeouts.
const (
	// brief is for a session that must lapse or expire by itself.
	brief = 3 * time.Second
	// calm is for all others. Its beats are further apart than a test's patience,
	// so neither they nor an expiry can do the work of a watch or a delete.
	calm = 4 * time.Minute
)

// childMain is set where a test runs this binary as a second process.
var childMain func()

func TestMain(m *testing.M) {
	if childMain != nil {
		childMain()
		return
	}
	// Every test starts at once, so that none of the long ones starts last. What
	// bounds the load is stages.
	os.Args = slices.Insert(os.Args, 1, "-test.parallel=64")
	suite.Main(m)
}

// stages bounds the runs of one recipe on one server that are under way. They
// hardly wait, so more would only keep the sessions with brief timeouts from a core.
var stages = make(chan struct{}, 6)

// takeStage waits for a stage, which it keeps until leave or the test's end. A
// test that mostly waits leaves once it is set up.
func takeStage(t *testing.T) (leave func()) {
	stages <- struct{}{}
	leave = sync.OnceFunc(func() { <-stages })
	t.Cleanup(leave)
	return leave
}

// server is a kind of server, and the way to get one for a test.
type server struct {
	name  string
	start func(testing.TB) *suite.Env
}

var (
	inProcess = server{"inprocess", func(t testing.TB) *suite.Env { return suite.InProcess(t, zkserver.Config{}) }}
	servers   = []server{inProcess, {"real", suite.Shared}}
)

// together runs a subtest for each item, all at once, and waits for them.
func together[T any](t *testing.T, items []T, name func(T) string, test func(*testing.T, T)) {
	var wg sync.WaitGroup
	for _, item := range items {
		wg.Go(func() { t.Run(name(item), func(t *testing.T) { test(t, item) }) })
	}
	wg.Wait()
}

// variants runs test once for each of a scenario's named variants.
func variants[T any](t *testing.T, cases map[string]T, test func(*testing.T, T)) {
	var names []string
	for name := range cases {
		names = append(names, name)
	}
	together(t, names, func(name string) string { return name }, func(t *testing.T, name string) { test(t, cases[name]) })
}

// onServers runs test once on each server.
func onServers(t *testing.T, on []server, test func(*testing.T, *suite.Env)) {
	together(t, on, func(s server) string { return s.name }, func(t *testing.T, s server) { test(t, s.start(t)) })
}

// each runs test for each recipe on both servers.
func each(t *testing.T, of []*recipe, test func(*testing.T, *witness)) { eachOn(t, servers, of, test) }

// eachOn gives every run a witness of its own, who has the last word.
func eachOn(t *testing.T, on []server, of []*recipe, test func(*testing.T, *witness)) {
	onServers(t, on, func(t *testing.T, env *suite.Env) {
		together(t, of, func(r *recipe) string { return r.name }, func(t *testing.T, r *recipe) {
			takeStage(t)
			w := newWitness(t, env, r)
			test(t, w)
			w.finish()
		})
	})
}

// parallel starts a test that runs beside the others.
func parallel(t *testing.T) {
	t.Parallel()
	alone(t)
}

// alone starts a test, and checks at its end that its sessions left no goroutine.
// Goroutines inherit profiler labels, which tells them from other tests'.
func alone(t *testing.T) {
	t.Cleanup(func() {
		await(t, suite.Patience, func() error {
			var profile strings.Builder
			suite.Must(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
			for stack := range strings.SplitSeq(profile.String(), "\n\n") {
				if strings.Contains(stack, strconv.Quote(scenarioOf(t))) {
					return errors.New("a goroutine outlived Close:\n" + stack)
				}
			}
			return nil
		})
	})
}

func scenarioOf(t *testing.T) string {
	name, _, _ := strings.Cut(t.Name(), "/")
	return name
}

// open calls one of an Env's ways to connect, labelling the goroutines it starts.
func open(t *testing.T, timeout time.Duration, how func(...tenure.Option) *tenure.Session) (s *tenure.Session) {
	pprof.Do(context.Background(), pprof.Labels("test", scenarioOf(t)), func(context.Context) {
		s = how(tenure.WithSessionTimeout(timeout), tenure.WithLogger(slog.New(slog.DiscardHandler)))
	})
	return s
}

func connect(t *testing.T, env *suite.Env, timeout time.Duration) *tenure.Session {
	return open(t, timeout, func(opts ...tenure.Option) *tenure.Session { return env.Connect(t, opts...) })
}

func connectMany(t *testing.T, env *suite.Env, n int, timeout time.Duration) []*tenure.Session {
	sessions := make([]*tenure.Session, n)
	for i := range sessions {
		sessions[i] = connect(t, env, timeout)
	}
	return sessions
}

// await waits for check to pass, or fails the test with its last complaint.
func await(t *testing.T, limit time.Duration, check func() error) {
	t.Helper()
	start := time.Now()
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		late := time.Since(start) > limit
		err := check()
		if err == nil {
			return
		}
		if late {
			t.Fatalf("after %v: %v", limit, err)
		}
		time.Sleep(pause)
	}
}

func wantErr(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// patient returns a context for a call that should succeed.
func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), suite.Patience)
	t.Cleanup(cancel)
	return ctx
}
