package scenario

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/proxy"
	"github.com/tenure-go/tenure/internal/testenv"
	"github.com/tenure-go/tenure/internal/zkserver"
)

var partitions = map[string]func(*proxy.Proxy){
	"cut":       (*proxy.Proxy).Cut,
	"blackhole": func(p *proxy.Proxy) { p.Blackhole(proxy.BothWays) },
	"mute":      func(p *proxy.Proxy) { p.Blackhole(proxy.ToServer) },
	"deaf":      func(p *proxy.Proxy) { p.Blackhole(proxy.ToClient) },
}

var tolerances = map[string][]tenure.ClaimOption{"strict": nil, "tolerant": {tenure.TolerateReconnects()}}

// duel is a holder and the rival who waits for it.
type duel struct {
	*witness
	holder, waiter *contender
	held           *grant
}

// duels has a hold every recipe, and b wait for each.
func duels(t *testing.T, env *testenv.Env, a, b *tenure.Session, opts ...tenure.ClaimOption) (all []duel) {
	for _, w := range everyRecipe(t, env) {
		d := duel{witness: w}
		d.holder, d.held = w.hold(a, w.subject, opts...)
		d.waiter = w.join(b, w.rival)
		all = append(all, d)
	}
	return all
}

// succession waits for the waiter's grant, and returns by how long the holder's
// context had ended before.
func (d duel) succession() time.Duration {
	d.t.Helper()
	next := d.waiter.granted()
	wantErr(d.t, "the end of "+d.held.String(), d.held.awaitEnd(d.t), tenure.ErrSuspended)
	lead := next.began.Sub(<-d.held.ended)
	if lead <= 0 {
		d.t.Errorf("%v ended %v after its successor's grant", d.held, -lead)
	}
	return lead
}

// wantLapse is called just after a fault that keeps s from every quorum. No
// write that is sent from now on can renew its lease, however slow the machine.
func wantLapse(t *testing.T, s *tenure.Session, timeout time.Duration) {
	t.Helper()
	time.Sleep(timeout / 2)
	if left := s.Stats().LeaseRemaining; left > 0 {
		t.Errorf("half a timeout after the fault, the lease has %v to run", left)
	}
}

// partitionHolder asks for one timeout, expects another, and parts the holder of
// every recipe from the server until its rivals have taken over.
func partitionHolder(t *testing.T, env *testenv.Env, asked, granted time.Duration) {
	variants(t, partitions, func(t *testing.T, partition func(*proxy.Proxy)) {
		variants(t, tolerances, func(t *testing.T, opts []tenure.ClaimOption) {
			leaveStage := takeStage(t)
			a := connect(t, env, asked)
			if a.Timeout() != granted {
				t.Fatalf("the timeout is %v, want %v", a.Timeout(), granted)
			}
			all := duels(t, env, a, connect(t, env, calm), opts...)
			partition(env.Proxy(a))
			leaveStage()
			wantLapse(t, a, granted)
			for _, d := range all {
				d.succession()
			}
			testenv.Eventually(t, "the holder to give its session up", func() bool { return a.Stats().Expiries > 0 })
			env.Heal(a)
			for _, d := range all {
				d.finish()
			}
		})
	})
}

func TestPartitionedHolderStopsBeforeItsSuccessorStarts(t *testing.T) {
	parallel(t)
	onServers(t, servers, func(t *testing.T, env *testenv.Env) { partitionHolder(t, env, brief, brief) })
}

func TestDeadlinesFollowTheGrantedTimeout(t *testing.T) {
	parallel(t)
	const granted = 2 * time.Second
	testenv.BothPrivate(t, zkserver.Config{MaxSession: granted}, func(t *testing.T, env *testenv.Env) {
		partitionHolder(t, env, time.Minute, granted)
	})
}

func TestNobodyHoldsOnAnOldNodeAfterAnOutage(t *testing.T) {
	parallel(t)
	testenv.BothPrivate(t, zkserver.Config{}, func(t *testing.T, env *testenv.Env) {
		all, sessions := everyRecipe(t, env), connectMany(t, env, 3, brief)
		for _, w := range all {
			w.vacate()
		}
		for _, wipe := range []bool{false, true} {
			var old []node
			for _, w := range all {
				for i, s := range sessions {
					w.join(s, w.nth(i+1))
				}
				w.rest()
				old = append(old, w.nodes()...)
			}
			if wipe {
				env.Wipe()
			} else {
				env.Stop()
			}
			time.Sleep(2 * brief)
			for _, w := range all {
				if i := slices.IndexFunc(w.contenders, func(c *contender) bool { return c.holding() != nil }); i >= 0 {
					t.Errorf("%s holds with no server", w.contenders[i].id)
				}
				if wipe {
					w.wiped()
				}
			}
			env.Start()
			for _, w := range all {
				g := w.live().latest.Load()
				if slices.ContainsFunc(old, func(n node) bool { return n.path == g.node() }) {
					t.Errorf("%v is an old session's node", g)
				}
				w.rest()
			}
		}
		finishAll(all)
	})
}

func TestReleaseWhileCutReturnsAtOnceAndIsCarriedOut(t *testing.T) {
	parallel(t)
	const timeout = 9 * time.Second
	variants(t, tolerances, func(t *testing.T, opts []tenure.ClaimOption) {
		onServers(t, servers, func(t *testing.T, env *testenv.Env) {
			leaveStage := takeStage(t)
			a, b := connect(t, env, timeout), connect(t, env, calm)
			var all []duel
			for _, w := range everyRecipe(t, env) {
				_, held := w.hold(a, w.subject, w.subject.once(opts...)...)
				all = append(all, duel{witness: w, held: held, waiter: w.join(b, w.rival)})
			}
			start := time.Now()
			cut(t, env, a)
			for _, d := range all {
				_ = d.held.Release() // in doubt or not, by its tolerance
			}
			// The lease runs for at least T/3, so waiting for its end would show.
			if took := time.Since(start); took > timeout/4 {
				t.Errorf("releasing took %v", took)
			}
			leaveStage()
			time.Sleep(timeout/3 - time.Since(start))
			heal(t, env, a)
			for _, d := range all {
				d.waiter.granted()
				d.finish()
			}
			wantSameSession(t, a)
		})
	})
}

func TestReleaseInABlackholeReturnsWhenTheLeaseLapses(t *testing.T) {
	parallel(t)
	const timeout = 6 * time.Second
	onServers(t, servers, func(t *testing.T, env *testenv.Env) {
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
	absent := c.w.path + "/absent" + strangersLease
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
		must(t, err)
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
			if err := testenv.Receive(t, "a call with a deadline", results); err != nil {
				t.Error(err)
			}
		}
		w.env.Heal(a)
		flush(t, a)
	})
}
