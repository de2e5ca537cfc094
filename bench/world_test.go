package bench

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
	"github.com/tenure-go/tenure/internal/wire"
)

const roundTrip = 2 * time.Millisecond

// world is one test's server.
type world struct {
	*suite.Env
	t *testing.T
	// exact says that the clock is virtual. On a real one a busy machine can make
	// any hold long enough to watch its node, and any reply overtake a request.
	exact bool
}

// everywhere runs test on a virtual clock, and on both servers.
func everywhere(t *testing.T, test func(w world)) {
	t.Parallel()
	t.Run("virtual", func(t *testing.T) { virtually(t, test) })
	suite.Both(t, func(t *testing.T, env *suite.Env) { test(world{env, t, false}) })
}

func virtually(t *testing.T, test func(w world)) {
	synctest.Test(t, func(t *testing.T) { test(world{suite.InMemory(t, zkserver.Config{}), t, true}) })
}

// session returns one whose beats are too rare to be seen.
func (w world) session() *tenure.Session {
	s := w.Connect(w.t, tenure.WithSessionTimeout(10*time.Minute))
	w.Proxy(s).SetDelay(roundTrip)
	return s
}

// warm makes a path below the test's own.
func (w world) warm(below string) string {
	w.Admin.Create(w.Path+below, "")
	return w.Path + below
}

func (w world) acquire(lock *tenure.Lock) *tenure.Hold {
	w.t.Helper()
	hold, err := lock.Acquire(w.t.Context())
	suite.Must(w.t, err)
	return hold
}

// await reads claim's events up to one of the given kind.
func (w world) await(claim *tenure.Claim, kind tenure.Kind) tenure.Event {
	w.t.Helper()
	for {
		switch ev := suite.Receive(w.t, kind.String(), claim.Events()); ev.Kind {
		case kind:
			return ev
		case 0:
			w.t.Fatalf("the claim ended before %v: %v", kind, claim.Err())
		}
	}
}

// queue puts a claim of s in line, and waits until s has nothing more to ask.
func (w world) queue(s *tenure.Session, recipe joiner) *tenure.Claim {
	w.t.Helper()
	claim, err := recipe.Join(w.t.Context())
	suite.Must(w.t, err)
	w.await(claim, tenure.Queued)
	w.rest(s)
	return claim
}

// rest waits until s has acted on all that the server has for it. One read comes
// back behind every earlier reply, and a second goes out behind what those caused.
func (w world) rest(s *tenure.Session) {
	w.t.Helper()
	suite.Eventually(w.t, "the session to come to rest", func() bool {
		rec := w.Proxy(s).Record()
		defer rec.Stop()
		for range 2 {
			_, err := s.Children(w.t.Context(), "/")
			suite.Must(w.t, err)
		}
		return !slices.ContainsFunc(rec.Requests(), func(f proxy.Frame) bool { return f.Path != "/" })
	})
}

var opNames = map[wire.Op]string{
	wire.OpCreate: "create", wire.OpCreateContainer: "container", wire.OpDelete: "delete",
	wire.OpChildren: "list", wire.OpGetData: "watch", wire.OpMulti: "multi", wire.OpSync: "sync", wire.OpExists: "exists",
}

// costs checks the requests that s sends during do, and how many round trips
// they take.
func (w world) costs(s *tenure.Session, do func(), trips int, want ...string) {
	w.t.Helper()
	rec := w.Proxy(s).Record()
	defer rec.Stop()
	do()
	took := rec.RoundTrips()
	if w.exact {
		time.Sleep(2 * roundTrip) // for what was sent and not waited for
	}
	var got []string
	for _, f := range rec.Requests() {
		got = append(got, opNames[f.Op])
	}
	if !w.exact {
		isWatch := func(op string) bool { return op == "watch" }
		got, want = slices.DeleteFunc(got, isWatch), slices.DeleteFunc(want, isWatch)
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("requests: got %q, want %q", got, want)
	}
	if w.exact && took != trips {
		w.t.Errorf("round trips: got %d, want %d", took, trips)
	}
}

// gag keeps every request of s from the server, until the result is called.
func (w world) gag(s *tenure.Session) (ungag func()) {
	_, ungag = w.Proxy(s).HoldUp(proxy.Frame.IsRequest)
	w.t.Cleanup(ungag)
	return ungag
}
