package tenure

import (
	"context"
	"slices"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/wire"
)

// maxCalls bounds the unanswered requests of a session's calls.
const maxCalls = 4 * readBatch

// call sends requests once, back to back, and returns their answers. With a
// term, they are guarded by it. After a context's error they may yet take effect.
func (s *Session) call(ctx context.Context, guard *term, requests ...wire.Request) ([]core.Answer, error) {
	// A slot is freed by the answer, so callers who give up cannot pile up requests.
	if s.callSlots.Acquire(ctx, int64(len(requests))) != nil {
		return nil, contextError(ctx)
	}
	first := core.CallID(s.ids.Add(uint64(len(requests)))) - core.CallID(len(requests)) + 1
	answered := make(chan core.Answer, len(requests))
	for i, req := range requests {
		in := core.Call{Call: first + core.CallID(i), Request: req}
		if guard != nil {
			in.Claim, in.Term = guard.claim.id, guard.id
		}
		if !s.send(message{input: in, attach: func(lp *loop) { lp.calls[in.Call] = answered }}) {
			s.callSlots.Release(int64(len(requests) - i))
			return nil, ErrClosed
		}
	}
	answers := make([]core.Answer, len(requests))
	for i := range answers {
		select {
		case answers[i] = <-answered:
			if answers[i].Call != first+core.CallID(i) {
				answers[i].Reply.Code = wire.NotSent // throttling reordered them, so ask again
			}
		case <-ctx.Done():
			return nil, contextError(ctx)
		}
	}
	return answers, nil
}

// ask sends requests that are safe to repeat, until all are answered on one link.
func (s *Session) ask(ctx context.Context, requests ...wire.Request) ([]core.Answer, error) {
	for {
		if err := s.awaitLink(ctx, nil); err != nil {
			return nil, err
		}
		answers, err := s.call(ctx, nil, requests...)
		if err != nil || !slices.ContainsFunc(answers, unanswered) {
			return answers, err
		}
	}
}

// read is ask for one read, behind a sync: without that, a follower may answer
// from before what another client has already been told.
func (s *Session) read(ctx context.Context, op wire.Op, path string) (wire.Reply, error) {
	if path = s.chroot + path; len(path) > 1 && path[len(path)-1] == '/' {
		path = s.chroot // the chroot's root
	}
	answers, err := s.ask(ctx, wire.Request{Op: wire.OpSync, Path: path}, wire.Request{Op: op, Path: path})
	if err != nil {
		return wire.Reply{}, err
	}
	return answers[1].Reply, nil
}

func unanswered(a core.Answer) bool { return a.Reply.Code.Unanswered() }

// awaitLink waits until the session is connected, or until guard, if any, ends.
func (s *Session) awaitLink(ctx context.Context, guard *term) error {
	var ended <-chan struct{}
	if guard != nil {
		ended = guard.ctx.Done()
	}
	for {
		up, changed := s.link()
		switch {
		case guard != nil && guard.err() != nil:
			return guard.err()
		case ctx.Err() != nil:
			return contextError(ctx)
		case up:
			return nil
		}
		select {
		case <-changed:
		case <-ended:
		case <-ctx.Done():
		case <-s.stopped:
			return ErrClosed
		}
	}
}
