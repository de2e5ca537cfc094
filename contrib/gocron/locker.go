package tenuregocron

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/go-co-op/gocron/v2"

	"github.com/tenure-go/tenure"
)

// A Locker gives each tick of a job to the first replica that asks for it. Runs of one job
// exclude each other, and different jobs are independent. Give it to
// gocron.WithDistributedLocker, or to gocron.WithDistributedJobLocker for a job with a period
// of its own.
//
// A job is known by its name, so give each a different one with gocron.WithName. If two have
// the same name and are due together, the second fails with an error that says so.
//
// gocron tells a Locker neither a job's schedule nor which run is due. So a replica skips a run if
// another has run the job since this one last asked about it. That makes a DurationJob run once
// in each interval although the replicas started apart, and so too a job that LimitModeWait has
// delayed. But replicas that are all held up for longer than the job's interval may each run it
// afterwards. An [Elector] has no such limit.
//
// To stop, call the scheduler's Shutdown and then [tenure.Session.Shutdown]. The first gives
// up on a job after gocron's stop timeout, but the second waits for it.
type Locker struct {
	s    *tenure.Session
	path string
	opts []tenure.ClaimOption
	grid grid
	past history

	mu   sync.Mutex
	runs map[string]*run // by the job's name
}

// A run lasts from a call of Lock until that fails or gocron unlocks.
type run struct {
	// gocron gives Lock and the job the same context. Its Done channel identifies it, even
	// under further values.
	job  <-chan struct{}
	hold *tenure.Hold // nil until it is granted; guarded by Locker.mu

	unlock func()
	over   chan struct{}
	err    error // set before over is closed
}

// NewLocker returns a Locker whose jobs are each a [tenure.Once] below path, named by
// [tenure.EscapeKey] of the job's name. opts apply to each of them, and [tenure.AtMostOnce] is
// implied. The package's documentation explains period.
//
// gocron hides a locker's errors. So NewLocker reads from the server once, under ctx, to report
// a bad path or option at the start. Later failures are logged to [slog.Default].
func NewLocker(ctx context.Context, s *tenure.Session, path string, period time.Duration, opts ...tenure.ClaimOption) (*Locker, error) {
	l := &Locker{
		s: s, path: path, opts: append(slices.Clone(opts), tenure.AtMostOnce()),
		grid: grid{period, time.Now}, runs: make(map[string]*run),
	}
	l.past.jobs, l.past.floor = make(map[string]*asked), time.Now()
	if err := l.grid.check(); err != nil {
		return nil, err
	}
	if _, _, err := s.Once(path, l.opts...).Last(ctx); err != nil {
		return nil, err
	}
	return l, nil
}

// Lock is for gocron to call. It takes the tick or returns [ErrTickTaken]. If a run of the job is
// under way, it may first have to wait for that.
func (l *Locker) Lock(ctx context.Context, name string) (gocron.Lock, error) {
	tick, path := l.grid.tick(), l.path+"/"+tenure.EscapeKey(name)
	since, err := l.past.ask(ctx, name, tick, l.grid.now())
	if err != nil {
		logFailure(path, err)
		return nil, err
	}
	defer func() { l.past.busyUntil(name, l.grid.now()) }()
	granted, unlocked := make(chan struct{}), make(chan struct{})
	r := &run{job: ctx.Done(), unlock: sync.OnceFunc(func() { close(unlocked) }), over: make(chan struct{})}
	if err := l.begin(ctx, name, r); err != nil {
		return nil, err
	}
	// Do wants the work as a function, and gocron does it between two calls.
	go func() {
		defer l.end(name, r)
		ran, err := l.do(ctx, path, tick, since, func(ctx context.Context) error {
			l.mu.Lock()
			r.hold, _ = tenure.HoldFrom(ctx)
			l.mu.Unlock()
			close(granted)
			<-unlocked
			return nil
		})
		r.err = err
		switch {
		case !ran && err == nil:
			r.err = ErrTickTaken
		case !ran && ctx.Err() == nil:
			logFailure(path, err)
		}
	}()
	select {
	case <-granted:
		return r, nil
	case <-r.over:
		return nil, r.err
	}
}

// do is [tenure.Once.Do], but it also skips a tick for which a run at another time stands.
func (l *Locker) do(ctx context.Context, path string, tick, since time.Time, work func(context.Context) error) (ran bool, err error) {
	job := l.s.Once(path, l.opts...)
	last, _, err := job.Last(ctx)
	if err != nil || last.Before(tick) && (last.After(since) || l.grid.covers(last, tick)) {
		return false, err
	}
	return job.Do(ctx, tick, work)
}

func logFailure(path string, err error) {
	slog.Warn("tenuregocron: cannot run a job", "path", path, "err", err)
}

// begin makes r the job's only run in this process. The lock alone would not ensure that
// after an expiry, and Hold could then give an old run the token of a new one.
func (l *Locker) begin(ctx context.Context, name string, r *run) error {
	for {
		l.mu.Lock()
		last, busy := l.runs[name]
		if !busy {
			l.runs[name] = r
		}
		l.mu.Unlock()
		if !busy {
			return nil
		}
		select {
		case <-last.over:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (l *Locker) end(name string, r *run) {
	l.past.busyUntil(name, l.grid.now())
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.runs, name)
	close(r.over)
}

// Unlock returns once the lock is released. The error matches [tenure.ErrInterrupted] if the
// hold had ended.
func (r *run) Unlock(context.Context) error {
	r.unlock()
	<-r.over
	return r.err
}

// Hold returns the hold of a running job, given the context that gocron passed to it. That
// context does not end when the lock is lost, so do the work under [tenure.Hold.Context], which
// ends in that case too. Do not release the hold.
func (l *Locker) Hold(ctx context.Context) (*tenure.Hold, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.runs {
		if r.job == ctx.Done() && r.hold != nil {
			return r.hold, nil
		}
	}
	return nil, errors.New("tenuregocron: the context is not that of a job that runs under this Locker")
}
