package main

import (
	"context"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/tenure-go/tenure"
)

// The session cannot expire before its lease ends, but the library ends a hold
// only at that moment, too late to stop a process. So we act on what is left of
// the lease, as fractions of the session timeout T. A healthy lease stays above
// T/3 less a round trip, and a grant has at least T/4.
const (
	termAt = 6  // TERM when T/6 is left
	killAt = 24 // KILL when T/24 is left
)

// How often to look at what sends no signal: the lease, and the end of processes
// that are not our children.
const (
	leasePolls   = 48 // in each T
	leftoverPoll = 20 * time.Millisecond
)

var (
	errNoLease = errors.New("no server renewed the lease in time")
	errEvicted = errors.New("its node was deleted")
	errPaused  = errors.New("tenure was paused for longer than its lease")
)

func lossOf(cause error) error {
	switch {
	case errors.Is(cause, tenure.ErrEvicted):
		return errEvicted
	case errors.Is(cause, tenure.ErrSuspended):
		return errNoLease
	}
	return cause
}

// An outcome is how one run of the program ended.
type outcome struct {
	status    int
	lost      error // why the hold did not last
	revoked   bool  // someone asked us to let go
	dismissed bool  // tenure itself was told to stop
}

// A supervisor runs the program for no longer than a hold is safe.
type supervisor struct {
	*contender
	hold    *tenure.Hold
	service bool // what the program leaves running is stopped, not waited for

	outcome
	child  *child
	killBy time.Time // zero until the group is told to stop
	notes  sync.WaitGroup
}

func (sv *supervisor) untilTerm() time.Duration {
	return sv.s.Stats().LeaseRemaining - sv.s.Timeout()/termAt
}

func (sv *supervisor) untilKill() time.Duration {
	return sv.s.Stats().LeaseRemaining - sv.s.Timeout()/killAt
}

// run returns once the program's whole process group is gone.
func (sv *supervisor) run() (outcome, error) {
	var err error
	if sv.child, err = startChild(sv.file, sv.program, environment(sv.hold), sv.note); err != nil {
		return outcome{}, err
	}
	defer sv.notes.Wait()
	ended, revoked := sv.hold.Context().Done(), sv.hold.Revoked()
	for !sv.child.gone() {
		select {
		case <-time.After(sv.enforce()):
		case <-ended:
			ended = nil
		case <-revoked:
			revoked, sv.revoked = nil, true
			sv.child.signal(syscall.SIGTERM)
			sv.note("someone asks us to let go of " + sv.path + "; sent TERM to the command")
		case sig := <-sv.signals:
			sv.forward(sig)
		case sig := <-sv.child.events:
			sv.child.handle(sig)
		}
	}
	if overdue := sv.child.close(); overdue && sv.lost == nil {
		sv.lost = errPaused
	}
	sv.status = sv.child.status
	return sv.outcome, nil
}

func (sv *supervisor) forward(sig os.Signal) {
	// Services take HUP and QUIT as requests to reload or to dump their state.
	sv.dismissed = sv.dismissed || sig == syscall.SIGINT || sig == syscall.SIGTERM
	sv.child.forward(sig)
}

// enforce sends the signals that are due, and says how soon to call it again.
func (sv *supervisor) enforce() time.Duration {
	timeout, untilTerm, untilKill := sv.s.Timeout(), sv.untilTerm(), sv.untilKill()
	sv.child.allow(untilKill + timeout/killAt/2) // the guard acts only if we do not
	switch cut := sv.service || sv.dismissed || sv.revoked || sv.child.signalled; {
	case sv.hold.Err() != nil:
		sv.lose(lossOf(context.Cause(sv.hold.Context())), 0)
	case untilTerm <= 0:
		sv.lose(errNoLease, untilKill)
	case sv.child.exited && cut:
		sv.stopWithin(timeout)
	}

	next := timeout / leasePolls
	if untilTerm > 0 {
		next = min(next, untilTerm)
	}
	if sv.child.exited {
		next = min(next, leftoverPoll)
	}
	if sv.killBy.IsZero() {
		return next
	}
	if left := time.Until(sv.killBy); left > 0 {
		return min(next, left)
	}
	sv.child.signal(syscall.SIGKILL)
	return leftoverPoll
}

// lose is final. A lease that recovers cannot take back a TERM.
func (sv *supervisor) lose(why error, grace time.Duration) {
	if sv.lost == nil {
		sv.lost = why
	}
	sv.stopWithin(grace)
}

// stopWithin sends one TERM, if there is time for it, and only ever brings the KILL forward.
func (sv *supervisor) stopWithin(grace time.Duration) {
	first := sv.killBy.IsZero()
	if first && grace > 0 {
		sv.child.signal(syscall.SIGTERM)
	}
	if by := time.Now().Add(grace); first || by.Before(sv.killBy) {
		sv.killBy = by
	}
}

// note does not wait for stderr, which may be a full pipe or a stopped terminal.
func (sv *supervisor) note(text string) { sv.notes.Go(func() { say("%s", text) }) }
