package tenure

import (
	"context"
	"slices"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// AwaitWaiter returns nil once another contender is waiting in the hold's line. It lets a
// holder keep its lock until somebody wants it, and so hand over with no gap. The waiter may
// leave again, as a failing TryAcquire does at once. If the hold ends first,
// the error is its cause. For a MultiLock, ask one of its [Hold.Parts].
func (h *Hold) AwaitWaiter(ctx context.Context) error {
	requireContext(ctx)
	if h.requireMade(); h.parts != nil {
		return invalid("AwaitWaiter: a MultiLock has several lines; ask one of its parts")
	}
	if err := h.Err(); err != nil {
		return err
	}
	c := h.term.claim
	permits := c.recipes[slices.IndexFunc(c.recipes, func(r recipe) bool { return r.path == h.node.Path })].permits
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(h.Context(), func() { cancel(context.Cause(h.Context())) })()

	dir, _ := zkpath.Split(h.Node())
	events, err := c.s.observe(ctx, dir, core.Line)
	if err != nil {
		return err
	}
	for ev := range events {
		if ev.Err != nil {
			return ev.Err
		}
		if slices.Contains(seqnode.Holding(*ev.line, permits), false) {
			return nil
		}
	}
	if err := h.Err(); err != nil { // this covers a closed session too
		return err
	}
	return c.s.waitError(ctx)
}
