package tenure

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-go/tenure/internal/core"
)

// A Claim is a place in line. A lock's claim ends with its one hold. An
// election's goes to the back of the line after each term that it gives up,
// loses or is evicted from. It is safe for concurrent use.
//
// A waiting claim whose node is lost rejoins by itself. One that meets a refusal
// which no retry can cure ends with that error. No claim stops silently.
type Claim struct {
	contest
	id      core.ClaimID
	scope   context.Context
	requeue bool
	stream  *stream     // nil if the claim is never handed out
	unscope func() bool // only the session goroutine uses it
	closed  atomic.Bool
	done    chan struct{}

	mu      sync.Mutex
	live    *term
	spent   error         // why no further hold will come
	changed chan struct{} // made by a waiter; closed when live or spent is set
	err     error
}

// Events returns the claim's stream, which carries its own events and the
// session's. It is the same channel on each call, closed when the claim is done.
func (c *Claim) Events() <-chan Event {
	c.requireMade()
	return c.stream.channel()
}

// Await returns the live hold, or waits for the next. It takes no event from
// the stream, and the claim goes on if ctx ends. The caller must release the hold.
func (c *Claim) Await(ctx context.Context) (*Hold, error) {
	requireContext(ctx)
	c.requireMade()
	for {
		h, changed, err := c.receive()
		if h != nil || err != nil {
			return h, err
		}
		select {
		case <-changed:
		case <-c.scope.Done():
			return nil, contextError(c.scope)
		case <-ctx.Done():
			return nil, contextError(ctx)
		}
	}
}

func (c *Claim) receive() (*Hold, <-chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.live; t != nil && t.err() == nil {
		t.received = true
		return &t.hold, nil, nil
	}
	if c.spent != nil && c.scope.Err() != nil {
		return nil, nil, contextError(c.scope)
	}
	if c.changed == nil {
		c.changed = make(chan struct{})
	}
	return nil, c.changed, c.spent
}

// Hold returns the live hold, if there is one. It does no I/O, and does not
// count as receiving the hold: work must start from Await or a [Granted] event.
func (c *Claim) Hold() (*Hold, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t := c.live; t != nil && t.err() == nil {
		return &t.hold, true
	}
	return nil, false
}

// Close ends the claim as cancelling its scope would, and waits for Done. If a
// hold was received, that takes until its release or the end of the grace. It is
// idempotent, and returns nil.
func (c *Claim) Close() error {
	c.requireMade()
	c.closed.Store(true)
	c.leave(errClaimClosed)
	<-c.done
	return nil
}

// Done is closed when the claim has ended, and its node is gone or left to the
// session to remove.
func (c *Claim) Done() <-chan struct{} {
	c.requireMade()
	return c.done
}

// Err says why the claim ended. It is nil while the claim runs, after Close,
// and after a plain release.
func (c *Claim) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

func (c *Claim) leave(cause error) {
	c.noteScope()
	c.s.post(core.Leave{Claim: c.id, Cause: cause})
}

// noteScope tells the machine if the scope has ended, so that it hears of that
// before it hears of what the caller did because of it.
func (c *Claim) noteScope() {
	if c.scope.Err() != nil {
		c.s.post(core.Leave{Claim: c.id, Cause: context.Cause(c.scope)})
	}
}

// The methods below run on the session goroutine.

func (c *Claim) attach(lp *loop) {
	lp.claims[c.id] = c
	if c.scope.Done() != nil {
		c.unscope = context.AfterFunc(c.scope, c.noteScope)
	}
	if lp.state != Connected {
		c.emit(Event{Kind: lp.state})
	}
}

func (c *Claim) emit(ev Event) {
	if c.stream != nil {
		ev.Time, ev.Path = time.Now(), c.path()
		c.stream.push(ev)
	}
}

func (c *Claim) granted(g core.Granted) *term {
	t := newTerm(c, g)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.live = t
	c.emit(Event{Kind: Granted, Hold: &t.hold})
	c.wake()
	return t
}

func (c *Claim) ended(t *term, cause error) {
	// The context ends first. Whoever receives the hold after that finds it
	// over, so if nobody has by now, there is no work to wait for.
	t.cancel(cause)
	cause = context.Cause(t.ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !t.received && (c.stream == nil || !c.stream.received(&t.hold)) {
		t.release(0)
	}
	c.live = nil
	c.emit(Event{Kind: Ended, Hold: &t.hold, Err: cause})
	if !c.requeue || errors.Is(cause, ErrClosed) {
		c.spent = cause
		c.wake()
	}
}

func (c *Claim) finish(err error) {
	if c.unscope != nil {
		c.unscope()
	}
	c.s.openClaims.Add(-1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed.Load() || !errors.Is(err, errClaimClosed) { // a scope can inherit that cause
		c.err = err
	}
	if c.spent == nil {
		c.spent = err
	}
	// Done first: a reader that sees the stream end may rely on it.
	close(c.done)
	if c.stream != nil {
		c.stream.close()
	}
	c.wake()
}

func (c *Claim) wake() {
	if c.changed != nil {
		close(c.changed)
		c.changed = nil
	}
}
