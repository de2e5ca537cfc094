package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/tenure-go/tenure"
)

// announceAfter is how long a wait lasts before a person is told for whom.
const announceAfter = 200 * time.Millisecond

// A contender runs a program under a lock or as a leader.
type contender struct {
	*invocation
	file    string // of the program
	signals <-chan os.Signal
	s       *tenure.Session
}

// contend finds the program before it connects, so that a typing mistake does
// not show only after a long wait.
func (inv *invocation) contend(level slog.Level, work func(*contender) error) error {
	file, err := findProgram(inv.program[0])
	if err != nil {
		return err
	}
	c := &contender{invocation: inv, file: file, signals: catchForChild()}
	err = interruptible(c.signals, func(ctx context.Context) (err error) {
		c.s, err = inv.connect(ctx, level)
		return err
	})
	if c.s != nil {
		defer c.s.Close()
	}
	if err != nil {
		return err
	}
	return work(c)
}

func runLock(inv *invocation) error {
	return inv.contend(slog.LevelError, func(c *contender) error {
		deadline := time.Now().Add(c.wait)
		out, err := c.takeTurn(false, func(ctx context.Context) (*tenure.Hold, error) { return c.acquire(ctx, deadline) })
		switch {
		case err != nil:
			return err
		case out.lost != nil:
			return failf(exitLost, "lost %s while the command ran: %v", c.path, out.lost)
		}
		return exitWith(out.status)
	})
}

func runElect(inv *invocation) error {
	return inv.contend(slog.LevelWarn, func(c *contender) error {
		for {
			out, err := c.takeTurn(true, c.stand)
			switch {
			case err != nil:
				return err
			case out.lost != nil && out.dismissed:
				return failf(exitLost, "lost %s while the command was stopping: %v", c.path, out.lost)
			case out.lost != nil:
				say("lost %s: %v; standing again", c.path, out.lost)
			case out.revoked && !out.dismissed:
				say("resigned from %s; standing again", c.path)
			default:
				return exitWith(out.status)
			}
		}
	})
}

// takeTurn waits for a hold, and runs the program once under it.
func (c *contender) takeTurn(service bool, wait func(context.Context) (*tenure.Hold, error)) (outcome, error) {
	for {
		var hold *tenure.Hold
		err := interruptible(c.signals, func(ctx context.Context) (err error) {
			defer c.announce(ctx)()
			hold, err = wait(ctx)
			return err
		})
		if err != nil {
			return outcome{}, err // closing the session frees a hold that came with a signal
		}
		sv := supervisor{contender: c, hold: hold, service: service}
		if sv.untilTerm() <= 0 || hold.Err() != nil {
			// We were paused since the grant. Nothing has run, so nothing is lost.
			_ = hold.Release()
			continue
		}
		out, err := sv.run()
		if doubt := hold.Release(); doubt != nil && out.lost == nil {
			out.lost = lossOf(doubt)
		}
		return out, err
	}
}

// claimOptions tolerate reconnects because the supervisor watches the lease itself.
func (c *contender) claimOptions(more ...tenure.ClaimOption) []tenure.ClaimOption {
	if c.id != "" {
		more = append(more, tenure.WithID(c.id))
	}
	return append(more, tenure.TolerateReconnects())
}

// stand waits through any outage. Each term has a claim of its own, which lives
// as long as the session unless its hold is released.
func (c *contender) stand(ctx context.Context) (*tenure.Hold, error) {
	if _, err := c.checkNesting(ctx); err != nil {
		return nil, err
	}
	for {
		claim, err := c.s.Election(c.path, c.claimOptions(tenure.SingleTerm())...).Join(context.WithoutCancel(ctx))
		if err != nil {
			return nil, err
		}
		if hold, err := claim.Await(ctx); !endedUnseen(err) {
			return hold, err
		}
	}
}

// endedUnseen reports whether a grant was over before we could receive it.
func endedUnseen(err error) bool {
	return errors.Is(err, tenure.ErrSuspended) || errors.Is(err, tenure.ErrLost) || errors.Is(err, tenure.ErrEvicted)
}

func (c *contender) acquire(ctx context.Context, deadline time.Time) (*tenure.Hold, error) {
	ctx, cancel := c.whileReachable(ctx, c.s)
	defer cancel()
	var opts []tenure.ClaimOption
	take := (*tenure.Lock).Acquire
	var insideReader bool
	if !c.try && c.wait == noLimit { // a wait with a limit ends by itself, as busy
		var err error
		if insideReader, err = c.checkNesting(ctx); err != nil {
			return nil, err
		}
	}
	// Only a writer can block a reader inside a reader, and it waits for the outer one.
	if c.try || insideReader {
		ctx, cancel = c.bound(ctx)
		defer cancel()
		take = (*tenure.Lock).TryAcquire
	} else if c.wait != noLimit {
		opts = append(opts, tenure.WithMaxWait(max(time.Until(deadline), time.Nanosecond)))
	}
	hold, err := take(c.lock(c.claimOptions(opts...)), ctx)
	switch {
	case !errors.Is(err, tenure.ErrLocked):
		return hold, explain(ctx, err)
	case errors.Is(err, tenure.ErrSuspended):
		return nil, failf(exitUnreachable, "no server answered within %v", c.wait)
	case insideReader:
		return nil, c.deadlock("shares it, and a writer is waiting for that one")
	case c.busyCode == 0: // it was expected, and cron would mail any output
		return nil, exitWith(0)
	}
	return nil, failf(c.busyCode, "%s is busy%s", c.path, c.heldBy(ctx))
}

func (c *contender) lock(opts []tenure.ClaimOption) *tenure.Lock {
	switch {
	case c.shared:
		return c.s.RWMutex(c.path, opts...).Reader()
	case c.leases > 0:
		return c.s.Semaphore(c.path, c.leases, opts...)
	}
	return c.s.Mutex(c.path, opts...)
}

// announce tells a person who is in the way, unless it is stopped first.
func (c *contender) announce(ctx context.Context) (stop func()) {
	if c.try || !c.verbose && !isTerminal(os.Stderr) {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	timer := time.AfterFunc(announceAfter, func() {
		if holder := c.heldBy(ctx); ctx.Err() == nil {
			say("waiting for %s%s", c.path, holder)
		}
	})
	return func() {
		timer.Stop()
		cancel()
	}
}

// heldBy returns the end of a sentence, or nothing if it cannot soon find out.
func (c *contender) heldBy(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, minPatience)
	defer cancel()
	l, _ := c.readLine(ctx, c.s, c.path)
	switch holders := l.holders(); len(holders) {
	case 0:
		return ""
	case 1:
		return ", held by " + describe(holders[0])
	default:
		return fmt.Sprintf(", held by %s and %d more", describe(holders[0]), len(holders)-1)
	}
}
