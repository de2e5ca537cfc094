package interop

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

var (
	preferred = ourElection("Preferred", tenure.WithPriority(1))
	reluctant = ourElection("Reluctant", tenure.WithPriority(-1))
)

func (sc *scene) line() []tenure.Participant {
	sc.t.Helper()
	line, err := sc.sessions[0].Election(sc.Path).Participants(sc.ctx)
	suite.Must(sc.t, err)
	return line
}

func (sc *scene) awaitPlace(c *contender, place int) {
	sc.t.Helper()
	suite.Eventually(sc.t, c.id+" to reach its place in line", func() bool {
		return slices.IndexFunc(sc.line(), func(p tenure.Participant) bool { return p.ID == c.id }) == place
	})
}

// awaitWatch waits until the session of the waiter that is next watches the leader's node.
// A Curator waiter that is passed before that behaves differently from one passed after.
func (sc *scene) awaitWatch() {
	sc.t.Helper()
	line := sc.line()
	_, waiter := sc.Admin.Get(line[1].Node)
	watched := regexp.MustCompile(fmt.Sprintf(`(?m)^%s\n(\t.*\n)*\t0x%x$`, regexp.QuoteMeta(line[0].Node), waiter.EphemeralOwner))
	suite.Eventually(sc.t, "a watch on the leader's node", func() bool {
		watches, err := zkreal.Command(sc.Addr(), "wchp")
		return err == nil && watched.MatchString(watches)
	})
}

func (sc *scene) transfer(id string) error {
	return sc.sessions[0].Election(sc.Path).Transfer(sc.ctx, id)
}

// inOrder checks that the contenders hold one after another, and leave nothing.
func (sc *scene) inOrder(contenders ...*contender) {
	sc.t.Helper()
	for _, c := range contenders {
		c.holds().release()
	}
	sc.awaitEmpty()
}

// reorders tests priorities and transfers beside a client whose waiters can be passed.
func reorders(t *testing.T, theirs party) {
	makesWayFor(t, theirs)
	stage(t, "a priority passes the waiter but not the leader of "+theirs.name, func(_ *testing.T, sc *scene) {
		leader, passed, best := sc.hold(theirs), sc.queue(theirs), sc.queue(preferred)
		sc.awaitPlace(best, 1)
		sc.inOrder(leader, best, passed)
	})
	stage(t, "a transfer to "+theirs.name+" beats a priority", func(t *testing.T, sc *scene) {
		leader, best, target := sc.hold(election), sc.queue(preferred), sc.queue(theirs)
		suite.Must(t, sc.transfer(target.id))
		sc.awaitPlace(best, 2)
		target.waits()
		sc.inOrder(leader, target, best)
	})
	stage(t, "a transfer from "+theirs.name+" passes its waiter", func(t *testing.T, sc *scene) {
		leader, passed, target := sc.hold(theirs), sc.queue(theirs), sc.queue(election)
		sc.awaitWatch()
		suite.Must(t, sc.transfer(target.id))
		sc.awaitPlace(passed, 2)
		target.waits()
		// A revoked command stands again, and exits only after another turn.
		left := make(chan error, 1)
		sc.running.Go(func() { left <- leader.leave() })
		sc.inOrder(target, passed)
		suite.Must(t, suite.Receive(t, "the old leader's end", left))
	})
}

func makesWayFor(t *testing.T, theirs party) {
	stage(t, "a negative priority makes way for "+theirs.name, func(_ *testing.T, sc *scene) {
		leader, last, newcomer := sc.hold(theirs), sc.queue(reluctant), sc.queue(theirs)
		sc.awaitPlace(last, 2)
		sc.inOrder(leader, newcomer, last)
	})
}

// passedSelector pins what a pass costs Curator. Its waiter finds out only when the node
// that it was watching changes. It then joins again, which uses up one of its client's
// retries. When none is left, a LeaderSelector without autoRequeue leaves the election.
func passedSelector(t *testing.T, curator *peer, selector party) {
	const retries = 3 // as in Peer.java
	stage(t, "a passed LeaderSelector comes back for as long as it has retries", func(t *testing.T, sc *scene) {
		leader, passed := sc.hold(election), sc.queue(selector)
		for range retries + 1 {
			sc.awaitPlace(passed, 1)
			sc.awaitWatch()
			best := sc.queue(preferred)
			sc.awaitPlace(best, 1)
			if line := sc.line(); len(line) != 2 {
				t.Fatalf("the line is %+v; the passed waiter came back before the leader went", line)
			}
			leader.release()
			leader = best.holds()
		}
		suite.Eventually(t, "the selector to give up", func() bool {
			hadLeft, err := curator.call(sc.ctx, "requeue", passed.id)
			suite.Must(t, err)
			return hadLeft == "true"
		})
		sc.inOrder(leader, passed)
	})
}

// outlastsPasses tests a Curator waiter that stays in the election when its retries run out.
func outlastsPasses(t *testing.T, theirs party, opts ...tenure.ClaimOption) {
	const retries = 3 // as in Peer.java
	ours := ourElection("Preferred", append(opts, tenure.WithPriority(1))...)
	stage(t, "a passed "+theirs.name+" always comes back", func(_ *testing.T, sc *scene) {
		leader, passed := sc.hold(ours), sc.start(theirs)
		for range retries + 1 {
			sc.awaitPlace(passed, 1)
			best := sc.start(ours)
			sc.awaitPlace(best, 1)
			leader.release()
			leader = best.holds()
		}
		sc.inOrder(leader, passed)
	})
}

// selectorIgnoresPreempt pins that a revoked LeaderSelector leads on, and does not write
// its ID back.
func selectorIgnoresPreempt(t *testing.T, selector party) {
	stage(t, "a LeaderSelector leads on after Preempt", func(t *testing.T, sc *scene) {
		leader, next := sc.hold(selector), sc.start(ourElection("Preemptor", tenure.WithPriority(1), tenure.Preempt(0)))
		revoked := func() bool { return sc.line()[0].ID == "" }
		suite.Eventually(t, "the revocation", revoked)
		next.waits()
		if !revoked() {
			t.Error("the selector wrote its ID back")
		}
		sc.inOrder(leader, next)
	})
}

// neverPassesZKLock covers a waiter that would not notice the loss of its node.
func neverPassesZKLock(t *testing.T) {
	stage(t, "neither a priority nor a transfer passes zk.Lock", func(t *testing.T, sc *scene) {
		versions := func() map[string]int32 {
			found := map[string]int32{}
			for _, node := range sc.nodes(sc.Path) {
				_, stat := sc.Admin.Get(node)
				found[node] = stat.Version
			}
			return found
		}
		leader, theirs, plain, best := sc.hold(election), sc.queue(zkLock), sc.queue(election), sc.queue(preferred)
		sc.awaitPlace(best, 2)
		sc.awaitPlace(plain, 3)
		before := versions()
		if err := sc.transfer(plain.id); !isBlockedTransfer(err) {
			t.Errorf("Transfer gave %v, want it to name the waiter in the way", err)
		}
		if after := versions(); !maps.Equal(after, before) {
			t.Errorf("the nodes and their versions went from %v to %v", before, after)
		}
		sc.inOrder(leader, theirs, best, plain)
	})
	stage(t, "a transfer from zk.Lock keeps its waiter behind the target", func(t *testing.T, sc *scene) {
		leader, passed, target, theirs := sc.hold(zkLock), sc.queue(election), sc.queue(election), sc.queue(zkLock)
		suite.Must(t, sc.transfer(target.id))
		sc.awaitPlace(passed, 3)
		sc.inOrder(leader, target, theirs, passed)
	})
}

func isBlockedTransfer(err error) bool {
	return err != nil && strings.Contains(err.Error(), "cannot safely be moved back")
}

// fickle draws a new priority whenever it has waited for a while, so that it cannot starve.
// It waits longer each time, because a turn comes slowly on a busy machine.
var fickle = party{"Fickle", alone, func(ctx context.Context, sc *scene, id string) (func() error, error) {
	for patience := 200 * time.Millisecond; ; patience += 100 * time.Millisecond {
		e := sc.session().Election(sc.Path, tenure.WithID(id), tenure.SingleTerm(), tenure.WithPriority(rand.IntN(3)-1), tenure.Preempt(0))
		claim, err := e.Join(ctx)
		if err != nil {
			return nil, err
		}
		wait, cancel := context.WithTimeout(ctx, patience)
		h, err := claim.Await(wait)
		cancel()
		if err == nil {
			return func() error { return errors.Join(h.Release(), claim.Close()) }, nil
		}
		_ = claim.Close()
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil {
			return nil, err
		}
	}
}}

func reorderedCrowd(t *testing.T, theirs party) {
	stage(t, "priorities and transfers in a crowd with "+theirs.name, func(t *testing.T, sc *scene) {
		sc.Admin.Create(sc.Path, "")
		var transfers atomic.Int64
		var operator sync.WaitGroup
		ctx, stop := context.WithCancel(sc.ctx)
		operator.Go(func() {
			for e := sc.sessions[0].Election(sc.Path); ctx.Err() == nil; time.Sleep(50 * time.Millisecond) {
				line, err := e.Participants(ctx)
				line = slices.DeleteFunc(line, func(p tenure.Participant) bool { return p.Holding || p.ID == "" }) // zk.Lock has no ID
				if len(line) > 0 {
					err = e.Transfer(ctx, line[rand.IntN(len(line))].ID)
					if err == nil {
						transfers.Add(1)
					}
				}
				blocked := theirs.name == zkLock.name && isBlockedTransfer(err)
				if err != nil && ctx.Err() == nil && !errors.Is(err, tenure.ErrNoCandidate) && !blocked {
					t.Errorf("the operator: %v", err)
				}
			}
		})
		sc.crowd(func(fewest int) bool { return fewest >= 8 && transfers.Load() >= 5 }, fickle, theirs)
		stop()
		operator.Wait()
		sc.awaitEmpty()
	})
}

// restsBeside shares a line with a release whose candidates also pass their equals, to get
// back the places that they had. Ours do not, so the two must not chase each other.
func restsBeside(t *testing.T, name string, theirs func(priority int) party) {
	stage(t, "a line shared with "+name+" comes to rest in order", func(t *testing.T, sc *scene) {
		leader, waiters := sc.hold(election), map[string]*contender{}
		for i := range 12 {
			p := ourElection("Ours", tenure.WithPriority(i%3-1))
			if i%2 == 0 {
				p = theirs(i%3 - 1)
			}
			c := sc.start(p)
			waiters[c.id] = c
		}
		rest := func(sortedFrom int) (line []tenure.Participant) {
			var since time.Time
			suite.Eventually(t, "the line to stay in order for a second", func() bool {
				last := line
				line = sc.line()
				if !slices.Equal(line, last) {
					since = time.Now()
				}
				return len(line) == 1+len(waiters) && time.Since(since) > time.Second &&
					slices.IsSortedFunc(line[sortedFrom:], func(a, b tenure.Participant) int { return b.Priority - a.Priority })
			})
			return line
		}
		target := rest(1)[len(waiters)].ID
		suite.Must(t, sc.transfer(target))
		line := rest(2)
		if line[1].ID != target {
			t.Errorf("%s is next, want %s", line[1].ID, target)
		}
		order := []*contender{leader}
		for _, p := range line[1:] {
			order = append(order, waiters[p.ID])
		}
		sc.inOrder(order...)
	})
}
