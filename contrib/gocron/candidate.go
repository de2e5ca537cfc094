package tenuregocron

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/tenure-go/tenure"
)

// A candidate is the gocron.Elector of one scheduler, which stands by and then leads for one term.
type candidate struct {
	*Elector
	asks       chan ask // lead receives from it, so a send waits for the term
	jobs       jobsContext
	cancelJobs context.CancelCauseFunc
	stop       func() // shuts the scheduler down, and waits for its jobs
}

// An ask is a job's request to run.
type ask struct {
	tick   time.Time
	answer chan error
}

// jobsContext is the parent of the jobs' contexts. gocron needs it before the term begins, so it
// cannot descend from the term's context. It takes on that one's values, the hold among them.
type jobsContext struct {
	context.Context
	term atomic.Pointer[tenure.Hold]
}

func (c *jobsContext) Value(key any) any {
	if term := c.term.Load(); term != nil {
		return term.Context().Value(key)
	}
	return c.Context.Value(key)
}

// IsLeader waits until this replica leads or another has taken the tick. A standby that said
// no at once would drop the tick if the leader's clock is behind and it stops before getting there.
func (c *candidate) IsLeader(ctx context.Context) error {
	a := ask{c.grid.tick(), make(chan error, 1)}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changes, err := c.s.Watch(ctx, c.record)
	if err != nil {
		return err
	}
	for {
		select {
		case c.asks <- a:
			return <-a.answer
		case <-ctx.Done():
			return ctx.Err()
		case ev, open := <-changes:
			switch {
			case !open || c.jobs.term.Load() != nil: // a leader's record may be for another of its jobs
				changes = nil
			case ev.Value != nil:
				// If the record is damaged, the next leader reports that.
				if last, err := c.parse(ev.Value.Data); err == nil && c.grid.covers(last, a.tick) {
					return ErrTickTaken
				}
			}
		}
	}
}

// lead answers the jobs until the term ends or the record fails it, and then cancels them.
func (c *candidate) lead(term *tenure.Hold) (err error) {
	defer func() { c.cancelJobs(err) }()
	c.jobs.term.Store(term)
	servers := &serverClock{group: c.probe}
	inherited, err := c.inherit(term.Context(), servers)
	for last := inherited; err == nil; {
		select {
		case <-term.Context().Done():
			err = term.Err()
		case a := <-c.asks:
			if c.grid.covers(inherited, a.tick) {
				a.answer <- ErrTickTaken
				continue
			}
			err = term.Err()
			if err == nil && a.tick.After(last) {
				last, err = a.tick, c.write(term, servers, a.tick)
			}
			a.answer <- err
		}
	}
	return err
}

// inherit returns the last tick of earlier leaders, or zero if there is none. One that is far ahead
// of the servers' clock was recorded by a wrong clock under an earlier release, and counts as none.
func (e *Elector) inherit(ctx context.Context, servers *serverClock) (time.Time, error) {
	if err := servers.set(ctx); err != nil {
		return time.Time{}, err
	}
	data, _, err := e.s.Get(ctx, e.record)
	if errors.Is(err, tenure.ErrNoNode) {
		return time.Time{}, nil
	}
	if err != nil {
		return time.Time{}, err
	}
	last, err := e.parse(data)
	if servers.isFarBehind(last) {
		return time.Time{}, nil
	}
	return last, err
}

func (e *Elector) parse(data []byte) (time.Time, error) {
	tick, err := time.Parse(time.RFC3339, string(data))
	if err != nil {
		return tick, fmt.Errorf("tenuregocron: the record %q is damaged; delete it to run the jobs again", e.record)
	}
	return tick, nil
}

// write records tick. The server refuses that of a leader that has been replaced unawares.
func (e *Elector) write(term *tenure.Hold, servers *serverClock, tick time.Time) error {
	if err := servers.check(term.Context(), tick); err != nil {
		return err
	}
	for {
		err := term.Txn(term.Context(), tenure.OpPut(e.record, []byte(tick.Format(time.RFC3339Nano))))
		// With TolerateReconnects the term outlasts a broken connection. Otherwise the next
		// attempt returns the cause of its end.
		if !errors.Is(err, tenure.ErrUnknownOutcome) {
			return err
		}
	}
}
