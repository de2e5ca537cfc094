package tenuregocron

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/jonboulle/clockwork"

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
	record   string        // the path of the node that has the last tick
	probe    *tenure.Group // where the leader reads the servers' clock
	grid     grid
	clock    clockwork.Clock
}

// NewElector returns the Elector at path. Its election is at path/leader, and opts apply to
// that. The last tick is in the persistent node path/tick, in RFC 3339. A leader reads
// the servers' clock from a node that it makes below path/clock. The package's documentation
// explains period.
func NewElector(s *tenure.Session, path string, period time.Duration, opts ...tenure.ClaimOption) *Elector {
	return &Elector{
		s: s, election: s.Election(path+"/leader", opts...), record: path + "/tick", probe: s.Group(path+"/clock", tenure.WithID("leader")),
		grid: grid{period, time.Now}, clock: clockwork.NewRealClock(),
	}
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
// and must not stop it. A job's start, stop or only time may pass meanwhile: it is refused only if
// it had passed when Run was called, unless opts has gocron.WithClock.
//
// Run returns what [tenure.Election.Run] does, or the error from making a scheduler or
// from reading or writing the record. It also returns an error if this replica leads with a clock
// that is more than five minutes ahead of the servers'. No job is running by then.
func (e *Elector) Run(ctx context.Context, addJobs func(gocron.Scheduler) error, opts ...gocron.SchedulerOption) error {
	if err := e.grid.check(); err != nil {
		return err
	}
	ctx, leave := context.WithCancel(ctx)
	defer leave()
	began := e.clock.Now()
	next, err := e.standBy(ctx, began, addJobs, opts)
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
		err := current.lead(hold)
		if hold.Err() == nil {
			fail(err)
		}
		if ctx.Err() != nil {
			return nil
		}
		// The new scheduler starts before the old one has stopped, so it misses no tick meanwhile.
		if c, err := e.standBy(ctx, began, addJobs, opts); err != nil {
			fail(err)
		} else {
			next = c
		}
		return nil
	})
	return cmp.Or(failure, err)
}

// standBy starts a scheduler whose jobs wait for the next term.
func (e *Elector) standBy(ctx context.Context, began time.Time, addJobs func(gocron.Scheduler) error, opts []gocron.SchedulerOption) (*candidate, error) {
	c := &candidate{Elector: e, asks: make(chan ask)}
	c.jobs.Context, c.cancelJobs = context.WithCancelCause(ctx)
	clock := &rewoundClock{Clock: e.clock, earlier: began}
	inner, err := gocron.NewScheduler(slices.Concat(
		[]gocron.SchedulerOption{gocron.WithClock(clock), gocron.WithGlobalJobOptions(gocron.WithContext(&c.jobs))},
		opts,
		[]gocron.SchedulerOption{gocron.WithDistributedElector(c), gocron.WithStopTimeout(forever)},
	)...)
	if err != nil {
		return nil, err
	}
	scheduler := rewoundScheduler{inner, clock}
	c.stop = sync.OnceFunc(func() { _ = scheduler.Shutdown() }) // it fails only by timing out
	if err := addJobs(scheduler); err != nil {
		c.stop()
		return nil, err
	}
	scheduler.Start()
	return c, nil
}
