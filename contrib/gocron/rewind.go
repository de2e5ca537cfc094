package tenuregocron

import (
	"sync/atomic"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/jonboulle/clockwork"
)

// A rewoundClock shows an earlier time until its scheduler starts.
//
// gocron refuses a job whose start, stop or only time has passed. Each term has a new scheduler,
// so a job that the first one took would later be refused, and the others with it. With this
// clock every scheduler takes what the first did, and then skips what has passed when it starts.
type rewoundClock struct {
	clockwork.Clock
	earlier time.Time
	started atomic.Bool
}

func (c *rewoundClock) Now() time.Time {
	if c.started.Load() {
		return c.Clock.Now()
	}
	return c.earlier
}

// A rewoundScheduler puts its clock right when it starts, whoever starts it.
type rewoundScheduler struct {
	gocron.Scheduler
	clock *rewoundClock
}

func (s rewoundScheduler) Start() {
	s.clock.started.Store(true)
	s.Scheduler.Start()
}
