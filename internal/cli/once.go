package cli

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/supervise"
)

func formatTick(tick time.Time) string { return tick.UTC().Format(time.RFC3339Nano) }

// runTick runs the program for lock --once-per, unless its tick has run already.
func (c *contender) runTick(deadline time.Time) error {
	var opts []tenure.ClaimOption
	if c.try || c.wait != noLimit {
		opts = append(opts, waitUntil(deadline))
	}
	if c.atMostOnce {
		opts = append(opts, tenure.AtMostOnce())
	}
	for {
		c.Guard.BeginWait()
		err := c.attemptTick(c.Session.Once(c.path, c.claimOptions(opts...)...), c.started.Truncate(c.period))
		// With --at-most-once the tick is recorded by now, and another attempt would report it as run.
		if !errors.Is(err, supervise.ErrTooLate) || c.atMostOnce {
			return err
		}
	}
}

// attemptTick calls job.Do on another goroutine, and runs the program on this one. A signal
// or an outage ends the wait, but from the grant on they are the supervisor's business, and
// must not end the hold.
func (c *contender) attemptTick(job *tenure.Once, tick time.Time) error {
	scope, cancel := context.WithCancel(context.Background())
	defer cancel()
	granted, result, done := make(chan *tenure.Hold), make(chan error), make(chan error, 1)
	do := func() {
		_, err := job.Do(scope, tick, func(ctx context.Context) error {
			hold, _ := tenure.HoldFrom(ctx)
			select {
			case granted <- hold:
				return <-result
			case <-scope.Done():
				return scope.Err()
			}
		})
		done <- err
	}

	var hold *tenure.Hold
	err := interruptible(c.Signals, func(ctx context.Context) error {
		ctx = c.whileReachable(ctx, c.Session)
		if !c.try && c.wait == noLimit {
			if _, err := c.checkNesting(ctx); err != nil {
				return err
			}
		}
		go c.announce(ctx)
		go do()
		select {
		case hold = <-granted:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case err := <-done:
			if err == nil {
				err = c.sayWhoRan(ctx, job)
			}
			return c.explainWait(ctx, err)
		}
	})
	if err != nil || hold == nil {
		// If a hold was granted just as a signal came, closing the session frees it.
		return err
	}

	c.Env = slices.DeleteFunc(environment(hold), func(pair string) bool { return strings.HasPrefix(pair, tickVar+"=") })
	c.Env = append(c.Env, tickVar+"="+formatTick(tick))
	out, err := supervise.RunAndKeep(c.Job, hold)
	if _, failed := errors.AsType[*exec.Error](err); failed {
		err = cannotRun(c.File, err)
	}
	if err != nil || out.Lost != nil || out.Status != 0 {
		err = c.exitAfter(out, err)
	}
	result <- err
	if recordErr := <-done; err == nil && recordErr != nil {
		return failf(exitLost, "%v", recordErr)
	}
	return err
}

func (c *contender) sayWhoRan(ctx context.Context, job *tenure.Once) error {
	if c.quiet() {
		return nil
	}
	tick, id, err := job.Last(ctx)
	if err == nil {
		say("nothing to do: %s has run %s for the tick %s", label(id), c.path, formatTick(tick))
	}
	return err
}
