//go:build unix

package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// awaitLine waits until the candidates with these IDs, and no others, stand in this order.
func awaitLine(t *testing.T, e *tenure.Election, ids ...string) {
	t.Helper()
	var got []string
	defer func() {
		if t.Failed() {
			t.Logf("the line was last %q", got)
		}
	}()
	suite.Eventually(t, fmt.Sprintf("the line %q", ids), func() bool {
		line, err := e.Participants(t.Context())
		suite.Must(t, err)
		got = nil
		for _, p := range line {
			got = append(got, p.ID)
		}
		return slices.Equal(got, ids)
	})
}

func elect(t *testing.T, env *suite.Env, id string, flags ...string) *process {
	t.Helper()
	return start(t, env.Addr(), slices.Concat([]string{"elect", "--id", id}, flags, []string{env.Path, "sh", "-c", obedient})...)
}

func TestPriorityOrdersWaitersAndPreemptUnseats(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		election := env.Connect(t).Election(env.Path)
		first := elect(t, env, "first")
		first.group()
		start(t, env.Addr(), "status", env.Path).exits(0).out.await(t, `^STATE.*NODE\n`)
		elect(t, env, "low", "--priority", "-5")
		awaitLine(t, election, "first", "low")
		elect(t, env, "plain")
		awaitLine(t, election, "first", "plain", "low")
		high := elect(t, env, "high", "--priority=7")
		awaitLine(t, election, "first", "high", "plain", "low")

		start(t, env.Addr(), "status", env.Path).exits(0).out.await(t,
			`^STATE.*NODE +PRIORITY\nholding +first .* 0\nwaiting +high .* 7\nwaiting +plain .* 0\nwaiting +low .* -5\n$`)
		start(t, env.Addr(), "status", "--json", env.Path).exits(0).out.await(t, `"id":"high"[^}]*"priority":7\}.*"id":"low"[^}]*"priority":-5\}`)
		if first.err.String() != "" {
			t.Errorf("priority alone disturbed the leader: %s", &first.err)
		}

		elect(t, env, "best", "--priority", "1000", "--preempt", "0").group()
		awaitLine(t, election, "best", "high", "plain", "first", "low")
		if high.out.String() != "" {
			t.Error("another candidate ran its command on the way")
		}
	})
}

func TestRestartedPreemptorWaitsLongerEachTime(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		const timeout = 2 * time.Second
		election := env.Connect(t).Election(env.Path)
		elect(t, env, "healthy").group()
		began := time.Now()
		for _, least := range []time.Duration{0, timeout, (1 + 2) * timeout} {
			start(t, env.Addr(), "elect", "--session-timeout", timeout.String(), "--priority", "10", "--preempt", "200ms", env.Path, "false").exits(1)
			took := time.Since(began)
			if took < least {
				t.Fatalf("the preemptor led again after %v in all, want at least %v", took, least)
			}
			awaitLine(t, election, "healthy")
		}
	})
}

func TestTransferWaitsUntilTheCandidateLeads(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		election := env.Connect(t).Election(env.Path)
		// The IDs look like a number, a flag and a format, and must be taken as text.
		ids, candidates := []string{"7", "007", "-5 %s"}, []*process(nil)
		for i, id := range ids {
			candidates = append(candidates, elect(t, env, id, "--priority", fmt.Sprint(-i)))
			awaitLine(t, election, ids[:i+1]...)
		}
		candidates[0].group()
		start(t, env.Addr(), "transfer", env.Path, "7.0").exits(exitFailure, `"7.0"`)
		start(t, env.Addr(), "transfer", env.Path, "7", "-w", "0").exits(0, "7 (token")
		start(t, env.Addr(), "transfer", env.Path, "--", ids[2]).exits(0, `"-5 %s" (token`, "leads")
		if leader, err := election.Leader(t.Context()); err != nil || leader.ID != ids[2] {
			t.Errorf("after the transfer the leader is %+v, %v", leader, err)
		}
		candidates[2].group()
		if candidates[1].out.String() != "" {
			t.Error("the waiter that was passed ran its command")
		}
	})
}

func TestWaitsNameAHolderThatDoesNotLetGo(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		hold := acquire(t, env.Connect(t).Mutex(env.Path, tenure.WithID("deaf")))
		next := queue(t, env.Connect(t).Mutex(env.Path, tenure.WithID("next")))
		start(t, env.Addr(), "revoke", "-w", "50ms", env.Path).exits(exitBusy, "deaf (token", "still holds")
		awaitLine(t, env.Connect(t).Election(env.Path), "deaf", "next")

		token := fmt.Sprintf("(token %d,", hold.Token())
		start(t, env.Addr(), "transfer", "-w", "0.05", env.Path, "next").exits(exitBusy, "deaf "+token, "still holds")
		start(t, env.Addr(), "revoke", "--wait", "-w0", env.Path).exits(exitBusy, token, "still holds") // it may meet the last revocation's marker in place of the ID

		waiting := start(t, env.Addr(), "revoke", "--wait", env.Path)
		waiting.err.await(t, "asked")
		if text := waiting.err.String(); strings.Contains(text, "has let go") {
			t.Errorf("while the lock was held it said %q", text)
		}
		suite.Must(t, hold.Release())
		waiting.exits(0, "has let go")
		granted(t, next)
	})
}

func TestWaitThatEndsInAnOutageBlamesNoHolder(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		acquire(t, env.Connect(t).Mutex(env.Path))
		link, addr := behindProxy(t, env)
		p := start(t, addr, "revoke", "-w", "3", "--session-timeout", "3", env.Path)
		p.err.await(t, "asked")
		link.Close()
		p.exits(exitUnreachable, "no server answered")
	})
}
