package tenure

import (
	"context"
	"time"

	"github.com/tenure-go/tenure/internal/core"
)

// observer is one call of Observe.
type observer struct {
	path    string
	stream  *stream
	first   chan error // the outcome of the first look
	unscope func() bool
}

func (s *Session) observe(ctx context.Context, path string) (<-chan Event, error) {
	if ctx.Err() != nil {
		return nil, contextError(ctx)
	}
	o := &observer{path: path, stream: s.streams.open(), first: make(chan error, 1)}
	events := o.stream.channel()
	in := core.Observe{Observer: core.ObserverID(s.ids.Add(1)), Path: s.chroot + path}
	up, changed := s.link()
	attach := func(lp *loop) {
		lp.observers[in.Observer] = o
		o.unscope = context.AfterFunc(ctx, func() {
			s.send(message{input: core.Unobserve(in), attach: func(lp *loop) { lp.dropObserver(in.Observer) }})
		})
	}
	if !s.send(message{input: in, attach: attach}) {
		return nil, ErrClosed
	}
	if !up {
		return events, nil
	}
	// Waiting for the first look turns a refusal into an error.
	var err error
	select {
	case err = <-o.first:
	case <-changed:
		// A refusal can come with the broken link, so let the session finish that step.
		if s.send(message{attach: func(*loop) { o.looked(nil) }}) {
			err = <-o.first
		}
	case <-ctx.Done():
		err = contextError(ctx)
	}
	if err != nil {
		return nil, err
	}
	return events, nil
}

// looked ends the wait for the first look. Only the first call counts.
func (o *observer) looked(err error) {
	select {
	case o.first <- err:
	default:
	}
}

func (lp *loop) tellObserver(e core.Leader) {
	o := lp.observers[e.Observer]
	if o == nil {
		return
	}
	ev := Event{Kind: LeaderChanged, Time: time.Now(), Path: o.path}
	if e.Err != nil {
		ev.Kind, ev.Err = Ended, e.Err
		defer lp.dropObserver(e.Observer)
	} else if e.Node != "" {
		ev.Leader = Participant{
			ID: e.Value.Data, Node: lp.s.shown(e.Node), Token: e.Value.Czxid, Holding: true, Joined: time.UnixMilli(e.Value.Ctime),
		}
	}
	o.stream.push(ev)
	o.looked(e.Err)
}

func (lp *loop) dropObserver(id core.ObserverID) {
	if o := lp.observers[id]; o != nil {
		delete(lp.observers, id)
		o.unscope()
		o.stream.close()
	}
}
