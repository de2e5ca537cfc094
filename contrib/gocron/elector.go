package tenuregocron

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/tenure-go/tenure"
)

// An Elector runs all of a scheduler's jobs on the leader. It does no I/O until [Elector.Run].
//
// The leader records a tick, for all of its jobs at once, before it runs the first of them. A
// standby waits at each tick until that is recorded, and runs it if it becomes the leader first.
// So a change of leader neither repeats a tick nor drops one that the old leader had not reached.
//
// As always in gocron, a run that outlasts its job's interval overlaps the next one on the
// same replica, unless the job has gocron.WithSingletonMode.
type Elector struct {
	s        *tenure.Session
	election *tenure.Election
	record   string // the path of the node that has the last tick
	grid     grid
}

// NewElector returns the Elector at path. Its election is at path/leader, and opts apply to
// that. The last tick is in the persistent node path/tick, in RFC 3339. The package's
// documentation explains period.
func NewElector(s *tenure.Session, path string, period time.Duration, opts ...tenure.ClaimOption) *Elector {
	return &Elector{s: s, election: s.Election(path+"/leader", opts...), record: path + "/tick", grid: grid{period, time.Now}}
}

// forever is a stop timeout that leaves room for the seconds that gocron adds to it.
const forever = math.MaxInt64 / 2

// Run makes a scheduler with opts, has addJobs fill it, starts it, and stands for election.
// When a term ends, the jobs' contexts end, and the next leader waits until every job has
// returned. In a job, [tenure.HoldFrom] gives the term, unless the job has gocron.WithContext.
//
// gocron tells a gocron.Elector nothing of a run's end, so only shutting the scheduler down
// shows that its jobs have stopped. That is why Run owns the scheduler, overrides its elector
// and its stop timeout, and makes a new one after each term. addJobs is called for each of them,
// and must not stop it.
//
// Run returns what [tenure.Election.Run] does, or the error from making a scheduler or
// from reading or writing the record. No job is running by then.
func (e *Elector) Run(ctx context.Context, addJobs func(gocron.Scheduler) error, opts ...gocron.SchedulerOption) error {
	if err := e.grid.check(); err != nil {
		return err
	}
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	next, err := e.standBy(ctx, addJobs, opts)
	if err != nil {
		return err
	}
	defer func() { next.stop() }()

	// The election would only log an error that is returned after the term has ended, as it may
	// have by the time that the jobs have stopped.
	var failure error
	fail := func(err error) {
		failure = err
		leave()
	}
	err = e.election.Run(ctx, func(term context.Context) error {
		current := next
		defer current.stop()
		hold, _ := tenure.HoldFrom(term)
		if err := current.lead(hold); hold.Err() == nil {
			fail(err)
		}
		if ctx.Err() != nil {
			return nil
		}
		// The new scheduler starts before the old one has stopped, so it misses no tick meanwhile.
		if c, err := e.standBy(ctx, addJobs, opts); err != nil {
			fail(err)
		} else {
			next = c
		}
		return nil
	})
	return cmp.Or(failure, err)
}

// standBy starts a scheduler whose jobs wait for the next term.
func (e *Elector) standBy(ctx context.Context, addJobs func(gocron.Scheduler) error, opts []gocron.SchedulerOption) (*candidate, error) {
	c := &candidate{Elector: e, asks: make(chan ask)}
	c.jobs.Context, c.cancelJobs = context.WithCancelCause(ctx)
	scheduler, err := gocron.NewScheduler(slices.Concat(
		[]gocron.SchedulerOption{gocron.WithGlobalJobOptions(gocron.WithContext(&c.jobs))},
		opts,
		[]gocron.SchedulerOption{gocron.WithDistributedElector(c), gocron.WithStopTimeout(forever)},
	)...)
	if err != nil {
		return nil, err
	}
	c.stop = sync.OnceFunc(func() { _ = scheduler.Shutdown() }) // it fails only by timing out
	if err := addJobs(scheduler); err != nil {
		c.stop()
		return nil, err
	}
	scheduler.Start()
	return c, nil
}
