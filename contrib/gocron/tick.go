package tenuregocron

import (
	"errors"
	"fmt"
	"time"

	"github.com/tenure-go/tenure"
)

// ErrTickTaken says that a run is skipped because its tick, or a later one, is recorded.
// It is what a listener for gocron.AfterLockError gets on the replicas that do not run a job.
var ErrTickTaken = errors.New("tenuregocron: the tick is taken")

// A grid is the times at which jobs can be due.
type grid struct {
	period time.Duration
	now    func() time.Time
}

func (g grid) check() error {
	if g.period < time.Millisecond { // a bare number, meant as seconds, is that short
		return fmt.Errorf("%w: the period is %v; give at least 1ms, such as time.Minute", tenure.ErrInvalidOption, g.period)
	}
	return nil
}

// tick returns the time at which a job that is firing now was due. It rounds and does not
// truncate, because a timer fires early if the clock was set back while it ran.
func (g grid) tick() time.Time { return g.now().Round(g.step()).UTC() }

// step returns the period, or its greatest common divisor with a minute if it is longer than
// that. Longer steps would not fit a job's times in every zone and through changes of the clocks.
func (g grid) step() time.Duration {
	if g.period <= time.Minute {
		return g.period
	}
	step, rest := g.period, time.Minute
	for rest > 0 {
		step, rest = rest, step%rest
	}
	return step
}

// covers reports whether last, a recorded tick, is too close to tick to be an earlier one.
func (g grid) covers(last, tick time.Time) bool { return tick.Sub(last) < g.period/2 }
