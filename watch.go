package tenure

import (
	"context"
	"path"
	"time"

	"github.com/tenure-go/tenure/internal/args"
	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
)

// A Value is a node's data, and the version that [OpSet] and [OpDelete] can ask for.
type Value struct {
	Data    []byte
	Version int32
}

// Watch follows the data of the node at path, which need not exist. The stream gives
// [DataChanged] events, starting with the present value, and is closed when ctx ends or
// the session is closed.
//
// It may skip a value, but never goes back to an older one, unless the servers are wiped
// or restored. It is silent during a suspension, and catches up afterwards. If the node
// can no longer be read, the last event is [Ended].
func (s *Session) Watch(ctx context.Context, path string) (<-chan Event, error) {
	requireContext(ctx)
	s.requireMade()
	if err := args.CheckPath(path); err != nil {
		return nil, err
	}
	return s.observe(ctx, path, core.Data)
}

// observer is one call of Observe or Watch.
type observer struct {
	core.Observe
	scope        context.Context
	stream       *eventStream
	first        chan error // gets the outcome of the first read of the path
	unwatchScope func() bool
}

func (s *Session) observe(ctx context.Context, path string, subject core.Subject) (<-chan Event, error) {
	if ctx.Err() != nil {
		return nil, contextError(ctx)
	}
	o := &observer{
		Observe: core.Observe{Observer: core.ObserverID(s.ids.Add(1)), Path: s.chroot + path, Subject: subject},
		scope:   ctx, stream: s.streams.Open(), first: make(chan error, 1),
	}
	events := o.stream.Channel()
	up, changed := s.link()
	sent := s.send(addObserver{o}, o.Observe)
	if !sent {
		return nil, ErrClosed
	}
	if !up {
		return events, nil
	}
	// Wait for the first read, so that Observe can return the server's refusal as its error.
	var err error
	select {
	case err = <-o.first:
	case <-changed:
		// A refusal can come with the broken link, so let the session finish that step.
		stepped := s.awaitStep()
		if stepped && len(o.first) > 0 {
			err = <-o.first
		}
	case <-ctx.Done():
		err = s.waitError(ctx)
	}
	if err != nil {
		return nil, err
	}
	return events, nil
}

// looked ends the wait for the first read. Only the first call counts.
func (o *observer) looked(err error) {
	select {
	case o.first <- err:
	default:
	}
}

func (lp *loop) tellObserver(e core.Observed) {
	o := lp.observers[e.Observer]
	if o == nil {
		return
	}
	ev := Event{Time: time.Now(), Path: lp.s.userPath(o.Path)}
	switch {
	case e.Err != nil:
		ev.Kind, ev.Err = Ended, e.Err
		defer removeObserver{e.Observer}.run(lp)
	case o.Subject == core.Members:
		ev.Kind, ev.members = MembersChanged, e.Members
	case o.Subject == core.Line:
		ev.Kind, ev.line = MembersChanged, e.Line
	case o.Subject == core.Data:
		ev.Kind = DataChanged
		if e.Value.Exists() {
			ev.Value = &Value{Data: []byte(e.Value.Data), Version: e.Value.Version}
		}
	default:
		ev.Kind = LeaderChanged
		if e.Node != "" {
			name, _ := seqnode.Parse(path.Base(e.Node))
			ev.Leader = Participant{
				ID: e.Value.Data, Node: lp.s.userPath(e.Node), Token: e.Value.Czxid, Holding: true,
				Joined: time.UnixMilli(e.Value.Ctime), Priority: name.Rank().Priority, Persistent: e.Value.Owner == 0,
			}
		}
	}
	o.stream.Push(ev)
	o.looked(e.Err)
}
