package scenario

import (
	"slices"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

// The ensembles start before their tests turn parallel, since three JVMs that
// start would starve the sessions with brief timeouts.

func TestOnAnEnsemble(t *testing.T) {
	// A server goes on serving for 5 s without its quorum, which outlasts a session.
	env := suite.Private(t, zkreal.Config{Servers: 3, SyncLimit: 50})
	parallel(t)
	t.Run("LostCreateIsRecoveredOnAnotherServer", func(t *testing.T) { loseCreateAndMove(t, env) })
	t.Run("HolderOnACutFollowerStopsFirst", func(t *testing.T) { isolateHolder(t, env, zkreal.Follower, brief) })
	t.Run("HolderOnACutLeaderStopsFirst", func(t *testing.T) { isolateHolder(t, env, zkreal.Leader, brief) })
	t.Run("AWriteKeptByACutServerNeverLandsLate", func(t *testing.T) { keepWritesOnACutServer(t, env) })
	t.Run("TolerantHoldSurvivesARollingRestart", func(t *testing.T) { restartInTurn(t, env) })
}

func TestHolderOnACutServerStopsFirstWithStockTiming(t *testing.T) {
	env := suite.Private(t, zkreal.Config{Servers: 3, Tick: 2 * time.Second, SyncLimit: 5})
	parallel(t)
	for _, role := range []zkreal.Mode{zkreal.Follower, zkreal.Leader} {
		t.Run(string(role), func(t *testing.T) { isolateHolder(t, env, role, 5*time.Second) })
	}
}

// healthy undoes what an earlier test did to the ensemble, and returns its leader.
func healthy(t *testing.T, env *suite.Env) int {
	suite.Must(t, env.Cluster.Restore())
	leader, err := env.Cluster.Leader()
	suite.Must(t, err)
	return leader
}

func connectTo(t *testing.T, env *suite.Env, i int, timeout time.Duration) *tenure.Session {
	return open(t, timeout, func(opts ...tenure.Option) *tenure.Session { return env.ConnectTo(t, i, opts...) })
}

// isolateHolder cuts a server from its quorum under three holders. Two know no
// other server, so their sessions expire; the third can move.
func isolateHolder(t *testing.T, env *suite.Env, role zkreal.Mode, timeout time.Duration) {
	victim := healthy(t, env)
	if role == zkreal.Follower {
		victim = (victim + 1) % 3
	}
	confined := func(opts ...tenure.Option) *tenure.Session { return env.ConnectString(t, env.Addrs()[victim], opts...) }
	others := slices.Delete(env.Addrs(), victim, victim+1)
	b := open(t, calm, func(opts ...tenure.Option) *tenure.Session {
		return env.ConnectString(t, others[0]+","+others[1], opts...)
	})
	strict, tolerant, roaming := open(t, timeout, confined), open(t, timeout, confined), connectTo(t, env, victim, timeout)
	stranded := append(duels(t, env, strict, b), duels(t, env, tolerant, b, tenure.TolerateReconnects())...)
	moved := duels(t, env, roaming, b)

	env.Cluster.Isolate(victim)
	wantLapse(t, tolerant, timeout)
	var leads []time.Duration
	for _, d := range stranded {
		leads = append(leads, d.succession().Round(time.Millisecond))
	}
	t.Logf("cut %s, %v session: the holder's context ended %v to %v before the successor's grant", role, timeout, slices.Min(leads), slices.Max(leads))
	for _, d := range moved {
		wantErr(t, "the end of "+d.held.String(), d.held.awaitEnd(t), tenure.ErrSuspended)
	}
	suite.Eventually(t, "a move to a healthy server", func() bool {
		stats := roaming.Stats()
		return stats.Connected && slices.Contains(others, stats.Server)
	})

	healthy(t, env)
	awaitConnected(t, true, strict, tolerant)
	for _, d := range append(stranded, moved...) {
		d.finish()
	}
}

func loseCreateAndMove(t *testing.T, env *suite.Env) {
	healthy(t, env)
	b := connect(t, env, calm)
	for i, w := range everyRecipe(t, env) {
		a := connectTo(t, env, i%3, calm)
		lost := disconnectAt(env.Proxy(a), 1, createIn(w.lastDir(), proxy.ToClient))
		w.hold(a, w.subject)
		if !lost() || env.ServerOf(a) == i%3 {
			t.Errorf("%s: want a lost reply and a move from server %d; it is on %d", w.subject.name, i%3, env.ServerOf(a))
		}
		w.join(b, w.rival)
		w.finish()
		wantSameSession(t, a)
	}
}

func restartInTurn(t *testing.T, env *suite.Env) {
	const timeout = 10 * time.Second
	healthy(t, env)
	a := connectTo(t, env, 0, timeout)
	all := duels(t, env, a, connect(t, env, calm), tenure.TolerateReconnects())
	for i, server := range env.Cluster.Servers {
		start := time.Now()
		server.Kill()
		_, err := env.Cluster.Leader()
		suite.Must(t, err)
		outage := time.Since(start)
		t.Logf("without server %d, a quorum served after %v", i, outage.Round(time.Millisecond))
		healthy(t, env)
		if outage > timeout/3 {
			t.Log("that is too long for a hold to be sure to survive")
			break
		}
		for _, d := range all {
			if err := d.held.Verify(patient(t)); err != nil {
				t.Fatalf("%v did not survive: %v", d.held, err)
			}
			d.waiter.wantWaiting()
		}
	}
	if a.Stats().Suspensions == 0 {
		t.Error("the holder's connection never broke")
	}
	for _, d := range all {
		d.finish()
	}
}
