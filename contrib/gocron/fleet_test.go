package tenuregocron

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-co-op/gocron/v2"
	"github.com/google/uuid"
	"github.com/jonboulle/clockwork"
	"go.uber.org/goleak"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/zktest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	ms       = time.Millisecond
	patience = 30 * time.Second
	path     = "/cron"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onBoth runs test on the in-process server under a virtual clock, and on a real server.
func onBoth(t *testing.T, test func(*testing.T, *zktest.Server)) {
	t.Run("inprocess", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) { test(t, zktest.NewMemoryServer(t)) })
	})
	t.Run("real", func(t *testing.T) { test(t, zktest.NewZooKeeper(t)) })
}

// A logText is what has been logged. It can be read while replicas write it.
type logText struct {
	mu   sync.Mutex
	text strings.Builder
}

func captureLog(t *testing.T) *logText {
	logged, before := new(logText), log.Writer()
	log.SetOutput(logged)
	t.Cleanup(func() { log.SetOutput(before) })
	return logged
}

func (l *logText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logText) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text.Reset()
}

// A clock is one replica's. It notes when each timer was due, so that a test knows the tick of
// a run without asking the code under test.
type clock struct {
	clockwork.Clock
	ahead atomic.Int64
	fired atomic.Int64 // in Unix nanoseconds
}

func (c *clock) Now() time.Time { return time.Now().Round(0).Add(time.Duration(c.ahead.Load())) }

func (c *clock) AfterFunc(d time.Duration, f func()) clockwork.Timer {
	due := c.Now().Add(d)
	return c.Clock.AfterFunc(d, func() {
		c.fired.Store(due.UnixNano())
		f()
	})
}

// A way is the main function of a replica. ctx ends at SIGTERM.
type way func(ctx context.Context, r *replica) error

func withLocker(ctx context.Context, r *replica) error {
	l, err := NewLocker(ctx, r.s, path, r.period, r.opts...)
	if err != nil {
		return err
	}
	l.grid.now, l.past.floor, r.hold = r.clock.Now, r.clock.Now(), l.Hold
	if err := r.schedule(ctx, gocron.WithDistributedLocker(l)); !errors.Is(err, gocron.ErrStopJobsTimedOut) && err != nil {
		return err
	}
	return r.s.Shutdown(context.Background())
}

func withElector(ctx context.Context, r *replica) error {
	e := NewElector(r.s, path, r.period, r.opts...)
	e.grid.now, e.clock = r.clock.Now, r.clock
	r.hold = func(ctx context.Context) (*tenure.Hold, error) {
		if hold, ok := tenure.HoldFrom(ctx); ok {
			return hold, nil
		}
		return nil, errors.New("the job's context has no hold")
	}
	return e.Run(ctx, r.addJobs, r.cronOpts()...)
}

// ours runs test for the Locker and for the Elector.
func ours(t *testing.T, test func(*testing.T, way)) {
	for name, w := range map[string]way{"locker": withLocker, "elector": withElector} {
		t.Run(name, func(t *testing.T) { test(t, w) })
	}
}

// A fleet is some replicas with the same jobs, and the runs that they have made.
type fleet struct {
	t   *testing.T
	srv *zktest.Server

	period time.Duration
	names  []string
	opts   []tenure.ClaimOption
	work   func(ctx context.Context, r *replica)
	jobs   func(*replica, gocron.Scheduler) error // if set, it adds the jobs in place of names
	limit  uint                                   // of the jobs that run at once, if it is not 0

	mu      sync.Mutex
	runs    []*span
	started chan struct{} // wakes awaitRun
}

// A span is one run. Its start and end are by the true clock, and end is zero while it lasts.
type span struct {
	on         *replica
	name       string
	tick       time.Time
	start, end time.Time
}

// newFleet returns a fleet with one job, which is due every second and takes 200 ms.
func newFleet(t *testing.T, srv *zktest.Server) *fleet {
	return &fleet{
		t: t, srv: srv, started: make(chan struct{}, 1),
		period: time.Second, names: []string{"report"}, work: slowToStop(200*ms, 0),
	}
}

// slowToStop returns work that takes d. If its context ends first, it takes stopping from then on.
func slowToStop(d, stopping time.Duration) func(context.Context, *replica) {
	return func(ctx context.Context, _ *replica) {
		select {
		case <-time.After(d):
		case <-ctx.Done():
			time.Sleep(stopping)
		}
	}
}

type replica struct {
	*fleet
	s       *tenure.Session
	clock   *clock
	hold    func(context.Context) (*tenure.Hold, error)
	sigterm context.CancelFunc
	exit    func() error // waits for the way to return
}

// start adds a replica, and returns once it is in line if its way has an election.
func (f *fleet) start(w way, ahead time.Duration) *replica {
	r := &replica{fleet: f, clock: &clock{Clock: clockwork.NewRealClock()}}
	r.clock.ahead.Store(int64(ahead))
	r.s = f.srv.Connect(f.t, tenure.WithLogger(slog.New(slog.DiscardHandler)))
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	r.sigterm, r.exit = cancel, sync.OnceValue(func() error { return <-done })
	go func() {
		err := w(ctx, r)
		if ctx.Err() == nil {
			f.t.Errorf("a replica ended by itself: %v", err)
		}
		_ = r.s.Close()
		done <- err
	}()
	f.t.Cleanup(func() {
		r.sigterm()
		_ = r.exit()
	})
	time.Sleep(5 * ms) // exact on a virtual clock; the test on a real one does not need the order
	return r
}

// stop sends SIGTERM, and waits for a clean exit.
func (r *replica) stop() {
	r.t.Helper()
	r.sigterm()
	if err := r.exit(); err != nil && !errors.Is(err, context.Canceled) {
		r.t.Errorf("a replica's exit: %v", err)
	}
}

// schedule runs a scheduler until ctx ends.
func (r *replica) schedule(ctx context.Context, opt gocron.SchedulerOption) error {
	cron, err := gocron.NewScheduler(append(r.cronOpts(), gocron.WithClock(r.clock), opt)...)
	if err != nil {
		return err
	}
	err = r.addJobs(cron)
	if err == nil {
		cron.Start()
		<-ctx.Done()
	}
	return errors.Join(err, cron.Shutdown())
}

func (r *replica) cronOpts() []gocron.SchedulerOption {
	if r.limit == 0 {
		return nil
	}
	return []gocron.SchedulerOption{gocron.WithLimitConcurrentJobs(r.limit, gocron.LimitModeWait)}
}

// add adds a job whose runs are noted with no tick.
func (r *replica) add(cron gocron.Scheduler, name string, when gocron.JobDefinition, opts ...gocron.JobOption) error {
	task := gocron.NewTask(func(ctx context.Context) { r.run(ctx, name, time.Time{}) })
	_, err := cron.NewJob(when, task, append(opts, gocron.WithName(name))...)
	return err
}

func (f *fleet) count(name string) int {
	return len(slices.DeleteFunc(f.spans(), func(s span) bool { return s.name != name }))
}

func (r *replica) addJobs(cron gocron.Scheduler) error {
	if r.jobs != nil {
		return r.jobs(r, cron)
	}
	for _, name := range r.names {
		// gocron sets the job's next timer only after this listener.
		ticks := make(chan time.Time, 1)
		noteTick := gocron.BeforeJobRuns(func(uuid.UUID, string) { ticks <- time.Unix(0, r.clock.fired.Load()).Round(r.period) })
		task := gocron.NewTask(func(ctx context.Context) { r.run(ctx, name, <-ticks) })
		opts := []gocron.JobOption{gocron.WithName(name), gocron.WithEventListeners(noteTick)}
		when := gocron.CronJob("* * * * * *", true)
		if r.period != time.Second {
			when = gocron.DurationJob(r.period)
			opts = append(opts, gocron.WithStartAt(gocron.WithStartDateTimePast(r.clock.Now().Truncate(r.period))))
		}
		if _, err := cron.NewJob(when, task, opts...); err != nil {
			return err
		}
	}
	return nil
}

func (r *replica) run(ctx context.Context, name string, tick time.Time) {
	s := &span{on: r, name: name, tick: tick, start: time.Now()}
	r.mu.Lock()
	r.runs = append(r.runs, s)
	r.mu.Unlock()
	select {
	case r.started <- struct{}{}:
	default:
	}
	r.work(ctx, r)
	r.mu.Lock()
	defer r.mu.Unlock()
	s.end = time.Now()
}

func (f *fleet) spans() (spans []span) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.runs {
		spans = append(spans, *s)
	}
	return spans
}

// awaitRun returns the nth run, counted from 1, once it has started.
func (f *fleet) awaitRun(n int) span {
	f.t.Helper()
	for len(f.spans()) < n {
		select {
		case <-f.started:
		case <-time.After(patience):
			f.t.Fatalf("still waiting after %v for run %d", patience, n)
		}
	}
	return f.spans()[n-1]
}

// A verdict counts what went wrong between each job's first run and its last.
type verdict struct{ repeated, dropped, overlaps int }

func (f *fleet) judge() (v verdict) {
	for _, name := range f.names {
		runs := slices.DeleteFunc(f.spans(), func(s span) bool { return s.name != name })
		if len(runs) < 2 {
			f.t.Fatalf("%q ran %d times, which shows nothing", name, len(runs))
		}
		var ticks []time.Time
		for i, s := range runs {
			ticks = append(ticks, s.tick)
			if slices.ContainsFunc(runs[:i], func(e span) bool { return e.end.IsZero() || e.end.After(s.start) }) {
				v.overlaps++
			}
		}
		slices.SortFunc(ticks, time.Time.Compare)
		ticks = slices.CompactFunc(ticks, time.Time.Equal)
		v.repeated += len(runs) - len(ticks)
		v.dropped += int(ticks[len(ticks)-1].Sub(ticks[0])/f.period) + 1 - len(ticks)
	}
	return v
}

func (f *fleet) expect(want verdict) {
	f.t.Helper()
	if got := f.judge(); got != want {
		f.t.Errorf("got %+v, want %+v", got, want)
	}
}

func (f *fleet) expectRuns(name string, want int) {
	f.t.Helper()
	if got := f.count(name); got != want {
		f.t.Errorf("%q ran %d times, want %d", name, got, want)
	}
}
