package scenario

import (
	"slices"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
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
func duels(t *testing.T, env *suite.Env, a, b *tenure.Session, opts ...tenure.ClaimOption) (all []duel) {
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
func partitionHolder(t *testing.T, env *suite.Env, asked, granted time.Duration) {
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
			suite.Eventually(t, "the holder to give its session up", func() bool { return a.Stats().Expiries > 0 })
			env.Heal(a)
			for _, d := range all {
				d.finish()
			}
		})
	})
}

func TestPartitionedHolderStopsBeforeItsSuccessorStarts(t *testing.T) {
	suite.Long(t)
	parallel(t)
	onServers(t, servers, func(t *testing.T, env *suite.Env) { partitionHolder(t, env, brief, brief) })
}

func TestDeadlinesFollowTheGrantedTimeout(t *testing.T) {
	parallel(t)
	const granted = 2 * time.Second
	suite.BothPrivate(t, zkserver.Config{MaxSession: granted}, func(t *testing.T, env *suite.Env) {
		partitionHolder(t, env, time.Minute, granted)
	})
}

func TestNobodyHoldsOnAnOldNodeAfterAnOutage(t *testing.T) {
	parallel(t)
	suite.BothPrivate(t, zkserver.Config{}, func(t *testing.T, env *suite.Env) {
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
		onServers(t, servers, func(t *testing.T, env *suite.Env) {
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
