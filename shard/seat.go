package shard

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/tenure-go/tenure"
)

var errGoexit = errors.New("shard: a shard's goroutine exited without returning")

// A seat is a member's claim on one shard, from when the plan gives it the shard until it has
// handed the shard over.
type seat struct {
	m     *member
	shard int
	scope context.Context
	leave context.CancelCauseFunc
	done  chan struct{} // closed once its work has stopped

	regranted chan struct{} // signalled when hold is replaced

	mu   sync.Mutex
	hold *tenure.Hold // the latest, which may have ended
	// callOff is set while the seat waits for the next owner, and ends that wait.
	callOff context.CancelFunc
}

// takeSeat contends for a shard, once the work of the member's last seat for it has stopped.
func (m *member) takeSeat(shard int, last *seat) *seat {
	st := &seat{m: m, shard: shard, done: make(chan struct{}), regranted: make(chan struct{}, 1)}
	st.scope, st.leave = context.WithCancelCause(m.scope)
	m.tasks.Go(func() {
		err := errGoexit
		defer func() {
			if st.scope.Err() == nil { // nobody has told it to leave, so it has failed
				m.stop(err)
			}
			close(st.done)
		}()
		if last != nil {
			<-last.done
		}
		err = m.serve(st)
	})
	return st
}

func (st *seat) granted(h *tenure.Hold) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.hold = h
	select {
	case st.regranted <- struct{}{}:
	default:
	}
}

// handOver gives the shard up: at once if no work is running, and otherwise when the next
// owner is in line.
func (st *seat) handOver() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.callOff != nil || st.scope.Err() != nil {
		return
	}
	if st.hold == nil {
		st.leave(tenure.ErrRevoked)
		return
	}
	ctx, callOff := context.WithCancel(st.scope)
	st.callOff = callOff
	st.m.tasks.Go(func() {
		st.awaitSuccessor(ctx)
		st.mu.Lock()
		defer st.mu.Unlock()
		if ctx.Err() == nil {
			st.leave(tenure.ErrRevoked)
		}
	})
}

// awaitSuccessor returns when the next owner is in line, or when this member is no longer
// serving the shard. A term that a suspension has ended gets a session timeout to resume.
func (st *seat) awaitSuccessor(ctx context.Context) {
	for {
		st.mu.Lock()
		hold := st.hold
		st.mu.Unlock()
		if !errors.Is(hold.AwaitWaiter(ctx), tenure.ErrSuspended) {
			return
		}
		select {
		case <-st.regranted:
		case <-time.After(st.m.s.Timeout()):
			return
		case <-ctx.Done():
			return
		}
	}
}

// keep calls off any handover, and reports false if it is too late for that.
func (st *seat) keep() bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.callOff != nil {
		st.callOff()
		st.callOff = nil
	}
	return st.scope.Err() == nil
}
