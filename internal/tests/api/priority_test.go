package api

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

// stand puts a candidate of s in line, and takes its Queued event.
func (f *fixture) stand(s *tenure.Session, id string, priority int, opts ...tenure.ClaimOption) *tenure.Claim {
	f.Helper()
	return f.queue(f.ctx, s.Election(f.Path, append(opts, tenure.WithID(id), tenure.WithPriority(priority))...))
}

// await is like granted, but skips the Queued events of a waiter that was passed.
func (f *fixture) await(c *tenure.Claim) *tenure.Hold {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.ctx, suite.Patience)
	defer cancel()
	h, err := c.Await(ctx)
	f.ok(err)
	return h
}

// fits reports whether a line's text is the wanted one, in which "a+b" stands for a and b in
// any order.
func fits(text, want string) bool {
	ids := strings.Fields(text)
	for group := range strings.FieldsSeq(want) {
		members := strings.Split(group, "+")
		if len(ids) < len(members) || !slices.Equal(slices.Sorted(slices.Values(ids[:len(members)])), slices.Sorted(slices.Values(members))) {
			return false
		}
		ids = ids[len(members):]
	}
	return len(ids) == 0
}

// lineBecomes waits until a line whose waiters are still moving fits want.
func (f *fixture) lineBecomes(c contest, want string) {
	f.Helper()
	for start := time.Now(); !fits(f.lineText(c), want); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > suite.Patience {
			f.Fatalf("the line stays %q, want %q", f.lineText(c), want)
		}
	}
}

func isRevoked(h *tenure.Hold) bool {
	select {
	case <-h.Revoked():
		return true
	default:
		return false
	}
}

// onlyBeats lets several timeouts go by in a bubble, and checks that the sessions
// send nothing but pings, beats and the polls of waiters that are not next.
func (f *fixture) onlyBeats(sessions ...*tenure.Session) {
	f.Helper()
	pass(bubbleTimeout)
	var recorders []*proxy.Recorder
	for _, s := range sessions {
		recorders = append(recorders, f.Proxy(s).Record())
	}
	pass(5 * bubbleTimeout)
	for _, sent := range recorders {
		for _, fr := range sent.Requests() {
			if fr.Op == wire.OpExists {
				continue
			}
			if fr.Op != wire.OpMulti || slices.ContainsFunc(fr.Steps, func(step wire.Request) bool { return step.Op != wire.OpCheck }) {
				f.Fatalf("a session at rest sent %+v", fr)
			}
		}
	}
}

func TestWaitersLeadInOrderOfPriority(t *testing.T) {
	t.Parallel()
	const arrivals, order = "abcdefghi", "h c+f a+b+e+i d g"
	priorities := map[string]int{"c": 5, "d": -1, "f": 5, "g": -1000, "h": 1000}
	for name, count := range map[string]int{"a session each": 1 + len(arrivals), "three sessions": 3, "the leader's session": 1} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(f *fixture) {
				var sessions []*tenure.Session
				for range count {
					sessions = append(sessions, f.session())
				}
				first := f.granted(f.stand(sessions[0], "leader", 0, tenure.SingleTerm()))
				claims := map[string]*tenure.Claim{}
				for i, id := range strings.Split(arrivals, "") {
					claims[id] = f.stand(sessions[(i+1)%count], id, priorities[id], tenure.SingleTerm())
				}
				f.lineBecomes(f.election(), "leader* "+order)
				f.ok(first.Verify(f.ctx))

				h := first
				for _, id := range strings.Fields(f.lineText(f.election()))[1:] {
					f.ok(h.Release())
					next := f.await(claims[id])
					f.rises(h, next)
					h = next
				}
			})
		})
	}
}

func TestWaitersThatArePassedAgainAndAgainComeToRest(t *testing.T) {
	inBubble(t, func(f *fixture) {
		e, waiters := f.election(), "a+b+c+d+e+f+g+h"
		f.stand(f.session(), "leader", 0)
		var sessions []*tenure.Session
		for id := range strings.SplitSeq(waiters, "+") {
			s := f.session()
			f.stand(s, id, 0)
			sessions = append(sessions, s)
		}
		for i, s := range sessions {
			f.Proxy(s).SetDelay(time.Duration(len(sessions)-i) * 10 * time.Millisecond)
		}
		for i, id := range []string{"x", "y", "z"} {
			s := f.session()
			f.stand(s, id, 1+i)
			sessions, waiters = append(sessions, s), id+" "+waiters
			f.lineBecomes(e, "leader* "+waiters)
		}
		settled := f.lineText(e)
		f.onlyBeats(sessions...)
		f.lineIs(e, settled)
	})
}

func TestNegativePriorityMakesWayForAnotherClient(t *testing.T) {
	onBoth(t, func(f *fixture) {
		h := f.granted(f.stand(f.session(), "leader", 0, tenure.SingleTerm()))
		reluctant := f.stand(f.session(), "reluctant", -1)
		other := f.contender(f.Path, "-lock-") // it passes nobody by itself
		e := f.election()
		f.lineBecomes(e, "leader* other reluctant")
		f.ok(h.Release())
		f.lineIs(e, "other* reluctant")
		f.Admin.Delete(other)
		f.await(reluctant)
	})
}

func TestPriorityAloneNeverUnseatsALeader(t *testing.T) {
	inBubble(t, func(f *fixture) {
		a, b := f.session(), f.session()
		h := f.granted(f.stand(a, "worst", -1000, tenure.YieldOnRevoke()))
		f.stand(b, "best", 1000)
		f.onlyBeats(a, b)
		f.ok(h.Verify(f.ctx))
		f.lineIs(f.election(), "worst* best")
	})
}

func TestBestWaiterLeadsNextAndNobodyElseIsAnnounced(t *testing.T) {
	t.Parallel()
	for name, endTerm := range map[string]func(*fixture, *tenure.Session, *tenure.Hold){
		"resigned": func(f *fixture, _ *tenure.Session, h *tenure.Hold) { f.ok(h.Release()) },
		"expired":  func(f *fixture, s *tenure.Session, _ *tenure.Hold) { f.Expire(s) },
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(f *fixture) {
				s, others, e := f.session(), f.session(), f.election()
				h := f.granted(f.stand(s, "leader", 0, tenure.SingleTerm()))
				leaders, err := e.Observe(f.ctx)
				f.ok(err)
				f.stand(others, "a", 0)
				f.stand(others, "b", 1)
				best := f.stand(f.session(), "best", 2)
				f.lineBecomes(e, "leader* best b a")

				endTerm(f, s, h)
				f.await(best)
				for _, id := range []string{"leader", "best"} {
					equal(f, "the leader announced", f.expect(leaders, tenure.LeaderChanged).Leader.ID, id)
				}
				equal(f, "grants to the others", others.Stats().Grants, 0)
			})
		})
	}
}

func TestParticipantShowsItsPriority(t *testing.T) {
	onBoth(t, func(f *fixture) {
		e := f.election()
		f.stand(f.session(), "a", 7)
		f.stand(f.session(), "b", 1000)
		f.contender(f.Path, "-lock-")
		f.stand(f.session(), "c", -1000)
		line := f.line(e)
		var priorities []int
		for _, p := range line {
			priorities = append(priorities, p.Priority)
		}
		equal(f, "the priorities", priorities, []int{7, 1000, 0, -1000})

		leader, err := e.Leader(f.ctx)
		f.ok(err)
		equal(f, "the leader", leader, line[0])
		leaders, err := e.Observe(f.ctx)
		f.ok(err)
		equal(f, "the leader announced", f.expect(leaders, tenure.LeaderChanged).Leader, line[0])
	})
}

func TestLoneEvictedWaiterGoesToTheBack(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, claims := f.session(), map[string]*tenure.Claim{}
		e := s.Election(f.Path)
		for _, id := range []string{"leader", "a", "b", "c"} {
			claims[id] = f.stand(f.session(), id, 0, tenure.SingleTerm())
		}
		f.ok(s.Evict(f.ctx, f.line(e)[1].Node))
		f.lineBecomes(e, "leader* b c a")
		for _, id := range []string{"leader", "b", "c", "a"} {
			f.ok(f.await(claims[id]).Release())
		}
	})
}

func TestPriorityWorksInLatchLayout(t *testing.T) {
	onBoth(t, func(f *fixture) {
		e := f.election(tenure.LatchLayout())
		h := f.granted(f.stand(f.session(), "leader", 0, tenure.LatchLayout()))
		f.stand(f.session(), "a", 0, tenure.LatchLayout())
		best := f.stand(f.session(), "best", 1, tenure.LatchLayout())
		f.lineBecomes(e, "leader* best a")
		for _, p := range f.line(e) {
			_, stat := f.Admin.Get(p.Node)
			equal(f, "whether it is a latch's node", strings.Contains(p.Node, "-latch-"), true)
			equal(f, "writes to the node, which would stall Curator", stat.Version, 0)
		}
		f.ok(h.Release())
		f.await(best)
	})
}

func TestPreemptRevokesALeaderOfLowerPriority(t *testing.T) {
	onBoth(t, func(f *fixture) {
		h := f.granted(f.stand(f.session(), "leader", 0, tenure.YieldOnRevoke()))
		f.stand(f.session(), "a", 0)
		best := f.stand(f.session(), "best", 1, tenure.Preempt(0))
		f.ends(h, tenure.ErrRevoked)
		f.ok(h.Release())
		f.await(best)
		f.awaitLine(f.election(), 3)
	})
}

func TestPreemptWaitsItsDelayOnAnUnbrokenConnection(t *testing.T) {
	t.Parallel()
	const delay = time.Minute
	for name, breaks := range map[string]bool{"steady": false, "broken halfway": true} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				s := f.session()
				h := f.granted(f.stand(f.session(), "leader", 0))
				f.stand(s, "best", 1, tenure.Preempt(delay))
				if breaks {
					pass(delay / 2)
					f.cut(s)
					f.heal(s)
				}
				pass(delay - time.Second)
				equal(f, "whether the leader is revoked early", isRevoked(h), false)
				pass(2 * time.Second)
				equal(f, "whether the leader is revoked in time", isRevoked(h), true)

				// This leader does not yield, and is not asked again.
				f.onlyBeats(s)
				f.ok(h.Verify(f.ctx))
			})
		})
	}
}

func TestPreemptNeedsAHigherPriorityAndTheNextPlace(t *testing.T) {
	inBubble(t, func(f *fixture) {
		h := f.granted(f.stand(f.session(), "leader", 5))
		spared := func() {
			f.Helper()
			pass(5 * bubbleTimeout)
			equal(f, "whether the leader is revoked", isRevoked(h), false)
		}
		f.stand(f.session(), "lower", 4, tenure.Preempt(0))
		spared()
		f.stand(f.session(), "equal", 5, tenure.Preempt(0))
		spared()
		patient := f.stand(f.session(), "patient", 7)
		f.stand(f.session(), "higher", 6, tenure.Preempt(0))
		spared()
		f.ok(patient.Close())
		suite.Receive(f, "the revocation", h.Revoked())
	})
}

// poll keeps some goroutines of s trying for the election's path, until the test ends.
func (f *fixture) poll(s *tenure.Session) {
	ctx, stop := context.WithCancel(f.ctx)
	var pollers sync.WaitGroup
	f.Cleanup(func() {
		stop()
		pollers.Wait()
	})
	for range 32 {
		pollers.Go(func() {
			for ctx.Err() == nil {
				time.Sleep(rand.N(10 * time.Millisecond)) // so that some delete is always on its way
				h, err := s.Mutex(f.Path).TryAcquire(ctx)
				if err == nil {
					_ = h.Release() // only the traffic matters
				}
			}
		})
	}
	sent := f.Proxy(s).Record()
	defer sent.Stop()
	suite.Eventually(f, "the pollers to be under way", func() bool { return len(sent.Requests()) > 200 })
}

func TestCandidatePassesAndLeadsWhileItsSessionPollsThePath(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		h := f.granted(f.stand(f.session(), "leader", 0, tenure.SingleTerm()))
		passed := f.stand(f.session(), "a", 0)
		f.Proxy(s).SetDelay(20 * time.Millisecond)
		f.poll(s)
		best := f.stand(s, "best", 1)
		f.expect(passed.Events(), tenure.Queued)
		f.ok(h.Release())
		f.await(best)
	})
}

// crashLoop starts a preemptor again and again, in a new session each time, and ends each of
// its terms after the given time. It returns how long each one waited for its term.
func (f *fixture) crashLoop(starts int, term time.Duration) (waits []time.Duration) {
	f.Helper()
	healthy := len(f.Admin.Children(f.Path))
	for range starts {
		s, start := f.session(), time.Now()
		h, err := f.stand(s, "preemptor", 10, tenure.Preempt(f.timeout/20), tenure.SingleTerm()).Await(f.ctx)
		f.ok(err)
		waits = append(waits, time.Since(start))
		time.Sleep(term)
		f.ok(h.Release())
		f.ok(s.Close())
		suite.Eventually(f, "the others to be back in line", func() bool { return len(f.Admin.Children(f.Path)) == healthy })
	}
	return waits
}

// standHealthy adds candidates that lead until they are revoked. Like the command, they make
// a new claim for each term.
func (f *fixture) standHealthy(count int) {
	ctx, stop := context.WithCancel(f.ctx)
	var running sync.WaitGroup
	for range count {
		e := f.election(tenure.YieldOnRevoke(), tenure.SingleTerm())
		running.Go(func() {
			for ctx.Err() == nil {
				_ = e.Run(ctx, func(term context.Context) error { // it stands again whatever ended the term
					<-term.Done()
					return nil
				})
			}
		})
	}
	f.Cleanup(func() {
		stop()
		running.Wait()
	})
	f.awaitLine(f.election(), count)
}

// waitsAre compares waits with multiples of the timeout, to which the delay of Preempt is added.
func (f *fixture) waitsAre(waits []time.Duration, want ...int) {
	f.Helper()
	var got []int
	for _, wait := range waits {
		got = append(got, int(wait.Round(f.timeout)/f.timeout))
	}
	equal(f, "the waits, in session timeouts", got, want)
}

func TestPreemptorThatKeepsFailingWaitsLongerAfterEachRestart(t *testing.T) {
	t.Parallel()
	for _, healthy := range []int{1, 2, 12} {
		t.Run(fmt.Sprint(healthy, " healthy"), func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.ctx, f.timeout = f.Context(), 4*time.Second
				f.standHealthy(healthy)
				f.waitsAre(f.crashLoop(9, 0), 0, 1, 2, 4, 8, 16, 32, 64, 64)
				pass(130 * f.timeout) // a long peace wipes the slate
				f.waitsAre(f.crashLoop(3, 0), 0, 1, 2)
			})
		})
	}
	t.Run("real", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t, suite.Shared(t))
		f.standHealthy(2)
		f.timeout = 2 * time.Second // only the preemptor's counts
		start := time.Now()
		f.crashLoop(3, 0)
		took, least := time.Since(start), (1+2)*f.timeout
		if took < least {
			f.Fatalf("the preemptor led three times in %v, want it to wait at least %v", took, least)
		}
	})
}

func TestPreemptorWhoseTermsLastNeverWaitsLonger(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.standHealthy(2)
		f.waitsAre(f.crashLoop(6, 7*f.timeout), 0, 0, 0, 0, 0, 0)
	})
}

func TestNeitherARevocationNorASoundPreemptorDelaysAPreemption(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		f.standHealthy(2)
		for range 4 {
			f.ok(s.Revoke(f.ctx, f.line(s.Election(f.Path))[0].Node))
			pass(time.Second)
		}
		start := time.Now()
		h := f.await(f.stand(f.session(), "better", 1, tenure.Preempt(0)))
		pass(0)
		f.stand(f.session(), "best", 2, tenure.Preempt(0))
		suite.Receive(f, "the revocation", h.Revoked())
		equal(f, "the wait", time.Since(start), 0)
	})
}
