package cli

import (
	"context"
	"errors"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/supervise"
)

func formatTick(tick time.Time) string { return tick.UTC().Format(time.RFC3339Nano) }

// errTickChanged says that what another runner has recorded changes which tick is due.
var errTickChanged = errors.New("the tick has changed")

// runTick runs the program for lock --once-per, unless its tick has run already.
func (c *contender) runTick(deadline time.Time) error {
	for {
		c.Guard.BeginWait()
		err := c.attemptTick(deadline)
		// With --at-most-once the tick is recorded by now, and another attempt would report it as run.
		if again := errors.Is(err, supervise.ErrTooLate) || errors.Is(err, errTickChanged); !again || c.atMostOnce {
			return err
		}
	}
}

// periodEnd is when the next firing is due. A caller waits no longer than that, or callers
// would pile up behind a run that hangs.
func (c *contender) periodEnd() time.Time { return c.period.after(c.started) }

// job returns the once-job, whose wait ends at deadline if the flags set one.
func (c *contender) job(deadline time.Time) *tenure.Once {
	giveUp := c.periodEnd()
	if !c.waitsForEver() && deadline.Before(giveUp) {
		giveUp = deadline
	}
	opts := []tenure.ClaimOption{waitUntil(giveUp)}
	if c.atMostOnce {
		opts = append(opts, tenure.AtMostOnce())
	}
	return c.Session.Once(c.path, c.claimOptions(opts...)...)
}

// awaitTick returns the tick that is due. If the caller has a head start, it waits until then,
// so that the program never starts before its period.
func (c *contender) awaitTick(ctx context.Context) (time.Time, error) {
	last, _, err := c.Session.Once(c.path).Last(ctx)
	tick := dueTick(c.period, last, c.started)
	if err != nil || tick.Equal(last) {
		return tick, err
	}
	select {
	case <-time.After(min(time.Until(tick), maxHeadStart)):
		return tick, nil
	case <-ctx.Done():
		return tick, ctx.Err()
	}
}

// confirmTick checks, under the job's lock, that tick is still the one that is due.
func (c *contender) confirmTick(ctx context.Context, tick time.Time) error {
	last, _, err := c.Session.Once(c.path).Last(ctx)
	switch {
	case ctx.Err() != nil:
		return supervise.ErrTooLate
	case err == nil && !dueTick(c.period, last, c.started).Equal(tick):
		return errTickChanged
	}
	return err
}

// attemptTick calls Once.Do on another goroutine, and runs the program on this one. A signal
// or an outage ends the wait, but from the grant on they are the supervisor's business, and
// must not end the hold.
func (c *contender) attemptTick(deadline time.Time) error {
	scope, cancel := context.WithCancel(context.Background())
	defer cancel()
	granted, result, done := make(chan *tenure.Hold), make(chan error), make(chan error, 1)
	var tick time.Time
	do := func() {
		_, err := c.job(deadline).Do(scope, tick, func(ctx context.Context) error {
			if !c.atMostOnce { // or else the tick is recorded already
				if err := c.confirmTick(ctx, tick); err != nil {
					return err
				}
			}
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
	err := interruptible(c.Signals, func(ctx context.Context) (err error) {
		ctx = c.whileReachable(ctx, c.Session)
		if c.waitsForEver() {
			if _, err := c.checkNesting(ctx); err != nil {
				return err
			}
		}
		tick, err = c.awaitTick(ctx)
		if err != nil {
			return explain(ctx, err)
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
				err = c.sayWhoRan(ctx)
			}
			return c.explainTickWait(ctx, tick, err)
		}
	})
	if err != nil || hold == nil {
		// If a hold was granted just as a signal came, closing the session frees it.
		return err
	}

	c.adviseMonth()
	out, err := c.runProgram(supervise.RunAndKeep, hold, tickVar+"="+formatTick(tick))
	if err != nil || out.Lost != nil || out.Status != 0 {
		err = c.exitAfter(out, err)
	}
	result <- err
	recordErr := <-done
	if err == nil && recordErr != nil {
		return failf(exitLost, "%v", recordErr)
	}
	return err
}

// explainTickWait is explainWait for a wait that may have lasted for the whole period. It says
// so even under -E 0, since the job is then not running as often as it should.
func (c *contender) explainTickWait(ctx context.Context, tick time.Time, err error) error {
	switch {
	case c.try || !errors.Is(err, tenure.ErrLocked) || time.Now().Before(c.periodEnd()):
		return c.explainWait(ctx, err)
	case errors.Is(err, tenure.ErrSuspended):
		return failf(exitUnreachable, "gave up the tick %s, since its period has passed and no server answers", formatTick(tick))
	}
	return failf(c.busyCode, "gave up the tick %s, since its period has passed and %s is still busy%s", formatTick(tick), c.path, c.heldBy(ctx))
}

func (c *contender) adviseMonth() {
	if p, ok := c.period.(interval); ok && p.skipsMonths() {
		say("--once-per %v skips a month now and then; for a monthly job, give --once-per month", time.Duration(p))
	}
}

func (c *contender) sayWhoRan(ctx context.Context) error {
	if c.quiet() {
		return nil
	}
	c.adviseMonth()
	tick, id, err := c.Session.Once(c.path).Last(ctx)
	if err == nil {
		say("nothing to do: %s has run %s for the tick %s", label(id), c.path, formatTick(tick))
	}
	return err
}
