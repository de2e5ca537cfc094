package shard

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/args"
)

// member is one call of Run or Join.
type member struct {
	*Set
	name     string // of its node
	group    *tenure.Group
	standing atomic.Pointer[standing]
	serve    func(*seat) error // contends for the seat's shard, until the seat's scope ends

	// tasks are the member's goroutines. The first to fail stops the others.
	tasks sync.WaitGroup
	scope context.Context
	stop  context.CancelCauseFunc
}

// Run makes this process a member, and calls own once for each term of each shard that it
// gets. Calls for different shards run at the same time, each on a goroutine of its own.
// [tenure.HoldFrom] gives own the shard's fencing token.
//
// own must return when its context ends, and the next owner waits until it has. If the shard
// is being moved, the context's cause is [tenure.ErrRevoked]. What happens next is as under
// [tenure.Election.Run]:
//
//   - If own returns nil during its term, the member lets the shard go and gets in line for it
//     again. So own is called again, after a pause if its terms keep ending at once.
//   - If it returns an error during its term, the member stops its other shards and leaves.
//     Run returns that error.
//   - If it returns after its term has ended, the member stays.
//
// Otherwise Run returns ctx.Err(), [tenure.ErrClosed], or a refusal by the server that no
// retry can cure. It returns only once every call of own has.
func (set *Set) Run(ctx context.Context, own func(ctx context.Context, shard int) error) error {
	if own == nil {
		return args.Invalid("the function is nil")
	}
	m, err := set.join(ctx, func(st *seat) error {
		return set.lock(st.shard).Run(st.scope, func(ctx context.Context) error {
			hold, _ := tenure.HoldFrom(ctx)
			st.granted(hold)
			err := own(ctx, st.shard)
			if err != nil && hold.Err() == nil {
				st.m.stop(err)
			}
			return err
		})
	})
	if err == nil {
		err = m.wait()
	}
	timedOutInOutage := errors.Is(err, context.DeadlineExceeded) && errors.Is(err, tenure.ErrSuspended)
	if ctx.Err() != nil && (errors.Is(err, ctx.Err()) || errors.Is(err, context.Cause(ctx))) && !timedOutInOutage {
		return ctx.Err()
	}
	return err
}

// join starts a member, which lasts until ctx ends or one of its tasks fails.
func (set *Set) join(ctx context.Context, serve func(*seat) error) (*member, error) {
	if err := set.check(ctx); err != nil {
		return nil, err
	}
	names, err := set.s.Children(ctx, set.membersPath())
	if err != nil && !errors.Is(err, tenure.ErrNoNode) {
		return nil, err
	}
	if len(names) >= MaxMembers {
		return nil, fmt.Errorf("%w: the set %q has %d members; the limit is %d", tenure.ErrTooLarge, set.path, len(names), MaxMembers)
	}
	m := &member{Set: set, name: rand.Text(), serve: serve}
	m.standing.Store(&standing{})
	m.group = set.s.Group(set.membersPath(), tenure.WithID(m.name))
	m.scope, m.stop = context.WithCancelCause(ctx)
	// The membership ends with the scope, before the work has stopped. The next owners can
	// therefore get in line meanwhile.
	membership, err := m.group.Join(m.scope, set.self.encode())
	if err != nil {
		m.stop(err)
		return nil, err
	}
	m.tasks.Go(func() { m.stop(m.reportHealth(m.scope, membership)) })
	m.tasks.Go(func() { m.stop(m.keepPlan(m.scope)) })
	m.tasks.Go(func() { m.stop(m.followPlan(m.scope)) })
	return m, nil
}

// wait returns why the member has ended, once all of its work has stopped.
func (m *member) wait() error {
	m.tasks.Wait()
	return context.Cause(m.scope)
}

// followPlan keeps a seat for each shard that the plan gives to this member.
func (m *member) followPlan(ctx context.Context) error {
	plans, err := m.s.Watch(ctx, m.planPath())
	if err != nil {
		return err
	}
	seats := make([]*seat, m.self.Count)
	for {
		ev, open := <-plans
		if err := streamError(ctx, ev, open); err != nil {
			return err
		}
		if ev.Value == nil || len(plans) > 0 { // there is no plan, or a later one is waiting
			continue
		}
		p, ok := decodePlan(ev.Value.Data)
		if !ok {
			continue
		}
		for shard, st := range seats {
			switch wanted := p.owner(shard) == m.name; {
			case wanted && st == nil:
				seats[shard] = m.takeSeat(shard, nil)
			case wanted:
				kept := st.keep()
				if !kept {
					seats[shard] = m.takeSeat(shard, st)
				}
			case st != nil:
				st.handOver()
			}
		}
	}
}

// streamError returns why an observer's stream has ended, or nil if ev is news.
func streamError(ctx context.Context, ev tenure.Event, open bool) error {
	switch {
	case open:
		return ev.Err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return tenure.ErrClosed
}
