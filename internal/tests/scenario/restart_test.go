package scenario

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

// These scenarios depend on what a server keeps on disk, so they need a real one.

// restartUnder restarts the server, and lets s reconnect only once it serves. A
// server that is starting can leave a handshake unanswered, which would cost s a
// third of its timeout.
func restartUnder(t *testing.T, env *suite.Env, s *tenure.Session) {
	t.Helper()
	cut(t, env, s)
	env.Stop()
	env.Start()
	heal(t, env, s)
}

// firstTimeout is long enough for a session to outlast a restart on a busy machine.
const firstTimeout = 15 * time.Second

func TestLeaseKeepsToTheFirstTimeoutWhenTheMaximumIsRaised(t *testing.T) {
	raiseLimits(t, calm, "maxSessionTimeout")
}

// Here the server grants more than the session asks for.
func TestLeaseKeepsToTheFirstTimeoutWhenTheMinimumIsRaised(t *testing.T) {
	raiseLimits(t, firstTimeout, "maxSessionTimeout", "minSessionTimeout")
}

// raiseLimits lets a server grant a session a longer timeout at a reconnect. The
// server stores only the first, and goes back to that when it restarts again.
func raiseLimits(t *testing.T, asked time.Duration, limits ...string) {
	alone(t)
	env := suite.Private(t, zkreal.Config{MaxSession: firstTimeout})
	a := connect(t, env, asked)
	for _, limit := range limits {
		suite.Must(t, env.Cluster.Servers[0].Reconfigure(fmt.Sprint(limit, "=", calm.Milliseconds())))
	}
	restartUnder(t, env, a)
	wantSameSession(t, a)
	if a.Timeout() != firstTimeout {
		t.Errorf("the timeout is %v, want %v", a.Timeout(), firstTimeout)
	}
	t.Parallel() // only now, since that restart had to be quick

	b := connect(t, env, calm)
	if b.Timeout() != calm {
		t.Fatalf("a new session was granted %v, so the limits were not raised", b.Timeout())
	}
	all := duels(t, env, a, b)
	env.Blackhole(a)
	defer env.Heal(a) // or a failed test would wait for each Release
	restartUnder(t, env, b)
	for _, d := range all {
		d.succession()
	}
	env.Heal(a)
	for _, d := range all {
		d.finish()
	}
}

// A restored server in quorum mode opens a new epoch, so it takes back sessions
// that have seen more than it has, and gives them nodes that they had deleted.
func TestNodesThatARestoreBringsBackAreRemoved(t *testing.T) {
	parallel(t)
	leaveStage := takeStage(t)
	env := suite.Private(t, zkreal.Config{Quorum: true})
	idle, busy, waiting, b := connect(t, env, calm), connect(t, env, calm), connect(t, env, calm), connect(t, env, calm)
	released, retaken, abandoned := everyRecipe(t, env), everyRecipe(t, env), everyRecipe(t, env)
	var gone []*contender
	for s, all := range map[*tenure.Session][]*witness{idle: released, busy: retaken} {
		for _, w := range all {
			holder, _ := w.hold(s, w.subject)
			gone = append(gone, holder)
		}
	}
	for _, w := range abandoned {
		holder, _ := w.hold(b, w.rival)
		gone = append(gone, w.join(waiting, w.subject), holder)
	}
	flush(t, idle, busy, waiting, b)
	server, backup := env.Cluster.Servers[0], t.TempDir()
	suite.Must(t, server.Backup(backup))

	for _, c := range gone {
		c.leave()
	}
	for _, w := range retaken {
		w.hold(busy, w.subject)
	}
	all := slices.Concat(released, retaken, abandoned)
	for _, w := range all {
		w.rest()
	}
	// The sessions are kept away until the old nodes are seen to be back.
	cut(t, env, idle, busy, waiting, b)
	env.Stop()
	suite.Must(t, server.LoadBackup(backup))
	env.Start()
	leaveStage()
	for _, w := range all {
		if len(w.nodes()) == 0 {
			t.Fatalf("the restore brought back no node at %s", w.path)
		}
	}
	heal(t, env, idle, busy, waiting, b)

	newcomer := connect(t, env, calm)
	for _, w := range all {
		w.join(newcomer, w.rival)
		w.finish()
	}
	wantSameSession(t, idle, busy, waiting, b)
}
