package tenuregocron

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// A history remembers when this replica's scheduler last asked about each job.
//
// Replicas do not always ask at the same time about the same run: each counts a DurationJob from
// its own start, and a limit on concurrent jobs delays each differently. But each asks once in
// every interval. So a run that another replica has made since we last asked is the one that we
// ask about now.
type history struct {
	mu   sync.Mutex
	jobs map[string]*asked // by name
	// floor stands for the last ask of a job that is not in jobs. It is when the Locker was made,
	// or the last ask of a job that has been removed, since that may have been added again.
	floor time.Time
}

// asked is the last ask under one name.
type asked struct {
	job     context.Context // gocron has one for each job, and ends it when the job is removed
	tick    time.Time
	until   time.Time   // the latest time that this ask accounts for
	unwatch func() bool // stops the wait for the end of job
}

// ask notes that a job asks for tick at now. It returns the time after which any recorded run
// is the one that is asked for.
func (h *history) ask(job context.Context, name string, tick, now time.Time) (since time.Time, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	last := h.jobs[name]
	switch {
	case last == nil && isCronTime(tick, now):
		since = tick
	case last == nil:
		since = h.floor
	case last.tick.Equal(tick) && last.job.Done() != job.Done() && last.job.Err() == nil:
		return since, fmt.Errorf("tenuregocron: several jobs are named %q, and only one of them can run; give each its own name with gocron.WithName", name)
	default:
		since = last.until
		last.unwatch()
	}
	this := &asked{job: job, tick: tick, until: later(tick, now)}
	this.unwatch = context.AfterFunc(job, func() { h.forget(name, this) })
	h.jobs[name] = this
	return since, nil
}

// isCronTime reports whether an ask has come at the start of a minute. A job's first ask is
// then taken to be on time, since the job may have been added after another replica's last run.
func isCronTime(tick, now time.Time) bool {
	return tick.Truncate(time.Minute).Equal(tick) && now.Sub(tick).Abs() < time.Second
}

// busyUntil notes that an ask or its run has lasted until now. gocron may have left out the
// job's times meanwhile, so what others ran then says nothing about the next.
func (h *history) busyUntil(name string, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if last := h.jobs[name]; last != nil {
		last.until = later(last.until, now)
	}
}

func (h *history) forget(name string, last *asked) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.jobs[name] == last {
		delete(h.jobs, name)
		h.floor = later(h.floor, last.until)
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
