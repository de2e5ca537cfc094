package api

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// standAll puts candidates in line, each with a session of its own.
func (f *fixture) standAll(ids string, opts ...tenure.ClaimOption) map[string]*tenure.Claim {
	f.Helper()
	claims := map[string]*tenure.Claim{}
	for id := range strings.FieldsSeq(ids) {
		claims[id] = f.stand(f.session(), id, 0, opts...)
	}
	return claims
}

// changesNothing checks that call neither writes to nor replaces any node in line.
func (f *fixture) changesNothing(call func()) {
	f.Helper()
	writes := func() map[string]int64 {
		zxids := map[string]int64{}
		for _, name := range f.Admin.Children(f.Path) {
			_, stat := f.Admin.Get(f.Path + "/" + name)
			zxids[name] = stat.Mzxid
		}
		return zxids
	}
	before := writes()
	call()
	equal(f, "the last write to each node", writes(), before)
}

func TestTransferMovesOnlyTheWaitersAheadOfItsTarget(t *testing.T) {
	t.Parallel()
	for target, rest := range map[string]string{"a": "b c d e", "c": "d e a+b", "e": "a+b+c+d"} {
		t.Run("to "+target, func(t *testing.T) {
			onBoth(t, func(f *fixture) {
				e, claims := f.election(), f.standAll("leader a b c d e", tenure.YieldOnRevoke())
				h := f.granted(claims["leader"])
				leaders, err := e.Observe(f.ctx)
				f.ok(err)

				f.ok(e.Transfer(f.ctx, target))
				f.ends(h, tenure.ErrRevoked)
				f.lineBecomes(e, "leader* "+target+" "+rest)
				f.ok(h.Release())
				f.rises(h, f.await(claims[target]))
				f.lineBecomes(e, target+"* "+rest+" leader")
				for _, id := range []string{"leader", target} {
					equal(f, "the leader announced", f.expect(leaders, tenure.LeaderChanged).Leader.ID, id)
				}
			})
		})
	}
}

func TestTransferFindsACandidateThatWasJustPassed(t *testing.T) {
	inBubbleAndOnReal(t, func(f *fixture) {
		f.timeout = max(f.timeout, bubbleTimeout)
		e, slow := f.election(), f.session()
		f.standAll("leader a")
		f.stand(slow, "b", 0)
		f.standAll("c")
		f.Proxy(slow).SetDelay(150 * time.Millisecond)
		f.ok(e.Transfer(f.ctx, "c"))
		f.ok(e.Transfer(f.ctx, "b"))
		equal(f, "the next in line", f.line(e)[1].ID, "b")
	})
}

func TestTransferFindsEveryCandidateOfALineThatNeverRests(t *testing.T) {
	inBubbleAndOnReal(t, func(f *fixture) {
		const waiters = 20
		f.timeout = bubbleTimeout
		c, e := f.crowd(waiters), f.election()
		c.join(descending(waiters, 4)...)
		for i := range 3 * waiters {
			f.ok(e.Transfer(f.ctx, fmt.Sprint(i*7%waiters)))
		}
	})
}

func TestTransferGivesUpOnAnUnknownIDSoonAndReadsEachWaiterOnce(t *testing.T) {
	t.Parallel()
	for timeout, want := range map[time.Duration]time.Duration{7 * time.Second: time.Second, 35 * time.Second: 2 * time.Second} {
		t.Run(timeout.String(), func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.standAll("leader a b c")
				s, last := f.session(tenure.WithSessionTimeout(timeout)), f.line(f.election())[3].Node
				sent, start := f.Proxy(s).Record(), time.Now()
				f.is(s.Election(f.Path).Transfer(f.ctx, "d"), tenure.ErrNoCandidate)
				equal(f, "the wait", time.Since(start), want)
				reads := sent.Frames(func(fr proxy.Frame) bool { return fr.IsRequest() && fr.Path == last })
				equal(f, "the reads of a waiter's node", len(reads), 1)
			})
		})
	}
}

func TestTransferBeatsPriorityForOneHandover(t *testing.T) {
	onBoth(t, func(f *fixture) {
		e := f.election()
		h := f.granted(f.stand(f.session(), "leader", 0))
		best := f.stand(f.session(), "best", 9)
		worst := f.stand(f.session(), "worst", -9)
		f.ok(e.Transfer(f.ctx, "worst"))
		f.stand(f.session(), "late", 5)
		f.lineBecomes(e, "leader* worst best late")

		f.ok(h.Release())
		h = f.await(worst)
		f.lineBecomes(e, "worst* best late leader")
		f.ok(h.Release())
		f.await(best)
		f.lineBecomes(e, "best* late leader worst")
	})
}

func TestLineComesToRestWhileATransferWaitsForTheLeader(t *testing.T) {
	inBubble(t, func(f *fixture) {
		a, b, c, e := f.session(), f.session(), f.session(), f.election()
		h := f.granted(f.stand(a, "leader", 0))
		f.stand(b, "best", 9)
		f.stand(c, "worst", -9)
		f.ok(e.Transfer(f.ctx, "worst"))
		f.onlyBeats(a, b, c)
		f.lineIs(e, "leader* worst best")
		equal(f, "whether the leader is revoked", isRevoked(h), true)
		f.ok(h.Verify(f.ctx))
	})
}

func TestLeaderTransfersFromInsideRunPastItsOwnSessionsCandidates(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		e := s.Election(f.Path, tenure.WithID("leader"), tenure.YieldOnRevoke(), tenure.SingleTerm())
		var target *tenure.Claim
		f.ok(e.Run(f.ctx, func(ctx context.Context) error {
			f.stand(s, "a", 0)
			f.stand(s, "b", 0)
			target = f.stand(f.session(), "target", 0)
			f.ok(e.Transfer(ctx, "target"))
			f.ends(f.holdIn(ctx), tenure.ErrRevoked)
			return nil
		}))
		f.await(target)
		f.lineBecomes(e, "target* a+b")
		equal(f, "grants in the old leader's session", s.Stats().Grants, 1)
	})
}

func TestTransferSucceedsThoughItsRevocationEndsItsOwnContext(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s, claims := f.session(), f.standAll("leader a", tenure.YieldOnRevoke())
		e, h := s.Election(f.Path), f.granted(claims["leader"])
		_, release := f.Proxy(s).HoldUp(txnReply)
		transfer := f.start(func() error { return e.Transfer(h.Context(), "a") })
		f.ends(h, tenure.ErrRevoked)
		pass(0)
		release()
		f.ok(transfer())
		f.changesNothing(func() { f.is(e.Transfer(h.Context(), "a"), tenure.ErrRevoked) })

		// Any other end of the context stops the wait at once.
		ctx, end := f.scope()
		held, _ := f.Proxy(s).HoldUp(txnReply)
		transfer = f.start(func() error { return e.Transfer(ctx, "a") })
		suite.Receive(f, "the reply", held)
		start := time.Now()
		end()
		f.is(transfer(), context.Canceled, errScope)
		equal(f, "the wait", time.Since(start), 0)
	})
}

func TestSecondTransferReplacesTheFirst(t *testing.T) {
	onBoth(t, func(f *fixture) {
		e, claims := f.election(), f.standAll("leader a b c")
		f.ok(e.Transfer(f.ctx, "c"))
		f.lineBecomes(e, "leader* c a+b")
		f.ok(e.Transfer(f.ctx, "b"))
		f.lineBecomes(e, "leader* b a+c")
		f.ok(f.granted(claims["leader"]).Release())
		f.await(claims["b"])
	})
}

func TestTransferToTheLeaderChangesNothing(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.standAll("leader a")
		f.changesNothing(func() { f.ok(f.election().Transfer(f.ctx, "leader")) })
	})
}

func TestTransferToAMissingOrDoubledIDChangesNothing(t *testing.T) {
	inBubbleAndOnReal(t, func(f *fixture) {
		e := f.election()
		f.is(e.Transfer(f.ctx, "a"), tenure.ErrNoCandidate)
		equal(f, "whether the path was made", f.Admin.Exists(f.Path), false)

		f.standAll("leader a twin twin leader")
		f.changesNothing(func() {
			for id, text := range map[string]string{"b": "nobody", "": "nobody", "twin": "2 candidates", "leader": "2 candidates"} {
				f.allSay([]error{e.Transfer(f.ctx, id)}, tenure.ErrNoCandidate, text)
			}
		})
	})
}

func TestTransferIsRefusedInLatchLayout(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.standAll("leader a b", tenure.LatchLayout())
		f.changesNothing(func() {
			f.is(f.election(tenure.LatchLayout()).Transfer(f.ctx, "b"), tenure.ErrInvalidOption)
			f.says(f.election().Transfer(f.ctx, "b"), "LatchLayout") // the nodes' names give it away
		})
	})
}

func TestTransferNeverMovesAWaiterThatWouldNotNotice(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.standAll("leader a")
		f.sequential(f.Path, "_c_"+strings.Repeat("0", 32)+"-lock-", zk.FlagEphemeral) // as zk.Lock names it
		f.standAll("b")
		f.changesNothing(func() { f.says(f.election().Transfer(f.ctx, "b"), "cannot safely be moved") })
	})
}

func TestTransferIsRepeatedIfItsRequestOrReplyIsLost(t *testing.T) {
	t.Parallel()
	for name, lost := range map[string]proxy.Match{
		"request": func(fr proxy.Frame) bool { return fr.IsRequest() && isTxn(fr) },
		"reply":   txnReply,
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(f *fixture) {
				s, claims := f.session(), f.standAll("leader a b c")
				e, h := s.Election(f.Path), f.granted(claims["leader"])
				cut := f.Proxy(s).CutAt(lost)
				transfer := f.start(func() error { return e.Transfer(f.ctx, "c") })
				suite.Receive(f, "the cut", cut)
				f.Heal(s)
				f.ok(transfer())
				suite.Receive(f, "the revocation", h.Revoked())
				f.lineBecomes(e, "leader* c a+b")
			})
		})
	}
}

func TestTransferWhoseReplyIsLostDoesNotRevokeItsTarget(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, claims := f.session(), f.standAll("leader a b")
		cut := f.Proxy(s).CutAt(txnReply)
		transfer := f.start(func() error { return s.Election(f.Path).Transfer(f.ctx, "b") })
		suite.Receive(f, "the cut", cut)
		f.ok(f.granted(claims["leader"]).Release())
		f.await(claims["b"])
		f.awaitLine(f.election(), 3)
		f.changesNothing(func() {
			f.Heal(s)
			f.ok(transfer())
		})
	})
}

func TestTransferSparesAWaiterThatHasJustBegunToLead(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, claims := f.session(), f.standAll("leader a b c", tenure.SingleTerm())
		e := s.Election(f.Path)
		held, release := f.Proxy(s).HoldUp(func(fr proxy.Frame) bool { return fr.IsRequest() && isTxn(fr) })
		transfer := f.start(func() error { return e.Transfer(f.ctx, "c") })
		suite.Receive(f, "the request", held)
		f.ok(f.granted(claims["leader"]).Release())
		h := f.granted(claims["a"])
		release()

		f.ok(transfer())
		suite.Receive(f, "the revocation", h.Revoked())
		f.ok(h.Verify(f.ctx))
		f.lineBecomes(e, "a* c b")
	})
}
