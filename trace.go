package tenure

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unicode/utf8"
)

// A Trace is a set of hooks that hear what a Session does, for metrics and tracing. Any of
// them may be nil. The modules contrib/prometheus and contrib/otel each make a Trace.
//
// A Session calls a trace's hooks one at a time and in order, on a goroutine that does nothing
// else. So a slow hook delays only that trace, but a hook runs shortly after what it reports,
// and should take times from its arguments. Sessions that share a Trace call it concurrently.
//
// Every start is followed by its end, even if the Session is closed. Close waits for the
// last hooks as it waits for the server, for at most half a second.
//
// The context is the one given to Run, Do, Acquire, TryAcquire or Join. Use it for its values,
// since it may have ended.
type Trace struct {
	// WaitStart hears that a claim has begun to wait, even if the lock turns out to be free.
	// A candidate that stays in its election starts a new wait when its term ends.
	WaitStart func(ctx context.Context, wait TraceSpan)
	// WaitEnd hears that a claim has been granted or has given up.
	WaitEnd func(ctx context.Context, wait TraceSpan)
	// HoldStart hears of a grant, whether or not anyone receives it.
	HoldStart func(ctx context.Context, hold TraceSpan)
	// HoldEnd hears that a hold's context has ended. Its work may not have stopped yet.
	HoldEnd func(ctx context.Context, hold TraceSpan)
	// OnceEnd hears that a call of [Once.Do] has returned, whether or not it ran the work.
	OnceEnd func(ctx context.Context, call TraceSpan)

	// SessionChanged hears [Connected] first, and [Ended] last when the Session is closed.
	// Between them come [Suspended] and [Lost], each with its reason in Err, [Reconnected],
	// [LinkAiling] and [LinkHealthy]. The context is the one given to Connect.
	SessionChanged func(ctx context.Context, s *Session, ev Event)

	// Dropped hears how many waits, holds and states of the session have gone unheard since its
	// last call. That keeps memory bounded when the hooks are 4,096 of those behind. Only what
	// began and ended before they got to it is dropped, so they still learn the present state.
	Dropped func(n int)
}

// A TraceSpan describes one wait, one hold, or one call of [Once.Do].
type TraceSpan struct {
	Session *Session
	ID      uint64 // the same at the start and the end, and unique within the Session

	// Recipe is "election", "mutex", "reader", "writer", "semaphore", "multilock" or "once",
	// unless [TraceAs] has set another. That of package shard is "shard".
	Recipe string
	// Name is for a metric's label. For an election or a once-job it is the path with the
	// chroot before it, and for a shard that of the set. For a lock it is empty, since there
	// may be a lock for each key. [TraceAs] sets another.
	Name  string
	Path  string   // without the chroot; empty for a MultiLock
	Parts []string // the paths of a MultiLock
	Hold  *Hold    // nil except for a hold. A hook must not release it.
	Start time.Time
	Tick  time.Time // zero except for a call of Once.Do

	// The rest is set only at the end.

	Duration time.Duration
	Err      error // why the hold ended or the wait failed; nil for a wait that was granted
	// Outcome is one word for Err: "granted" for nil, "released", "suspended", "lost", "evicted",
	// "revoked", "closed" or "locked" for this package's errors of those names, "timeout" or
	// "canceled" for the end of the caller's context, and otherwise "error".
	//
	// That of a call of Once.Do is "succeeded", "failed" or "interrupted" if it ran the work,
	// "skipped" if the tick was recorded already, and otherwise the word for its error.
	Outcome string
}

// WithTrace has the Session call the hooks of t. It may be given several times, and the
// traces do not delay each other. A Session with no trace spends nothing on tracing.
func WithTrace(t *Trace) Option {
	return func(c *sessionConfig) error {
		if t == nil {
			return invalid("WithTrace(nil)")
		}
		c.traces = append(c.traces, *t)
		return nil
	}
}

type traceLabel struct{ recipe, name string }

// TraceAs sets the Recipe and the Name of a claim's [TraceSpan] values, and changes nothing
// else. Use it to give a family of locks a name in metrics, as in TraceAs("mutex", "orders"), or
// for a recipe that is built from these. A MultiLock takes it from its first part that has it.
func TraceAs(recipeName, name string) ClaimOption {
	label := &traceLabel{recipeName, name}
	return func(r *recipe) error {
		if r.traceAs = label; recipeName == "" || !utf8.ValidString(recipeName) || !utf8.ValidString(name) {
			return invalid(fmt.Sprintf("TraceAs(%q, %q): the recipe must not be empty, and both must be valid UTF-8", recipeName, name))
		}
		return r.onlyHolds("TraceAs")
	}
}

// outcomes is searched in order, since an error may match several.
var outcomes = []struct {
	err  error
	word string
}{
	{nil, "granted"}, {ErrLocked, "locked"}, {ErrReleased, "released"}, {ErrSuspended, "suspended"}, {ErrLost, "lost"},
	{ErrEvicted, "evicted"}, {ErrRevoked, "revoked"}, {ErrClosed, "closed"},
	{context.DeadlineExceeded, "timeout"}, {context.Canceled, "canceled"},
}

// outcome returns the word for err, with which a wait or a hold in that scope has ended.
func outcome(scope context.Context, err error) string {
	if scope.Err() != nil && errors.Is(err, context.Cause(scope)) {
		err = contextError(scope) // the cause may be the caller's own
	}
	for _, o := range outcomes {
		if errors.Is(err, o.err) {
			return o.word
		}
	}
	return "error"
}

// onceOutcome returns the word for the results of a call of Once.Do in that scope.
func onceOutcome(scope context.Context, ran bool, err error) string {
	switch {
	case !ran && err == nil:
		return "skipped"
	case !ran:
		return outcome(scope, err)
	case err == nil:
		return "succeeded"
	case errors.Is(err, ErrInterrupted):
		return "interrupted"
	}
	return "failed"
}
