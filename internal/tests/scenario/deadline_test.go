package scenario

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

func TestReleaseInABlackholeReturnsWhenTheLeaseLapses(t *testing.T) {
	parallel(t)
	const timeout = 6 * time.Second
	onServers(t, servers, func(t *testing.T, env *suite.Env) {
		leaveStage := takeStage(t)
		a := connect(t, env, timeout)
		all := duels(t, env, a, connect(t, env, calm))
		env.Blackhole(a)
		leaveStage()
		start := time.Now()
		var wg sync.WaitGroup
		for _, d := range all {
			wg.Go(func() { _ = d.held.Release() })
		}
		wg.Wait()
		if took, left := time.Since(start), a.Stats().LeaseRemaining; left > 0 || took > timeout*5/6 {
			t.Errorf("releasing took %v and left %v of the lease; want it to end with the lease, by %v", took, left, timeout/2)
		}
		env.Heal(a)
		for _, d := range all {
			d.waiter.granted()
			d.finish()
		}
	})
}

type call func(context.Context) error

func errOf[T any](f func(context.Context) (T, error)) call {
	return func(ctx context.Context) error {
		_, err := f(ctx)
		return err
	}
}

// drained reads a stream to its end, which must be the context's.
func drained(ctx context.Context, events <-chan tenure.Event) error {
	for range events {
	}
	return ctx.Err()
}

// callsOn returns all that takes a context, on c's session, recipe and hold.
func callsOn(c *contender, g *grant) map[string]call {
	s, ct := c.s, c.recipe.on(c.s, c.w.path, c.recipe.once()...)
	// These requests do arrive in the end, so they name a node that isn't there.
	absent := c.w.path + "/absent" + strangersPermit
	calls := map[string]call{
		"Acquire":      errOf(ct.Acquire),
		"Participants": errOf(ct.Participants),
		"Verify":       g.Verify,
		"Do":           func(ctx context.Context) error { return ct.Do(ctx, c.w.work(c.recipe, func(*grant) {})) },
		"Proclaim":     func(ctx context.Context) error { return g.Proclaim(ctx, c.id) },
		"Revoke":       func(ctx context.Context) error { return s.Revoke(ctx, absent) },
		"Evict":        func(ctx context.Context) error { return s.Evict(ctx, absent) },
		"Subscribe":    func(ctx context.Context) error { return drained(ctx, s.Subscribe(ctx)) },
		"Children":     errOf(func(ctx context.Context) ([]string, error) { return s.Children(ctx, "/") }),
		"Get": func(ctx context.Context) error {
			_, _, err := s.Get(ctx, absent)
			return err
		},
		"Txn": func(ctx context.Context) error {
			err := g.Txn(ctx, tenure.OpDelete(absent, -1))
			if errors.Is(err, tenure.ErrUnknownOutcome) {
				return ctx.Err()
			}
			return err
		},
		"Join": func(ctx context.Context) error {
			claim, err := ct.Join(ctx)
			if err == nil {
				_, err = claim.Await(context.Background())
			}
			return err
		},
	}
	switch ct := ct.(type) {
	case *tenure.Lock:
		calls["TryAcquire"] = errOf(ct.TryAcquire)
	case candidacy:
		calls["Leader"] = errOf(ct.Leader)
		calls["Run"] = func(ctx context.Context) error {
			return c.recipe.on(s, c.w.path).Do(ctx, c.w.work(c.recipe, func(*grant) {}))
		}
		calls["Observe"] = func(ctx context.Context) error {
			events, err := ct.Observe(ctx)
			if err != nil {
				return err
			}
			return drained(ctx, events)
		}
	}
	return calls
}

func TestCallsKeepTheirDeadlinesInABlackhole(t *testing.T) {
	parallel(t)
	const deadline, slack = 200 * time.Millisecond, 2 * time.Second
	each(t, oneLayout, func(t *testing.T, w *witness) {
		a, closing := w.connect(calm), w.connect(calm)
		calls := callsOn(w.hold(a, w.subject))
		_, err := w.subject.on(closing, w.path+"-other", w.subject.once()...).Acquire(patient(t))
		suite.Must(t, err)
		calls["Shutdown"] = closing.Shutdown
		calls["Connect"] = errOf(func(ctx context.Context) (*tenure.Session, error) {
			return tenure.Connect(ctx, w.env.Addr(), tenure.WithDialer(w.env.Proxy(closing).Dial))
		})
		w.env.Blackhole(a)
		w.env.Blackhole(closing)

		results := make(chan error, len(calls))
		for name, call := range calls {
			go func() {
				ctx, cancel := context.WithTimeout(t.Context(), deadline)
				defer cancel()
				start := time.Now()
				err := call(ctx)
				if took := time.Since(start); !errors.Is(err, context.DeadlineExceeded) || took > deadline+slack {
					results <- fmt.Errorf("%s took %v to return %w", name, took, err)
					return
				}
				results <- nil
			}()
		}
		for range calls {
			if err := suite.Receive(t, "a call with a deadline", results); err != nil {
				t.Error(err)
			}
		}
		w.env.Heal(a)
		flush(t, a)
	})
}
