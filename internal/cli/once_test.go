//go:build unix

package cli

import (
	"context"
	"encoding/binary"
	"regexp"
	"slices"
	"strconv"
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
	p.exits(0, runner+" has run", longTick)
	if p.out.String() != "" {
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
			p.out.await(t, "holding +runner")
			if strings.Contains(p.err.String(), "\x1b") {
				t.Errorf("stderr has a control character: %q", &p.err)
			}
		}
	})
}

// zoneFile returns a zone, as a value of TZ, whose clocks go forward by an hour at change.
func zoneFile(t *testing.T, change time.Time) string {
	t.Helper()
	data := append([]byte("TZif"), make([]byte, 16)...)
	// The counts of each part, and then the time of the one change.
	for _, n := range []uint32{0, 0, 0, 1, 2, 4, uint32(change.Unix())} {
		data = binary.BigEndian.AppendUint32(data, n)
	}
	data = append(data, 1)                      // the change is to the second offset
	data = append(data, 0, 0, 0, 0, 0, 0)       // UTC
	data = append(data, 0, 0, 0x0e, 0x10, 1, 0) // 3,600 seconds more
	return writeFile(t, string(data)+"ZZZ\x00", 0o600)
}

// periodEndingIn returns a period, of at least least, that ends soon after d from now.
// The command runs by the true clock, so a test chooses the period to suit the time.
func periodEndingIn(d, least time.Duration) (period time.Duration, end time.Time) {
	for end = time.Now().Add(d).Truncate(time.Second); ; end = end.Add(time.Second) {
		for period = least; period < 4*least; period += time.Second {
			if end.Truncate(period).Equal(end) {
				return period, end
			}
		}
	}
}

func recordTick(t *testing.T, env *suite.Env, tick time.Time) {
	t.Helper()
	_, err := env.Connect(t).Once(env.Path, tenure.WithID("earlier")).Do(t.Context(), tick, func(context.Context) error { return nil })
	suite.Must(t, err)
}

// onceIn starts a caller in a time zone. Its script prints the tick, and then runs more.
func onceIn(t *testing.T, env *suite.Env, zone, period, more string, flags ...string) *process {
	t.Helper()
	p := prepare(t, env.Addr(), slices.Concat([]string{"lock", "--once-per", period}, flags, []string{env.Path, "sh", "-c", `echo "$TENURE_TICK"; ` + more})...)
	p.Env = append(p.Env, "TZ="+zone)
	return p.start()
}

func TestOncePerRunsTheFiringAfterTheClocksGoForward(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		// The last firing was at the start of this period, and the change brings the next an hour sooner.
		period, end := periodEndingIn(50*time.Minute, day)
		recordTick(t, env, end.Add(-period))
		zone := zoneFile(t, end.Add(-period+time.Hour))

		onceIn(t, env, "UTC", period.String(), "").exits(0, "nothing to do")
		onceIn(t, env, zone, period.String(), "").exits(0).out.await(t, formatTick(end.Add(-time.Hour)))
		onceIn(t, env, zone, period.String(), "").exits(0, "nothing to do")
		onceIn(t, env, "UTC", period.String(), "").exits(0, "nothing to do")
	})
}

func TestOncePerWaiterDoesNotRepeatAnEarlyTick(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		// The runner of this period's early tick is still at work after the multiple has come.
		period, end := periodEndingIn(12*time.Hour, day)
		recordTick(t, env, end.Add(-2*period-time.Hour))
		var waiter *process
		_, err := env.Connect(t).Once(env.Path).Do(t.Context(), end.Add(-period-time.Hour), func(context.Context) error {
			waiter = onceIn(t, env, "UTC", period.String(), "")
			awaitContenders(t, env, 3) // with the record
			return nil
		})
		suite.Must(t, err)
		waiter.exits(0, "nothing to do")
	})
}

func TestOncePerCountsACallerThatIsJustEarlyForItsPeriod(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		period, end := periodEndingIn(2*time.Second, time.Hour)
		recordTick(t, env, end.Add(-period))
		time.Sleep(time.Until(end) - time.Second)
		early := onceIn(t, env, "UTC", period.String(), "date +%s").exits(0)
		began, err := strconv.ParseInt(early.out.await(t, "^"+formatTick(end)+`\n(\d+)`), 10, 64)
		if err != nil || began < end.Unix() {
			t.Errorf("it began at %d (%v), before its tick %d", began, err, end.Unix())
		}
		onceIn(t, env, "UTC", period.String(), "").exits(0, "nothing to do")
	})
}

func TestOncePerMonth(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		recordTick(t, env, time.Now().AddDate(0, -2, 0))
		onceIn(t, env, "UTC", "month", "").exits(0).out.await(t, `-01T00:00:00Z\n`)
		onceIn(t, env, "Pacific/Pago_Pago", "month", "").exits(0, "nothing to do")

		env.Admin.Set(env.Path+"/"+seqnode.OnceRecord, "{}")
		onceIn(t, env, "UTC", "744h", "", "-E", "0").exits(0, "--once-per month").out.await(t, "Z\n")
		onceIn(t, env, "UTC", "744h", "").exits(0, "nothing to do", "--once-per month")
	})
}

func TestOncePerWaiterGivesUpWhenItsPeriodHasPassed(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		acquire(t, env.Connect(t).Mutex(env.Path, tenure.WithID("hangs")))
		plain, patient := onceIn(t, env, "UTC", "1s", ""), onceIn(t, env, "UTC", "1s", "", "-w", "1h")
		quiet := onceIn(t, env, "UTC", "1s", "", "-E", "0")
		plain.exits(exitBusy, "period has passed", "hangs")
		patient.exits(exitBusy, "period has passed", "hangs")
		quiet.exits(0, "period has passed", "hangs")
		awaitContenders(t, env, 1)
	})
}
