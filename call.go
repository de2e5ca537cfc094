package tenure

import (
	"context"
	"slices"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/wire"
)

// maxCalls bounds the unanswered requests of a session's calls.
const maxCalls = 4 * readBatch

// call sends n requests back to back, and returns their answers. input makes the i-th
// request. If ctx ends first, the requests may still take effect.
func (s *Session) call(ctx context.Context, n int, input func(i int, id core.CallID) core.Input) ([]core.Answer, error) {
	// A slot is freed only when the answer comes, so callers who give up cannot pile up requests.
	if s.callSlots.Acquire(ctx, int64(n)) != nil {
		return nil, contextError(ctx)
	}
	first := core.CallID(s.ids.Add(uint64(n))) - core.CallID(n) + 1
	answered := make(chan core.Answer, n)
	for i := range n {
		id := first + core.CallID(i)
		if !s.send(addCall{id, answered}, input(i, id)) {
			s.callSlots.Release(int64(n - i))
			return nil, ErrClosed
		}
	}
	answers := make([]core.Answer, n)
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

// ask sends requests, and sends them all again until all are answered on one link. They
// must be safe to repeat.
func (s *Session) ask(ctx context.Context, requests ...wire.Request) ([]core.Answer, error) {
	for {
		if err := s.awaitLink(ctx, nil); err != nil {
			return nil, err
		}
		answers, err := s.call(ctx, len(requests), func(i int, id core.CallID) core.Input {
			// A read that follows a sync is of a path that the user chose, so its reply may be large.
			return core.Call{Call: id, Request: requests[i], Bulky: i > 0 && requests[0].Op == wire.OpSync}
		})
		for i, a := range answers {
			if code := a.Reply.Code; code == wire.AuthRequired || code == wire.Choked {
				// Both of these break the link, and would do the same to the next one.
				return nil, core.Refusal("access", s.userPath(requests[i].Path), code)
			}
		}
		if err != nil || !slices.ContainsFunc(answers, unanswered) {
			return answers, err
		}
	}
}

// read sends one read behind a sync. Without the sync, a follower could answer from a
// state that is older than one which another client has already seen.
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

// readBatch is how many nodes are read at a time, so that a long line or a large group does
// not hold up the session's claims.
const readBatch = 64

// askEach sends one kind of read for each of the server's paths, and hands over the replies in order.
func (s *Session) askEach(ctx context.Context, op wire.Op, paths []string, each func(i int, path string, r wire.Reply) error) error {
	for start := 0; start < len(paths); start += readBatch {
		requests := make([]wire.Request, min(readBatch, len(paths)-start))
		for i := range requests {
			requests[i] = wire.Request{Op: op, Path: paths[start+i]}
		}
		answers, err := s.ask(ctx, requests...)
		for i := 0; i < len(answers) && err == nil; i++ {
			err = each(start+i, requests[i].Path, answers[i].Reply)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// listIfExists returns the names of a node's children, and none if there is no such node.
func (s *Session) listIfExists(ctx context.Context, path string) ([]string, error) {
	reply, err := s.read(ctx, wire.OpChildren, path)
	if err == nil && reply.Code != wire.OK && reply.Code != wire.NoNode {
		err = core.Refusal("list", path, reply.Code)
	}
	return reply.Children, err
}

// readChildren reads the named children of path, and leaves out those that have gone.
func (s *Session) readChildren(ctx context.Context, path string, names []string, found func(i int, r wire.Reply)) error {
	paths := make([]string, len(names))
	for i, name := range names {
		paths[i] = s.chroot + path + "/" + name
	}
	return s.askEach(ctx, wire.OpGetData, paths, func(i int, child string, r wire.Reply) error {
		if r.Code == wire.OK {
			found(i, r)
		} else if r.Code != wire.NoNode {
			return core.Refusal("read", s.userPath(child), r.Code)
		}
		return nil
	})
}

func unanswered(a core.Answer) bool { return a.Reply.Code.Unanswered() }

// awaitLink waits until the session is connected, or until ctx or guard ends. guard may be nil.
func (s *Session) awaitLink(ctx context.Context, guard *term) error {
	requireContext(ctx)
	s.requireMade()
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
