package scenario

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

// flush lets sessions act on all that has happened so far. Each round trip comes
// behind the watch events and replies in flight, and a semaphore's way
// into line is the longest chain of them.
func flush(t *testing.T, sessions ...*tenure.Session) {
	t.Helper()
	ctx := patient(t)
	for range 4 {
		for _, s := range sessions {
			if _, _, err := s.Get(ctx, "/absent"); !errors.Is(err, tenure.ErrNoNode) {
				t.Fatalf("a round trip: %v", err)
			}
		}
	}
}

func awaitConnected(t *testing.T, want bool, sessions ...*tenure.Session) {
	t.Helper()
	for _, s := range sessions {
		suite.Eventually(t, "the connection to come or go", func() bool { return s.Stats().Connected == want })
	}
}

// cut cuts sessions off, and waits until they know.
func cut(t *testing.T, env *suite.Env, sessions ...*tenure.Session) {
	t.Helper()
	for _, s := range sessions {
		env.Cut(s)
	}
	awaitConnected(t, false, sessions...)
}

// heal undoes any fault, and waits until the sessions are back.
func heal(t *testing.T, env *suite.Env, sessions ...*tenure.Session) {
	t.Helper()
	for _, s := range sessions {
		env.Heal(s)
	}
	awaitConnected(t, true, sessions...)
}

// blip breaks the connection of s, and waits for the next.
func blip(t *testing.T, env *suite.Env, s *tenure.Session) {
	t.Helper()
	before := s.Stats().Suspensions
	env.Proxy(s).Disconnect()
	suite.Eventually(t, "a suspension", func() bool { return s.Stats().Suspensions > before })
	awaitConnected(t, true, s)
}

// expire ends ZooKeeper sessions, and leaves their owners cut off. It cuts
// first: to end a session that believes itself connected would be an eviction.
func expire(t *testing.T, env *suite.Env, sessions ...*tenure.Session) {
	t.Helper()
	cut(t, env, sessions...)
	for _, s := range sessions {
		env.Expire(s)
	}
}

// wantSameSession makes sure that no expiry did the cleaning up.
func wantSameSession(t *testing.T, sessions ...*tenure.Session) {
	t.Helper()
	for _, s := range sessions {
		if n := s.Stats().Expiries; n != 0 {
			t.Errorf("a session that should have survived expired %d times", n)
		}
	}
}

// disconnectAt closes the connection in place of delivering the n-th frame that
// matches. Calling disarm reports whether it has.
func disconnectAt(p *proxy.Proxy, n int, match proxy.Match) (disarm func() bool) {
	var fired atomic.Bool
	nth := proxy.Nth(n, match)
	remove := p.AddHook(func(_ context.Context, f proxy.Frame) proxy.Verdict {
		if !nth(f) {
			return proxy.Pass
		}
		fired.Store(true)
		return proxy.Disconnect
	})
	return func() bool {
		remove()
		return fired.Load()
	}
}

// A cutScript stages one operation on a new election's path. The victim's link is cut at
// some point between arm and the script's end. The spared sessions have no faults.
type cutScript func(w *witness, victim *tenure.Session, spared []*tenure.Session, arm func())

// atEveryCut runs script once for each of the victim's requests and replies, and loses that frame.
func atEveryCut(t *testing.T, script cutScript) {
	losses := map[string]proxy.Match{"request": proxy.Frame.IsRequest, "reply": proxy.Frame.IsReply}
	variants(t, losses, func(t *testing.T, loss proxy.Match) {
		onServers(t, servers, func(t *testing.T, env *suite.Env) {
			takeStage(t)
			spared := connectMany(t, env, 3, calm)
			for n, fired := 1, true; fired; n++ {
				t.Logf("losing frame %d", n)
				w, victim := newWitness(t, env, election), connect(t, env, calm)
				var disarm func() bool
				script(w, victim, spared, func() { disarm = disconnectAt(env.Proxy(victim), n, loss) })
				fired = disarm()
				if !fired && n <= 2 {
					t.Errorf("only %d frames were lost; every script has a read and a write", n-1)
				}
				w.finish()
				wantSameSession(t, victim)
				suite.Must(t, victim.Close())
			}
		})
	})
}

// createIn matches a contender's create in dir, alone or in a transaction, or the reply to it.
func createIn(dir string, way proxy.Direction) proxy.Match {
	return func(f proxy.Frame) bool {
		creates := func(r wire.Request) bool { return r.Op == wire.OpCreate && strings.HasPrefix(r.Path, dir+"/_c_") }
		return f.Dir == way && f.Code == wire.OK && (creates(wire.Request{Op: f.Op, Path: f.Path}) || slices.ContainsFunc(f.Steps, creates))
	}
}
