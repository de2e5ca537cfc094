package scenario

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

// clock is the time that a test runs on, for scenarios whose bounds are given in
// session timeouts.
type clock struct {
	exact bool // it is synctest's, so the machine's load takes no time
	// leaveStage is called once the test is set up, and from then on mostly waits.
	leaveStage func()
}

// onClocks runs test on the in-process server in a synctest bubble, and on the
// real server.
func onClocks(t *testing.T, test func(*testing.T, *suite.Env, clock)) {
	variants(t, map[string]bool{"synctest": true, "real": false}, func(t *testing.T, exact bool) {
		c := clock{exact: exact, leaveStage: takeStage(t)}
		if !exact {
			test(t, suite.Shared(t), c)
			return
		}
		c.leaveStage = func() {} // a bubble never waits, so it keeps its stage
		synctest.Test(t, func(t *testing.T) { test(t, suite.InMemory(t, zkserver.Config{}), c) })
	})
}

// wantWithin checks a bound exactly on synctest's clock, and allows a busy
// machine some seconds more on the real one.
func (c clock) wantWithin(t *testing.T, what string, took, bound time.Duration) {
	t.Helper()
	if !c.exact {
		bound += 6 * time.Second
	}
	if took > bound {
		t.Errorf("%s took %v, want at most %v", what, took, bound)
	}
}
