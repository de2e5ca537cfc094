package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// contender is a well-behaved user of one claim. It works under each hold until
// the context ends, and then releases.
type contender struct {
	w      *witness
	s      *tenure.Session
	recipe *recipe
	id     string

	scope  context.Context
	cancel context.CancelFunc
	queued chan struct{}
	grants chan *grant
	latest atomic.Pointer[grant]
	// stopping is locked by a test that wants the work to be slow to stop.
	stopping sync.Mutex
	done     chan struct{} // the claim has ended, and so has its work
	err      error         // why; set before done is closed
}

func (w *witness) enlist(s *tenure.Session, r *recipe) *contender {
	c := &contender{
		w: w, s: s, recipe: r, id: fmt.Sprint(r.name, "-", len(w.contenders)),
		queued: make(chan struct{}), grants: make(chan *grant, 1024), done: make(chan struct{}),
	}
	c.scope, c.cancel = context.WithCancel(w.t.Context())
	w.contenders = append(w.contenders, c)
	w.t.Cleanup(func() { suite.Receive(w.t, "the end of "+c.id, c.done) })
	return c
}

func (c *contender) contest(opts []tenure.ClaimOption) contest {
	return c.recipe.on(c.s, c.w.path, append(slices.Clip(opts), tenure.WithID(c.id))...)
}

// start joins through the stream, and doesn't wait.
func (w *witness) start(s *tenure.Session, r *recipe, opts ...tenure.ClaimOption) *contender {
	c := w.enlist(s, r)
	claim, err := c.contest(opts).Join(c.scope)
	suite.Must(w.t, err)
	go func() {
		defer close(c.done)
		var workers sync.WaitGroup
		queued := sync.OnceFunc(func() { close(c.queued) })
		for ev := range claim.Events() {
			switch ev.Kind {
			case tenure.Queued:
				queued()
			case tenure.Granted:
				g := w.begin(r, ev.Hold)
				workers.Go(func() {
					c.work(g)
					w.end(g)
					_ = g.Release() // the tests that care ask again
				})
			default:
			}
		}
		workers.Wait()
		c.err = claim.Err()
		if c.latest.Load() == nil && c.scope.Err() == nil && !isFault(c.err) {
			w.t.Errorf("not Live: %s stopped waiting: %v", c.id, c.err)
		}
	}()
	return c
}

// isFault reports whether err can have ended a hold before anyone received it.
func isFault(err error) bool {
	return errors.Is(err, tenure.ErrSuspended) || errors.Is(err, tenure.ErrEvicted)
}

// run contends through Do or Run, and doesn't wait.
func (w *witness) run(s *tenure.Session, r *recipe, opts ...tenure.ClaimOption) *contender {
	c := w.enlist(s, r)
	go func() {
		defer close(c.done)
		c.err = c.contest(opts).Do(c.scope, w.work(r, c.work))
	}()
	return c
}

// join is start, and then waits for a place in line.
func (w *witness) join(s *tenure.Session, r *recipe, opts ...tenure.ClaimOption) *contender {
	w.t.Helper()
	c := w.start(s, r, opts...)
	suite.Receive(w.t, "a place for "+c.id, c.queued)
	return c
}

// hold is start, and then waits for the grant.
func (w *witness) hold(s *tenure.Session, r *recipe, opts ...tenure.ClaimOption) (*contender, *grant) {
	w.t.Helper()
	c := w.start(s, r, opts...)
	return c, c.granted()
}

func (c *contender) work(g *grant) {
	c.latest.Store(g)
	c.grants <- g
	<-g.Context().Done()
	c.stopping.Lock()
	defer c.stopping.Unlock()
}

// stopSlowly keeps c's work going after its context has ended, until stop.
func (c *contender) stopSlowly() (stop func()) {
	c.stopping.Lock()
	stop = sync.OnceFunc(c.stopping.Unlock)
	c.w.t.Cleanup(stop)
	return stop
}

// granted waits for c's next grant.
func (c *contender) granted() *grant {
	c.w.t.Helper()
	return suite.Receive(c.w.t, "a grant to "+c.id+" at "+c.w.path, c.grants)
}

// holding returns c's live grant, if it has one.
func (c *contender) holding() *grant {
	if g := c.latest.Load(); g != nil && g.Context().Err() == nil {
		return g
	}
	return nil
}

// wantWaiting checks that c has not been granted, though it has heard all news.
func (c *contender) wantWaiting() {
	c.w.t.Helper()
	flush(c.w.t, c.s)
	if g := c.latest.Load(); g != nil || c.isDone() {
		c.w.t.Fatalf("%s should be waiting; its grant is %v", c.id, g)
	}
}

// nodes returns c's nodes on the server.
func (c *contender) nodes() []node {
	return slices.DeleteFunc(c.w.nodes(), func(n node) bool { return n.id != c.id })
}

func (c *contender) isDone() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

func (c *contender) awaitDone() error {
	c.w.t.Helper()
	suite.Receive(c.w.t, "the end of "+c.id, c.done)
	return c.err
}

func (c *contender) leave() {
	c.w.t.Helper()
	c.cancel()
	_ = c.awaitDone()
}
