package tenure

import (
	"cmp"
	"context"
	"fmt"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
)

// recipeSet is what a Lock or an Election describes: one recipe, or several for a
// MultiLock. Join, Acquire, Do and Run are all built here, on the one method join.
type recipeSet struct {
	s       *Session
	recipes []recipe // in path order
	multi   bool
	invalid error // what is wrong with the description; the first call that returns an error reports it
}

func (s *Session) newRecipeSet(f family, kind seqnode.Kind, path string, opts []ClaimOption) recipeSet {
	r, err := newRecipe(f, kind, path, opts)
	return recipeSet{s: s, recipes: []recipe{r}, invalid: err}
}

func (rs *recipeSet) path() string {
	if rs.multi {
		return ""
	}
	return rs.recipes[0].path
}

// joinMode says what kind of call a claim is for.
type joinMode struct {
	public   bool // the claim is handed to the caller, and so has a stream
	oneHold  bool // the call returns the first hold that it receives
	try      bool // it does not wait for anyone
	detached bool // the context bounds only the wait, and not the hold
	runs     bool // the call runs a function, whose return is the release, so no grace applies
}

func (rs *recipeSet) join(ctx context.Context, mode joinMode) (*Claim, error) {
	if err := rs.check(ctx); err != nil {
		return nil, err
	}
	spec, err := rs.spec(ctx, mode)
	if err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, contextError(ctx)
	}
	s := rs.s
	c := &Claim{recipeSet: *rs, id: core.ClaimID(s.ids.Add(1)), scope: ctx, rejoins: spec.Requeue || spec.Retry, runs: mode.runs, done: make(chan struct{})}
	if mode.detached {
		c.scope = context.WithoutCancel(ctx)
	}
	if mode.public {
		c.stream = s.streams.Open()
	}
	s.openClaims.Add(1)
	if s.draining.Load() || !s.send(addClaim{c}, core.Join{Claim: c.id, Spec: spec}) {
		s.openClaims.Add(-1)
		return nil, ErrClosed
	}
	return c, nil
}

// spec says what to ask of the machine. Where the parts of a MultiLock differ in an
// option, the most careful value wins.
func (rs *recipeSet) spec(ctx context.Context, mode joinMode) (core.Spec, error) {
	spec := core.Spec{Parts: make([]core.Part, len(rs.recipes)), Try: mode.try, Retry: mode.oneHold, BackOff: mode.runs, Tolerate: true}
	unlimited := mode.runs // no grace ends the wait for the release
	for i := range rs.recipes {
		r := &rs.recipes[i]
		under, err := rs.s.heldBy(ctx, r)
		if err == nil && under == 0 && !mode.try {
			err = rs.s.checkDeadlock(ctx, r)
		}
		if err != nil {
			return core.Spec{}, err
		}
		spec.Parts[i] = core.Part{
			Path: rs.s.chroot + r.path, Kind: r.kind, Permits: r.permits, ID: r.id, Persistent: r.persistent, Under: under,
			Nested:   rs.s.holdsPermit(ctx, r),
			Election: r.family == electionFamily, Priority: r.priority, Preempt: r.preempt, PreemptAfter: r.preemptAfter,
		}
		spec.Yield = spec.Yield || r.yield
		spec.Requeue = r.family == electionFamily && !r.singleTerm
		spec.Tolerate = spec.Tolerate && r.tolerate
		if r.maxWait > 0 {
			spec.MaxWait = min(cmp.Or(spec.MaxWait, r.maxWait), r.maxWait)
		}
		spec.Grace = max(spec.Grace, r.grace)
		unlimited = unlimited || r.grace == 0
	}
	if unlimited {
		spec.Grace = 0
	}
	return spec, nil
}

// acquire waits for one hold. After an error, the session deletes any node that is left.
func (rs *recipeSet) acquire(ctx context.Context, mode joinMode) (*Hold, error) {
	mode.oneHold = true
	c, err := rs.join(ctx, mode)
	if err != nil {
		return nil, err
	}
	h, err := c.Await(ctx)
	if err != nil && ctx.Err() != nil {
		c.leave(contextError(ctx)) // an outage is not the cause, though err may tell of one
	} else if err != nil {
		c.leave(err)
	}
	return h, err
}

// do runs work under one hold.
func (rs *recipeSet) do(ctx context.Context, work func(context.Context) error) (err error) {
	if work == nil {
		return invalid("the function is nil")
	}
	h, err := rs.acquire(ctx, joinMode{runs: true})
	if err != nil {
		return err
	}
	defer func() {
		outcome := h.term.release()
		if outcome.Doubt != nil {
			err = interrupted(outcome.Doubt, err)
		}
		err = alsoFailed(err, outcome.Undeleted)
	}()
	return work(h.Context())
}

// interrupted returns the error for work that returned workErr while exclusion was in doubt.
func interrupted(doubt, workErr error) error {
	if workErr == nil {
		return fmt.Errorf("%w: %w", ErrInterrupted, doubt)
	}
	return fmt.Errorf("%w: %w; the work returned: %w", ErrInterrupted, doubt, workErr)
}
