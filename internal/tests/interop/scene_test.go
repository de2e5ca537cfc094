package interop

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// sessionTimeout is so long that a busy machine suspends nobody.
const sessionTimeout = time.Minute

// A scene is one test's path, with a witness to who holds there.
type scene struct {
	*suite.Env
	witness

	t        *testing.T
	ctx      context.Context
	running  sync.WaitGroup
	sessions [2]*tenure.Session
	turns    atomic.Int64
}

// stage runs test in a parallel subtest, which fails if holders overlapped and
// the test did not collect the witness's report.
func stage(t *testing.T, name string, test func(t *testing.T, sc *scene)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		sc := &scene{Env: suite.Shared(t), t: t}
		for i := range sc.sessions {
			sc.sessions[i] = sc.Connect(t, tenure.WithSessionTimeout(sessionTimeout))
		}
		ctx, cancel := context.WithTimeout(t.Context(), 2*suite.Patience)
		sc.ctx = ctx
		defer sc.running.Wait()
		defer cancel()
		test(t, sc)
		for _, overlap := range sc.report() {
			t.Errorf("held together: %v", overlap)
		}
	})
}

// session takes ours in turn, so that contenders both share one and do not.
func (sc *scene) session() *tenure.Session { return sc.sessions[sc.turns.Add(1)%2] }

// nodes returns the contenders' nodes anywhere under path.
func (sc *scene) nodes(path string) (found []string) {
	for _, name := range sc.Admin.Children(path) {
		if _, ok := seqnode.Parse(name); ok {
			found = append(found, path+"/"+name)
		} else {
			found = append(found, sc.nodes(path+"/"+name)...)
		}
	}
	return found
}

var contenders atomic.Int64

// enter waits until a new contender of p holds, in the witness's sight.
func (sc *scene) enter(p party, id string) (leave func() error, err error) {
	release, err := p.take(sc.ctx, sc, id)
	if err != nil {
		return nil, err
	}
	sc.arrive(id, p.limit)
	return func() error {
		sc.depart(id)
		return release()
	}, nil
}

// newID is not ASCII, so that reading it shows that both sides mean UTF-8.
func newID(p party) string { return fmt.Sprintf("%s№%d", p.name, contenders.Add(1)) }

// A contender is a party's one attempt.
type contender struct {
	t     *testing.T
	id    string
	done  chan struct{} // it holds, or has failed
	leave func() error
	err   error
}

func (sc *scene) start(p party) *contender {
	c := &contender{t: sc.t, id: newID(p), done: make(chan struct{})}
	sc.running.Go(func() {
		defer close(c.done)
		c.leave, c.err = sc.enter(p, c.id)
	})
	return c
}

// hold returns a contender that holds.
func (sc *scene) hold(p party) *contender {
	sc.t.Helper()
	return sc.start(p).holds()
}

// queue returns a contender that has a node, and waits.
func (sc *scene) queue(p party) *contender {
	sc.t.Helper()
	before := sc.nodes(sc.Path)
	c := sc.start(p)
	suite.Eventually(sc.t, "a node of "+c.id, func() bool {
		return slices.ContainsFunc(sc.nodes(sc.Path), func(node string) bool { return !slices.Contains(before, node) })
	})
	return c.waits()
}

func (c *contender) holds() *contender {
	c.t.Helper()
	suite.Receive(c.t, "the grant to "+c.id, c.done)
	suite.Must(c.t, c.err)
	return c
}

// waits gives a wrong grant time to show. A peer gives no sign of having decided
// to wait, so there is no condition to wait on; a slow machine fails nothing.
func (c *contender) waits() *contender {
	c.t.Helper()
	select {
	case <-c.done:
		c.t.Fatalf("%s did not wait (error: %v)", c.id, c.err)
	case <-time.After(300 * time.Millisecond):
	}
	return c
}

func (c *contender) release() {
	c.t.Helper()
	suite.Must(c.t, c.leave())
}

// crowd has three contenders of each party take turns until enough is true of
// the fewest turns that any has had. None stops sooner, so they stay mixed.
func (sc *scene) crowd(enough func(fewest int) bool, parties ...party) {
	var (
		members = slices.Repeat(parties, 3)
		mu      sync.Mutex
		turns   = make([]int, len(members))
		all     sync.WaitGroup
	)
	count := func(i int) (fewest int) {
		mu.Lock()
		defer mu.Unlock()
		turns[i]++
		return slices.Min(turns)
	}
	for i, p := range members {
		all.Go(func() {
			for more := true; more && !sc.t.Failed(); more = !enough(count(i)) {
				leave, err := sc.enter(p, newID(p))
				if err == nil {
					time.Sleep(5 * time.Millisecond) // the work
					err = leave()
				}
				if err != nil {
					sc.t.Errorf("%s: %v", p.name, err)
				}
			}
		})
	}
	all.Wait()
}
