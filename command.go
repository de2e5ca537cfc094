package tenure

import (
	"context"
	"time"

	"github.com/tenure-go/tenure/internal/core"
)

// A command asks the session goroutine to change its own records, which say what claim,
// call, observer or stream each of the machine's effects goes to. This file lists them all.
type command interface{ run(*loop) }

type (
	addClaim struct{ claim *Claim }
	addCall  struct {
		id      core.CallID
		pending pendingCall
	}
	addMembership  struct{ membership *Membership }
	addObserver    struct{ observer *observer }
	removeObserver struct{ id core.ObserverID }
	// afterStep asks for done to be closed once the present step's effects are carried out.
	afterStep struct{ done chan<- struct{} }
	subscribe struct {
		ctx    context.Context
		stream *eventStream
		topic  topic
	}
	unsubscribe struct{ stream *eventStream }
	// drain asks for Session.drained to be closed once no claim is left.
	drain struct{}
	// warn logs a warning for a caller's goroutine. Logging from there could race with Close.
	warn struct{ core.Warning }
	// traceOnce tells the traces that a call of Once.Do has returned.
	traceOnce struct {
		ctx  context.Context
		call TraceSpan
	}
)

func (cmd addClaim) run(lp *loop) {
	c := cmd.claim
	if lp.claims[c.id] = c; c.scope.Done() != nil {
		c.unwatchScope = context.AfterFunc(c.scope, c.reportScopeEnd)
	}
	if lp.state != Connected {
		c.emit(Event{Kind: lp.state})
	}
}

func (cmd addCall) run(lp *loop) { lp.calls[cmd.id] = cmd.pending }

func (cmd addMembership) run(lp *loop) {
	m := cmd.membership
	lp.memberships[m.id], m.unwatchScope = m, context.AfterFunc(m.scope, m.reportScopeEnd)
	if lp.state != Connected {
		m.emit(lp.state)
	}
}

func (cmd addObserver) run(lp *loop) {
	o := cmd.observer
	lp.observers[o.Observer] = o
	o.unwatchScope = context.AfterFunc(o.scope, func() { lp.s.send(removeObserver{o.Observer}, core.Unobserve(o.Observe)) })
}

func (cmd removeObserver) run(lp *loop) {
	if o := lp.observers[cmd.id]; o != nil {
		delete(lp.observers, cmd.id)
		o.unwatchScope()
		o.stream.Close()
	}
}

func (cmd afterStep) run(lp *loop) { lp.awaiting = append(lp.awaiting, cmd.done) }

func (cmd subscribe) run(lp *loop) {
	present := [...]Kind{stateTopic: lp.state, healthTopic: lp.health}
	cmd.stream.Push(Event{Kind: present[cmd.topic], Time: time.Now()})
	lp.subscribers[cmd.stream] = subscriber{cmd.topic, context.AfterFunc(cmd.ctx, func() { lp.s.send(unsubscribe{cmd.stream}, nil) })}
}

func (cmd unsubscribe) run(lp *loop) {
	lp.subscribers[cmd.stream].unwatchScope()
	delete(lp.subscribers, cmd.stream)
	cmd.stream.Close()
}

func (drain) run(lp *loop) { lp.draining = true }

func (cmd warn) run(lp *loop) { lp.apply(cmd.Warning) }

func (cmd traceOnce) run(lp *loop) {
	for _, tr := range lp.tracers {
		tr.onceEnded(cmd.ctx, cmd.call)
	}
}
