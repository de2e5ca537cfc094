package zktest

import (
	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/fixture"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

// Ensemble is three real ZooKeeper servers, numbered 0 to 2. A server gives up
// on a silent peer after two seconds.
type Ensemble struct{ *Server }

// NewEnsemble starts an ensemble, which takes a few seconds.
func NewEnsemble(t TB) *Ensemble {
	t.Helper()
	return &Ensemble{&Server{t, fixture.Real(t, zkreal.Config{Servers: 3})}}
}

// ConnectTo is Connect for a session that starts on server i. It can move later.
func (e *Ensemble) ConnectTo(t TB, i int, opts ...tenure.Option) *tenure.Session {
	t.Helper()
	return e.fixture.ConnectTo(t, i, opts...)
}

// ServerOf returns the server that last accepted s, or -1 if s is between
// ZooKeeper sessions.
func (e *Ensemble) ServerOf(s *tenure.Session) int { return e.fixture.ServerOf(s) }

// Leader waits until a majority of the servers has a leader, and returns it.
func (e *Ensemble) Leader() int {
	e.t.Helper()
	i, err := e.fixture.Cluster.Leader()
	e.check(err)
	return i
}

// Kill ends the process of server i without warning.
func (e *Ensemble) Kill(i int) { e.fixture.Cluster.Servers[i].Kill() }

// Pause freezes the process of server i, leaving its sockets open. On Windows
// it fails the test.
func (e *Ensemble) Pause(i int) {
	e.t.Helper()
	e.check(e.fixture.Cluster.Servers[i].Pause())
}

// Isolate cuts server i from the other two. Its clients can still reach it.
func (e *Ensemble) Isolate(i int) { e.fixture.Cluster.Isolate(i) }

// Restore undoes every Kill, Pause and Isolate, and waits until all three
// servers serve. One that was killed restarts with its data.
func (e *Ensemble) Restore() {
	e.t.Helper()
	e.fixture.Start()
}

func (e *Ensemble) check(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatalf("zktest: %v", err)
	}
}
