package tenure

import (
	"context"
	"errors"
	"time"

	"github.com/tenure-go/tenure/internal/backlog"
	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
)

// traceBacklog is how many finished spans may wait for a trace's hooks.
const traceBacklog = 4096

// tracer turns the machine's inputs and effects into calls of one Trace. It runs on the
// session goroutine, and only queues those calls.
type tracer struct {
	Trace
	lp     *loop
	ctx    context.Context // Connect's
	calls  *backlog.Queue
	claims map[core.ClaimID]*tracedClaim
	lastID uint64

	connected     bool           // the hooks have been told Connected, and are owed Ended
	state, health *backlog.Entry // the latest change of each, which the next one finishes
}

// tracedClaim has at most one span open, which is a wait or a hold.
type tracedClaim struct {
	claim   *Claim
	requeue bool // it is a candidate, which waits again after each term
	left    bool // its caller has given up, so no wait follows
	span    TraceSpan
	open    *backlog.Entry // nil between spans
}

func startTracer(ctx context.Context, lp *loop, t Trace) *tracer {
	return &tracer{
		Trace: t, lp: lp, ctx: context.WithoutCancel(ctx),
		calls: backlog.Start(traceBacklog, t.Dropped), claims: make(map[core.ClaimID]*tracedClaim),
	}
}

// onInput hears of each input before the machine does.
func (tr *tracer) onInput(in core.Input) {
	switch in := in.(type) {
	case core.Join:
		c := tr.lp.claims[in.Claim]
		tc := &tracedClaim{claim: c, requeue: in.Spec.Requeue, span: describe(&c.recipeSet)}
		tr.claims[in.Claim] = tc
		tr.start(tc, nil)
	case core.Leave:
		// The wait ends now for the caller, though Done comes only when the node is deleted.
		if tc := tr.claims[in.Claim]; tc != nil {
			tc.left = true
			tr.endWait(tc, in.Cause)
		}
	case core.Receipt:
		// The hold ended before Acquire or Do could take it, so that call is still waiting.
		if tc := tr.claims[in.Claim]; tc != nil && !in.Received && tc.claim.rejoins && !tc.requeue && !tc.left {
			tr.start(tc, nil)
		}
	}
}

// onEffect is the tracer's listener.
func (tr *tracer) onEffect(e core.Effect) {
	switch e := e.(type) {
	case core.Granted:
		tc := tr.claims[e.Claim]
		tr.endWait(tc, nil)
		tr.start(tc, &tr.lp.terms[e.Term].hold)
	case core.Ended:
		tc := tr.claims[tr.lp.terms[e.Term].claim.id]
		tr.end(tc, tr.HoldEnd, e.Cause)
		if tc.left = tc.left || tc.claim.scope.Err() != nil || errors.Is(e.Cause, ErrClosed); tc.requeue && !tc.left {
			tr.start(tc, nil)
		}
	case core.Done:
		tr.endWait(tr.claims[e.Claim], e.Err)
		delete(tr.claims, e.Claim)

	case core.Connected:
		if e.First {
			tr.connected = true
			tr.announce(Connected, nil) // it is never finished, and so never dropped
		} else {
			tr.replace(&tr.state, Reconnected, nil)
		}
	case core.Suspended:
		tr.replace(&tr.state, Suspended, e.Err)
	case core.Lost:
		tr.replace(&tr.state, Lost, e.Err)
	case core.HealthChanged:
		if e.Ailing {
			tr.replace(&tr.health, LinkAiling, nil)
		} else {
			tr.replace(&tr.health, LinkHealthy, nil)
		}
	}
}

// onceEnded hears of a call of Once.Do, which is finished as soon as it is begun.
func (tr *tracer) onceEnded(ctx context.Context, call TraceSpan) {
	if tr.OnceEnd == nil {
		return
	}
	tr.lastID++
	call.ID = tr.lastID
	tr.calls.Finish(tr.calls.Begin(bind(ctx, tr.OnceEnd, call)), nil)
}

// stop runs after the machine has ended every claim.
func (tr *tracer) stop() {
	if tr.connected {
		tr.announce(Ended, ErrClosed)
	}
	tr.calls.Close()
}

// start opens a span for h, or for a wait if h is nil.
func (tr *tracer) start(tc *tracedClaim, h *Hold) {
	hook := tr.WaitStart
	if h != nil {
		hook = tr.HoldStart
	}
	tr.lastID++
	tc.span.ID, tc.span.Hold, tc.span.Start = tr.lastID, h, time.Now()
	tc.open = tr.calls.Begin(bind(tc.claim.scope, hook, tc.span))
}

func (tr *tracer) endWait(tc *tracedClaim, err error) {
	if tc.open != nil && tc.span.Hold == nil {
		tr.end(tc, tr.WaitEnd, err)
	}
}

func (tr *tracer) end(tc *tracedClaim, hook func(context.Context, TraceSpan), err error) {
	span := tc.span
	span.Duration, span.Err, span.Outcome = time.Since(span.Start), err, outcome(tc.claim.scope, err)
	tr.calls.Finish(tc.open, bind(tc.claim.scope, hook, span))
	tc.open = nil
}

func bind(ctx context.Context, hook func(context.Context, TraceSpan), span TraceSpan) func() {
	if hook == nil {
		return nil
	}
	return func() { hook(ctx, span) }
}

// replace announces a change of the session, which makes the one in last out of date.
func (tr *tracer) replace(last **backlog.Entry, kind Kind, err error) {
	if *last != nil {
		tr.calls.Finish(*last, nil)
	}
	*last = tr.announce(kind, err)
}

func (tr *tracer) announce(kind Kind, err error) *backlog.Entry {
	ev := Event{Kind: kind, Time: time.Now(), Err: err}
	return tr.calls.Begin(func() {
		if tr.SessionChanged != nil {
			tr.SessionChanged(tr.ctx, tr.lp.s, ev)
		}
	})
}

// describe returns what all the spans of c have in common.
func describe(c *recipeSet) TraceSpan {
	span := TraceSpan{Session: c.s, Path: c.path()}
	switch r := c.recipes[0]; {
	case c.multi:
		span.Recipe = "multilock"
		for _, part := range c.recipes {
			span.Parts = append(span.Parts, part.path)
		}
	case r.family == electionFamily:
		span.Recipe, span.Name = "election", c.s.chroot+r.path
	case r.family == onceFamily:
		span.Recipe, span.Name = "once", c.s.chroot+r.path
	case r.family == semaphoreFamily:
		span.Recipe = "semaphore"
	case r.kind == seqnode.Read:
		span.Recipe = "reader"
	case r.kind == seqnode.Write:
		span.Recipe = "writer"
	default:
		span.Recipe = "mutex"
	}
	for _, r := range c.recipes {
		if r.traceAs != nil {
			span.Recipe, span.Name = r.traceAs.recipe, r.traceAs.name
			break
		}
	}
	return span
}
