package tenure

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
)

// ownHolds yields the unreleased terms that ctx owns on path, the innermost
// first, each with its recipe there. Go has no thread identity, so the owner of
// a hold is any context that descends from it.
func (s *Session) ownHolds(ctx context.Context, path string) iter.Seq2[*term, *recipe] {
	return func(yield func(*term, *recipe) bool) {
		for h, _ := HoldFrom(ctx); h != nil; h, _ = HoldFrom(h.term.claim.scope) {
			c := h.term.claim
			i, found := slices.BinarySearchFunc(c.recipes, path, func(r recipe, path string) int { return cmp.Compare(r.path, path) })
			if found && c.s == s && !h.term.released.Load() && !yield(h.term, &c.recipes[i]) {
				return
			}
		}
	}
}

// heldBy returns the claim of ctx's own hold, if r may share its node or downgrade from
// it, and otherwise zero. It fails if r would wait for that hold.
func (s *Session) heldBy(ctx context.Context, r *recipe) (core.ClaimID, error) {
	if r.family == semaphoreFamily {
		return 0, nil // it just takes another permit
	}
	var same, other *term
	for t, held := range s.ownHolds(ctx, r.path) {
		switch {
		case held.family != r.family:
		case held.kind == r.kind || r.family != rwMutexFamily:
			same = cmp.Or(same, t)
		default:
			other = cmp.Or(other, t)
		}
	}
	t := cmp.Or(same, other)
	switch {
	case t == nil:
		return 0, nil
	case t.err() != nil:
		return 0, t.err()
	case same != nil && !r.reentrant:
		return 0, fmt.Errorf("%w: %q", ErrAlreadyHeld, r.path)
	case same == nil && r.kind == seqnode.Write:
		return 0, fmt.Errorf("%w: %q", ErrUpgrade, r.path)
	}
	return t.claim.id, nil
}

// holdsPermit reports whether r is a semaphore of which ctx owns a permit.
func (s *Session) holdsPermit(ctx context.Context, r *recipe) bool {
	if r.family != semaphoreFamily {
		return false
	}
	for _, held := range s.ownHolds(ctx, r.path) {
		if held.family == semaphoreFamily {
			return true
		}
	}
	return false
}

// checkDeadlock returns an error if a new node for r would wait for the holds
// of ctx itself. A path has two lines: one for a semaphore's permits, and one that
// all other recipes share. In the second, any hold blocks a different recipe.
func (s *Session) checkDeadlock(ctx context.Context, r *recipe) error {
	owned, limit := 0, max(r.permits, 1)
	for t, held := range s.ownHolds(ctx, r.path) {
		select {
		case <-t.settled:
			continue // its node is gone, as after an eviction
		default:
		}
		if (held.family == semaphoreFamily) != (r.family == semaphoreFamily) {
			continue
		}
		owned++
		limit = min(limit, max(held.permits, 1)) // the smallest count rules
		if owned >= limit {
			return cmp.Or(t.err(), fmt.Errorf("%w: %q, as %s", ErrAlreadyHeld, r.path, held.family))
		}
	}
	return nil
}
