package tenure

import (
	"context"
	"slices"

	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// A server has no step that creates or replaces. So a transaction with OpPut is planned
// from a guess at which nodes exist. If the guess is wrong, the transaction fails whole
// and is planned again from a fresh look.

// plan is the steps to send for some ops.
type plan struct {
	steps   []wire.Request
	guessed []bool // for each step: it is part of a put
}

// planOps takes every node to exist that missing does not name.
func planOps(ops []Op, missing map[string]bool) (p plan) {
	gone := make(map[string]bool, len(missing)) // as the steps so far leave things
	for path := range missing {
		gone[path] = true
	}
	add := func(step wire.Request, guessed bool) {
		p.steps, p.guessed = append(p.steps, step), append(p.guessed, guessed)
		if step.Op != wire.OpSetData {
			gone[step.Path] = step.Op == wire.OpDelete
		}
	}
	for _, op := range ops {
		if !op.put || !gone[op.req.Path] {
			add(op.req, op.put)
			continue
		}
		for _, dir := range ancestors(op.req.Path) {
			if gone[dir] {
				add(wire.Request{Op: wire.OpCreate, Path: dir, Data: []byte{}}, true)
			}
		}
		add(wire.Request{Op: wire.OpCreate, Path: op.req.Path, Data: op.req.Data}, true)
	}
	return p
}

// guessedWrong reports whether a failure shows only that the plan is out of date.
func (p plan) guessedWrong(r wire.Reply) bool {
	return (r.Code == wire.NoNode || r.Code == wire.NodeExists) && p.guessed[r.Failed]
}

// ancestors returns the nodes above path, from the top down.
func ancestors(path string) (dirs []string) {
	for dir, _ := zkpath.Split(path); dir != ""; dir, _ = zkpath.Split(dir) {
		dirs = append(dirs, dir)
	}
	slices.Reverse(dirs)
	return dirs
}

// findMissing returns which of the nodes that the puts need do not exist. It needs no sync,
// because the server has just answered a transaction.
func (s *Session) findMissing(ctx context.Context, guard *term, ops []Op) (map[string]bool, error) {
	if guard != nil { // the end of the hold ends the wait for a link too
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(guard.ctx, func() { cancel(context.Cause(guard.ctx)) })()
	}
	var paths []string
	for _, op := range ops {
		if op.put {
			paths = append(append(paths, ancestors(op.req.Path)...), op.req.Path)
		}
	}
	slices.Sort(paths)
	missing := make(map[string]bool)
	err := s.askEach(ctx, wire.OpExists, slices.Compact(paths), func(_ int, path string, r wire.Reply) error {
		if r.Code == wire.NoNode { // a node that we may not read does exist
			missing[path] = true
		}
		return nil
	})
	return missing, err
}
