package tenure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
)

// contest is what a Lock or an Election describes. All their ways of waiting
// are built here, on one way of joining.
type contest struct {
	s       *Session
	recipes []recipe // in path order
	multi   bool
	invalid error // reported by the first call that can
}

func (s *Session) contest(f family, kind seqnode.Kind, path string, opts []ClaimOption) contest {
	r, err := newRecipe(f, kind, path, opts)
	return contest{s: s, recipes: []recipe{r}, invalid: err}
}

func (ct *contest) path() string {
	if ct.multi {
		return ""
	}
	return ct.recipes[0].path
}

// manner is how a call uses its claim.
type manner struct {
	public   bool          // the claim is handed out, and has a stream
	try      bool          // it does not wait for anyone
	detached bool          // the context bounds only the wait
	joined   bool          // a function's return is the release, so no grace applies
	waited   time.Duration // by earlier claims of the same call
}

func (ct *contest) join(ctx context.Context, how manner) (*Claim, error) {
	if err := ct.check(ctx); err != nil {
		return nil, err
	}
	spec, err := ct.spec(ctx, how)
	if err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, contextError(ctx)
	}
	s := ct.s
	c := &Claim{contest: *ct, id: core.ClaimID(s.ids.Add(1)), scope: ctx, requeue: spec.Requeue, done: make(chan struct{})}
	if how.detached {
		c.scope = context.WithoutCancel(ctx)
	}
	if how.public {
		c.stream = s.streams.open()
	}
	s.openClaims.Add(1)
	if s.draining.Load() || !s.send(message{attach: c.attach, input: core.Join{Claim: c.id, Spec: spec}}) {
		s.openClaims.Add(-1)
		return nil, ErrClosed
	}
	return c, nil
}

// spec merges the parts' options to the most careful of each.
func (ct *contest) spec(ctx context.Context, how manner) (core.Spec, error) {
	spec := core.Spec{Parts: make([]core.Part, len(ct.recipes)), Try: how.try, Tolerate: true, Grace: ct.recipes[0].grace}
	for i := range ct.recipes {
		r := &ct.recipes[i]
		under, err := ct.s.heldBy(ctx, r)
		if err == nil && under == 0 && !how.try {
			err = ct.s.checkDeadlock(ctx, r)
		}
		if err != nil {
			return core.Spec{}, err
		}
		spec.Parts[i] = core.Part{Path: ct.s.chroot + r.path, Kind: r.kind, Leases: r.leases, ID: r.id, Persistent: r.persistent, Under: under}
		spec.Requeue = r.family == election && !r.singleTerm
		spec.Tolerate = spec.Tolerate && r.tolerate
		if wait := max(r.maxWait-how.waited, 1); r.maxWait > 0 {
			spec.MaxWait = min(cmp.Or(spec.MaxWait, wait), wait)
		}
		if r.grace != spec.Grace {
			spec.Grace = max(cmp.Or(spec.Grace, ct.s.Timeout()), cmp.Or(r.grace, ct.s.Timeout()))
		}
	}
	if how.joined {
		spec.Grace = core.Never
	}
	return spec, nil
}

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

// heldBy returns the claim whose node r may share or downgrade from.
func (s *Session) heldBy(ctx context.Context, r *recipe) (core.ClaimID, error) {
	if r.family == counted {
		return 0, nil // it just takes another lease
	}
	var same, other *term
	for t, held := range s.ownHolds(ctx, r.path) {
		switch {
		case held.family != r.family:
		case held.kind == r.kind || r.family != rwMutex:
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

// checkDeadlock returns an error if a new node for r would wait for the holds
// of ctx itself. A semaphore's leases stand in one line, and all the other
// recipes of a path share another, where any hold blocks a different recipe.
func (s *Session) checkDeadlock(ctx context.Context, r *recipe) error {
	free := max(r.leases, 1)
	for t, held := range s.ownHolds(ctx, r.path) {
		select {
		case <-t.settled:
			continue // its node is gone, as after an eviction
		default:
		}
		if (held.family == counted) != (r.family == counted) {
			continue
		}
		if free--; free == 0 {
			return cmp.Or(t.err(), fmt.Errorf("%w: %q, as %s", ErrAlreadyHeld, r.path, held.family))
		}
	}
	return nil
}

// acquire waits for one hold. After an error, no node is left that the session
// will not remove.
func (ct *contest) acquire(ctx context.Context, how manner) (*Hold, error) {
	for start := time.Now(); ; how.waited = time.Since(start) {
		c, err := ct.join(ctx, how)
		if err != nil {
			return nil, err
		}
		h, err := c.Await(ctx)
		if err == nil {
			return h, nil
		}
		c.leave(err)
		// A hold that ended before we received it is no reason to give up.
		slipped := errors.Is(err, ErrSuspended) || errors.Is(err, ErrLost) || errors.Is(err, ErrEvicted)
		if !slipped || errors.Is(err, ErrLocked) || ctx.Err() != nil {
			return nil, err
		}
	}
}

// do runs work under one hold.
func (ct *contest) do(ctx context.Context, work func(context.Context) error) (err error) {
	if work == nil {
		return invalid("the function is nil")
	}
	h, err := ct.acquire(ctx, manner{joined: true})
	if err != nil {
		return err
	}
	defer func() {
		switch doubt := h.Release(); {
		case doubt == nil:
		case err == nil:
			err = fmt.Errorf("%w: %w", ErrInterrupted, doubt)
		default:
			err = fmt.Errorf("%w: %w; the work returned: %w", ErrInterrupted, doubt, err)
		}
	}()
	return work(h.Context())
}
