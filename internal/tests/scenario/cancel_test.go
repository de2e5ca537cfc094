package scenario

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// attempt acquires with a context that may end at any moment. Success must mean
// held, also once that context has ended.
func (w *witness) attempt(ctx context.Context, s *tenure.Session, r *recipe) error {
	ctx, cancel := context.WithCancel(ctx)
	h, err := r.on(s, w.path, r.once()...).Acquire(ctx)
	cancel()
	if err != nil {
		if !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
			w.t.Errorf("a cancelled %s: %v", r.name, err)
		}
		return err
	}
	g := w.begin(r, h)
	verified := h.Verify(w.t.Context())
	w.end(g)
	if err := errors.Join(verified, h.Release()); err != nil {
		w.t.Errorf("%v was acquired but not held: %v", g, err)
	}
	return nil
}

func TestCancellingAtRandomMeansHeldOrNoNode(t *testing.T) {
	parallel(t)
	each(t, oneLayout, func(t *testing.T, w *witness) {
		w.vacate()
		sessions := connectMany(t, w.env, 2, calm)
		var wg sync.WaitGroup
		for i := range 4 {
			wg.Go(func() {
				// The wait shrinks after a success and grows after a failure, so on
				// any machine it ends about when the grant comes.
				random, wait := rand.New(rand.NewPCG(10, uint64(i))), 5*time.Millisecond
				for range 20 {
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.Int64N(int64(2*wait))))
					if w.attempt(ctx, sessions[i/2], w.nth(i)) == nil {
						wait /= 2
					} else {
						wait *= 2
					}
					cancel()
				}
			})
		}
		wg.Wait()
		flush(t, sessions...)
	})
}

func TestCancellingAsTheGrantArrivesMeansHeldOrNoNode(t *testing.T) {
	parallel(t)
	each(t, oneLayout, func(t *testing.T, w *witness) {
		a, b := w.connect(calm), w.connect(calm)
		for i := range 6 {
			blocker, _ := w.hold(b, w.rival)
			ctx, cancel := context.WithCancel(t.Context())
			result := make(chan error, 1)
			go func() { result <- w.attempt(ctx, a, w.subject) }()
			suite.Eventually(t, "a waiter", func() bool { return a.Stats().Waiters == 1 })
			flush(t, a)
			remove := w.env.Proxy(a).AddHook(func(_ context.Context, f proxy.Frame) proxy.Verdict {
				if f.IsWatchEvent() {
					time.AfterFunc(time.Duration(i*i)*50*time.Microsecond, cancel)
				}
				return proxy.Pass
			})
			blocker.leave()
			_ = suite.Receive(t, "the acquire's result", result) // attempt has judged it
			remove()
			cancel()
			w.rest()
		}
	})
}

func TestCancellingWhileTheCreateIsHeldUpLeavesNoNode(t *testing.T) {
	parallel(t)
	each(t, oneLayout, func(t *testing.T, w *witness) {
		a := w.connect(calm)
		for _, dir := range w.dirs() {
			w.env.Admin.Create(dir+"/keep", "") // so that the first create succeeds
		}
		for _, way := range []proxy.Direction{proxy.ToServer, proxy.ToClient} {
			for _, dir := range w.dirs() {
				held, release := w.env.Proxy(a).HoldUp(createIn(dir, way))
				unblock := w.blockGate(dir)
				ctx, cancel := context.WithCancel(t.Context())
				result := make(chan error, 1)
				go func() { result <- w.attempt(ctx, a, w.subject) }()
				suite.Receive(t, "the create", held)
				unblock()
				cancel()
				wantErr(t, "the acquire", suite.Receive(t, "the acquire's result", result), context.Canceled)
				release()
				flush(t, a)
				w.rest()
			}
		}
	})
}

func TestWaiterBehindALeaverStillWaitsForTheHolder(t *testing.T) {
	parallel(t)
	each(t, oneLayout, func(t *testing.T, w *witness) {
		sessions := connectMany(t, w.env, 3, calm)
		for _, expires := range []bool{false, true} {
			a, _ := w.hold(sessions[0], w.rival)
			b := w.join(sessions[1], w.nth(0))
			c := w.join(sessions[2], w.subject)
			flush(t, sessions...)
			if expires {
				expire(t, w.env, b.s)
			} else {
				b.leave()
			}
			c.wantWaiting()
			a.leave()
			c.granted()
			if expires {
				// All whom it knew to be ahead are gone, but so is its own node.
				heal(t, w.env, b.s)
				w.rest()
				b.wantWaiting()
			}
			w.finish()
		}
	})
}

// entries are the two ways to get work done under a hold.
var entries = map[string]func(*witness, *tenure.Session) *contender{
	"stream": func(w *witness, s *tenure.Session) *contender { return w.start(s, w.subject) },
	"function": func(w *witness, s *tenure.Session) *contender {
		return w.run(s, w.subject, tenure.WithGrace(time.Nanosecond)) // which must not apply
	},
}

// wantNodesStay checks, once c's session knows that its hold has ended, that it
// keeps the nodes for the sake of the work.
func wantNodesStay(c *contender, g *grant, nodes []node) {
	t := c.w.t
	t.Helper()
	_ = g.awaitEnd(t)
	suite.Eventually(t, "the session to count the hold as ended", func() bool { return c.s.Stats().Holds == 0 })
	flush(t, c.s)
	if now := c.nodes(); !slices.Equal(now, nodes) {
		t.Errorf("while the work was stopping, its nodes went from %v to %v", nodes, now)
	}
}

func TestSuccessorWaitsForCancelledWorkToReturn(t *testing.T) {
	parallel(t)
	variants(t, entries, func(t *testing.T, enter func(*witness, *tenure.Session) *contender) {
		each(t, oneLayout, func(t *testing.T, w *witness) {
			s := w.connect(calm)
			// A successor in the same session is granted without the server's help.
			for _, successor := range []*tenure.Session{w.connect(calm), s} {
				a := enter(w, s)
				g, stop := a.granted(), a.stopSlowly()
				b := w.join(successor, w.rival)
				w.rest()
				nodes := a.nodes()
				a.cancel()
				wantNodesStay(a, g, nodes)
				b.wantWaiting()
				stop()
				b.granted()
				w.finish()
			}
		})
	})
}

func TestNextHoldWaitsForSuspendedWorkToReturn(t *testing.T) {
	parallel(t)
	variants(t, entries, func(t *testing.T, enter func(*witness, *tenure.Session) *contender) {
		each(t, oneLayout, func(t *testing.T, w *witness) {
			a := enter(w, w.connect(calm))
			g, stop := a.granted(), a.stopSlowly()
			b := w.join(w.connect(calm), w.rival)
			w.rest()
			nodes := a.nodes()
			blip(t, w.env, a.s)
			wantErr(t, "the cause", g.awaitEnd(t), tenure.ErrSuspended)
			wantNodesStay(a, g, nodes)
			b.wantWaiting()
			if n := a.s.Stats().Grants; n != 1 {
				t.Fatalf("%d grants, and the first one's work has yet to stop", n)
			}
			stop()
			if !w.subject.elects() {
				b.granted()
			} else if next := a.granted(); next.Token() != g.Token() {
				t.Errorf("the next term has token %d, want %d again", next.Token(), g.Token())
			}
		})
	})
}
