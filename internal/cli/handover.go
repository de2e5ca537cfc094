package cli

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/tenure-go/tenure"
)

// defaultWait is how long transfer and revoke wait for a handover, without -w. It is long
// enough for a dead holder's session to expire, at the default timeout.
const defaultWait = 30 * time.Second

func (inv *invocation) handoverWait() time.Duration {
	if inv.wait == noLimit {
		return defaultWait
	}
	return inv.wait
}

func runTransfer(inv *invocation) error {
	return inv.withSession(slog.LevelError, func(ctx context.Context, s *tenure.Session) error {
		// Observing starts first, so that it sees the leader's ID before the revocation
		// overwrites it.
		election := s.Election(inv.path)
		events, err := election.Observe(ctx)
		if err != nil {
			return err
		}
		bounded, cancel := inv.bound(ctx)
		defer cancel()
		if err := election.Transfer(bounded, inv.candidate); err != nil {
			return explain(bounded, err)
		}
		leader, err := inv.awaitLeader(ctx, election, events)
		switch {
		case errors.Is(err, tenure.ErrNoLeader):
			return failf(exitBusy, "%s does not lead after %v: nobody holds %s", label(inv.candidate), inv.handoverWait(), inv.path)
		case err != nil:
			return err
		case leader.ID != inv.candidate:
			return failf(exitBusy, "%s does not lead after %v: %s still holds %s", label(inv.candidate), inv.handoverWait(), describe(leader), inv.path)
		}
		say("%s leads %s", describe(leader), inv.path)
		return nil
	})
}

// awaitLeader waits for the candidate to lead, and returns whoever leads in the end.
func (inv *invocation) awaitLeader(ctx context.Context, election *tenure.Election, events <-chan tenure.Event) (tenure.Participant, error) {
	var seen tenure.Participant
	done, err := inv.awaitEvent(ctx, events, func(ev tenure.Event) bool {
		seen = ev.Leader
		return seen.ID == inv.candidate
	})
	if done || err != nil {
		return seen, err
	}
	ctx, cancel := inv.bound(ctx)
	defer cancel()
	leader, err := election.Leader(ctx)
	if leader.Node == seen.Node { // other clients do not write their ID back after a revocation
		leader.ID = cmp.Or(leader.ID, seen.ID)
	}
	return leader, explain(ctx, err)
}

// awaitRelease waits until the node of a revoked contender is gone.
func (inv *invocation) awaitRelease(ctx context.Context, s *tenure.Session, target tenure.Participant) error {
	events, err := s.Watch(ctx, target.Node)
	if err != nil {
		return err
	}
	gone, err := inv.awaitEvent(ctx, events, func(ev tenure.Event) bool { return ev.Value == nil })
	if err != nil {
		return err
	}
	if !gone {
		ctx, cancel := inv.bound(ctx)
		defer cancel()
		switch _, _, err := s.Get(ctx, target.Node); {
		case err == nil && target.Holding:
			return failf(exitBusy, "%s still holds %s after %v", describe(target), inv.path, inv.handoverWait())
		case err == nil:
			return failf(exitBusy, "%s is still in line after %v", describe(target), inv.handoverWait())
		case !errors.Is(err, tenure.ErrNoNode):
			return explain(ctx, err)
		}
	}
	say("%s has let go", label(target.ID))
	return nil
}

// awaitEvent reports whether a wanted event comes before the wait runs out. A stream is
// silent during an outage, so after false the caller must ask the server who holds.
func (inv *invocation) awaitEvent(ctx context.Context, events <-chan tenure.Event, wanted func(tenure.Event) bool) (bool, error) {
	for timeout := time.After(inv.handoverWait()); ; {
		select {
		case ev, open := <-events:
			switch {
			case !open:
				return false, ctx.Err()
			case ev.Kind == tenure.Ended:
				return false, ev.Err
			case wanted(ev):
				return true, nil
			}
		case <-timeout:
			return false, nil
		}
	}
}
