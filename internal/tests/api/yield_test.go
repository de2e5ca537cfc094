package api

import (
	"context"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
)

// yields revokes h, and checks that its successor, a claim of s, waits for the release.
func (f *fixture) yields(claim *tenure.Claim, h *tenure.Hold, s *tenure.Session, rival contest) {
	f.Helper()
	successor := f.queue(f.ctx, rival)
	node := f.line(rival)[0].Node
	f.ok(s.Revoke(f.ctx, node))
	f.ends(h, tenure.ErrRevoked)
	equal(f, "whether Revoked is closed", isRevoked(h), true)
	f.is(f.expect(claim.Events(), tenure.RevokeRequested, tenure.Ended).Err, tenure.ErrRevoked)
	f.waits(s, successor)
	equal(f, "whether the node exists", f.Admin.Exists(node), true)
	f.ok(h.Release())
	f.granted(successor)
}

func TestYieldOnRevokeEndsALocksHoldAndItsClaim(t *testing.T) {
	forEachLock(t, onBoth, func(f *fixture, recipe lockRecipe) {
		s := f.session()
		claim, h := f.win(f.ctx, recipe(f.session(), f.Path, tenure.YieldOnRevoke()))
		f.yields(claim, h, s, recipe(s, f.Path))
		f.is(f.done(claim), tenure.ErrRevoked)
	})
}

func TestYieldOnRevokeEndsAReadersHold(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		claim, h := f.win(f.ctx, f.session().RWMutex(f.Path, tenure.YieldOnRevoke()).Reader())
		f.yields(claim, h, s, s.RWMutex(f.Path).Writer())
	})
}

func TestYieldOnRevokeSendsALeaderToTheBack(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		e := s.Election(f.Path, tenure.WithID("b"))
		claim, h := f.win(f.ctx, f.election(tenure.WithID("a"), tenure.YieldOnRevoke()))
		f.yields(claim, h, s, e)
		f.expect(claim.Events(), tenure.Queued)
		f.lineIs(e, "b* a")
	})
}

func TestMultiLockYieldsIfAnyPartDoes(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		lock := tenure.MultiLock(s.Mutex(f.Path+"/a"), s.Mutex(f.Path+"/b", tenure.YieldOnRevoke()))
		for part := range 2 {
			h := f.acquire(f.ctx, lock)
			f.ok(s.Revoke(f.ctx, h.Parts()[part].Node()))
			f.ends(h, tenure.ErrRevoked)
			f.ok(h.Release())
		}
	})
}

func TestRunCarriesOnAfterItYields(t *testing.T) {
	onBoth(t, func(f *fixture) {
		operator := f.session()
		var terms []*tenure.Hold
		err := f.election(tenure.YieldOnRevoke()).Run(f.ctx, func(ctx context.Context) error {
			h := f.holdIn(ctx)
			terms = append(terms, h)
			if len(terms) == 3 {
				f.ok(h.Verify(ctx)) // the earlier revocations do not carry over
				return errWork
			}
			f.ok(operator.Revoke(f.ctx, h.Node()))
			f.ends(h, tenure.ErrRevoked)
			return context.Cause(ctx)
		})
		equal(f, "Run's error", err, errWork)
		f.rises(terms[0], terms[1])
		f.rises(terms[1], terms[2])
	})
}

func TestHoldThatIgnoresARevocationIsWarnedOfOnce(t *testing.T) {
	t.Parallel()
	for name, ignores := range map[string]bool{"ignored": true, "heeded": false} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				var book logBook
				e, want := f.election(), 0
				h := f.granted(f.stand(f.session(book.option()), "leader", 0))
				f.standAll("a")
				f.ok(e.Transfer(f.ctx, "a"))
				pass(bubbleTimeout - time.Second)
				equal(f, "the early warnings", book.count("YieldOnRevoke"), 0)
				if ignores {
					want = 1
					f.ok(e.Transfer(f.ctx, "a"))
				} else {
					f.ok(h.Release())
				}
				for _, wait := range []time.Duration{2 * time.Second, 5 * bubbleTimeout} {
					pass(wait)
					equal(f, "the warnings", book.count("YieldOnRevoke"), want)
				}
			})
		})
	}
}
