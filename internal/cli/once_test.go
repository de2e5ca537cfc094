//go:build unix

package cli

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// The period is 2,500,000 hours, about 285 years, so the tick is the same until the year 2282.
const (
	longPeriod = "2500000h"
	longTick   = "1997-05-23T16:00:00Z"
)

// once starts a caller of the job at env.Path.
func once(t *testing.T, env *suite.Env, id, script string, flags ...string) *process {
	t.Helper()
	return start(t, env.Addr(), slices.Concat([]string{"lock", "--once-per", longPeriod, "--id", id}, flags, []string{env.Path, "sh", "-c", script})...)
}

// skips checks that p ends well without running its script, which would print.
func (p *process) skips(runner string) {
	p.t.Helper()
	if p.exits(0, runner+" has run", longTick); p.out.String() != "" {
		p.t.Errorf("the tick ran again: %s", &p.out)
	}
}

func TestOncePerRunsATickOnceHoweverLateACallerIs(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		first := once(t, env, "a\x1b", `echo "$TENURE_TICK $TENURE_TOKEN"; `+obedient, "-n")
		first.out.await(t, "^"+longTick+` \d+\n`)
		once(t, env, "b", "echo ran", "-n").exits(exitBusy, "held by")
		once(t, env, "b", "echo ran", "-w", "50ms", "-E", "9").exits(9, "busy")
		awaitContenders(t, env, 1)
		waiter, leaver := once(t, env, "b", "echo ran"), once(t, env, "c", "echo ran")
		awaitContenders(t, env, 3)
		leaver.send(syscall.SIGTERM)
		leaver.exits(128 + 15)

		_, err := first.in.Write([]byte("\n"))
		suite.Must(t, err)
		first.exits(0)
		waiter.skips(`"a\x1b"`)
		once(t, env, "late", "echo ran", "-n").skips(`"a\x1b"`)
		if p := once(t, env, "late", "echo ran", "-E", "0").exits(0); p.out.String()+p.err.String() != "" {
			t.Errorf("with -E 0 it printed %q and %q", &p.out, &p.err)
		}
		// With a shorter period the tick is a later one.
		once(t, env, "next", `echo "$TENURE_TICK"`, "--once-per", "24h").exits(0).out.await(t, `T00:00:00Z\n`)
	})
}

func TestOncePerLeavesAFailedTickToTheNextCaller(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		once(t, env, "fails", "exit 3").exits(3)
		once(t, env, "is killed", "kill -KILL $$").exits(128 + 9)
		once(t, env, "nests", built.file+" lock --once-per 1h "+env.Path+" true").exits(exitFailure, "deadlock")

		evicted := once(t, env, "is evicted", obedient)
		evicted.group()
		start(t, env.Addr(), "evict", env.Path).exits(0)
		evicted.exits(exitLost, "deleted")

		stopped := once(t, env, "stops", `trap 'exit 4' TERM; `+obedient)
		stopped.group()
		stopped.send(syscall.SIGTERM)
		stopped.exits(4)

		dies := once(t, env, "dies", obedient, "--session-timeout", "2s")
		dies.group()
		waiter := once(t, env, "waiter", "echo ran")
		awaitContenders(t, env, 2)
		dies.send(syscall.SIGKILL)
		waiter.exits(0).out.await(t, "ran")
		once(t, env, "late", "echo ran").skips("waiter")
	})
}

func TestAtMostOnceDoesNotRepeatAFailedTick(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		once(t, env, "fails", "exit 3", "--at-most-once").exits(3)
		once(t, env, "late", "echo ran", "--at-most-once").skips("fails")
	})
}

func TestOncePerSaysWhenItCannotRecordTheTick(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		p := once(t, env, "a", obedient)
		p.group()
		env.Admin.Create(env.Path+"/"+seqnode.OnceRecord, "in the way")
		_, err := p.in.Write([]byte("\n"))
		suite.Must(t, err)
		p.exits(exitLost, "may not be recorded")
		once(t, env, "b", "true").exits(exitFailure, "damaged")
	})
}

func TestStatusShowsTheLastTick(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		s, job, tick := env.Connect(t), env.Path+"/job", time.Date(2026, 3, 2, 9, 0, 0, 0, time.UTC)
		_, err := s.Once(job, tenure.WithID("a\tb")).Do(t.Context(), tick, func(context.Context) error { return nil })
		suite.Must(t, err)
		row := regexp.QuoteMeta(`2026-03-02T09:00:00Z  "a\tb"`) + `\n$`
		start(t, env.Addr(), "status", job).exits(0).out.await(t, `^LAST TICK +RUN BY\n`+row)
		if got := status(t, env, "-r", env.Path); len(got) != 1 || got[0].Path != job || got[0].ID != "a\tb" || !got[0].Tick.Equal(tick) {
			t.Errorf("got %+v", got)
		}
		acquire(t, s.Mutex(job, tenure.WithID("runner")))
		start(t, env.Addr(), "status", "-r", env.Path).exits(0).out.await(t, `holding +runner .*\n\nPATH +LAST TICK +RUN BY\n`+job+"  "+row)

		for record, want := range map[string]string{"\x1b[2J": "damaged", "{}": "no tick"} {
			env.Admin.Set(job+"/"+seqnode.OnceRecord, record)
			p := start(t, env.Addr(), "status", "-r", env.Path).exits(exitFailure, want)
			if p.out.await(t, "holding +runner"); strings.Contains(p.err.String(), "\x1b") {
				t.Errorf("stderr has a control character: %q", &p.err)
			}
		}
	})
}
