package scenario

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

var (
	preferred = tenure.WithPriority(1)
	yielding  = tenure.YieldOnRevoke()
)

// awaitLine waits until the server shows exactly these candidates, in this order.
func (w *witness) awaitLine(line ...*contender) {
	w.t.Helper()
	var want []string
	for _, c := range line {
		want = append(want, c.id)
	}
	await(w.t, suite.Patience, func() error {
		nodes := w.nodes()
		slices.SortFunc(nodes, func(a, b node) int { return cmp.Compare(a.sequence(), b.sequence()) })
		var got []string
		for _, n := range nodes {
			got = append(got, n.id)
		}
		if !slices.Equal(got, want) {
			return fmt.Errorf("the line is %v, want %v", got, want)
		}
		return nil
	})
}

func (n node) sequence() int32 {
	name, _ := seqnode.Parse(path.Base(n.path))
	return name.Seq
}

// wantLeader waits until leader holds, and checks that none of the others has ever held.
func (w *witness) wantLeader(leader *contender, others ...*contender) {
	w.t.Helper()
	suite.Eventually(w.t, leader.id+" to lead", func() bool { return leader.holding() != nil })
	w.rest()
	for _, c := range others {
		if g := c.latest.Load(); g != nil {
			w.t.Errorf("%s was granted %v before %s", c.id, g, leader.id)
		}
	}
}

// cutEachPart runs script with the victim in each of the parts that it casts, in order.
func cutEachPart(t *testing.T, parts []string, script func(w *witness, cast []*tenure.Session, arm func())) {
	together(t, parts, func(part string) string { return part }, func(t *testing.T, part string) {
		atEveryCut(t, func(w *witness, victim *tenure.Session, spared []*tenure.Session, arm func()) {
			script(w, slices.Insert(slices.Clone(spared), slices.Index(parts, part), victim), arm)
		})
	})
}

func TestCutAtAnyRequestOfAPassLeavesTheLineInOrder(t *testing.T) {
	parallel(t)
	cutEachPart(t, []string{"passer", "passed"}, func(w *witness, cast []*tenure.Session, arm func()) {
		leader, term := w.hold(cast[3], election)
		first, second := w.join(cast[1], election), w.join(cast[2], election, tenure.WithPriority(-1))
		flush(w.t, cast...)
		arm()
		best := w.join(cast[0], election, preferred)
		w.awaitLine(leader, best, first, second)
		suite.Must(w.t, term.Err())
		leader.leave()
		w.wantLeader(best, first, second)
	})
}

func TestCutAtAnyRequestOfAPreemptionStillChangesTheLeader(t *testing.T) {
	parallel(t)
	cutEachPart(t, []string{"challenger", "leader"}, func(w *witness, cast []*tenure.Session, arm func()) {
		leader, _ := w.hold(cast[1], election, yielding)
		flush(w.t, cast[1])
		arm()
		best := w.join(cast[0], election, preferred, tenure.Preempt(0))
		w.awaitLine(best, leader)
		w.wantLeader(best)
	})
}

func TestCutAtAnyRequestOfATransferAnnouncesOnlyTheTarget(t *testing.T) {
	parallel(t)
	cutEachPart(t, []string{"operator", "leader", "passed"}, func(w *witness, cast []*tenure.Session, arm func()) {
		w.hold(cast[1], election, yielding)
		best, target := w.join(cast[2], election, preferred), w.join(cast[3], election, yielding)
		flush(w.t, cast...)
		arm()
		suite.Must(w.t, cast[0].Election(w.path).Transfer(patient(w.t), target.id))
		term := target.granted()
		w.wantLeader(target, best)
		suite.Must(w.t, term.Err()) // a repeated attempt must not revoke the target
	})
}

func TestBestWaiterLeadsAfterTheLeaderExpires(t *testing.T) {
	parallel(t)
	each(t, elections, func(t *testing.T, w *witness) {
		s := connectMany(t, w.env, 5, calm)
		leader, _ := w.hold(s[0], w.subject)
		low, plain := w.join(s[1], w.subject, tenure.WithPriority(-1)), w.join(s[2], w.subject)
		best := w.join(s[3], w.subject, preferred)
		w.awaitLine(leader, best, plain, low)
		leaders, err := s[4].Election(w.path, w.subject.layout...).Observe(t.Context())
		suite.Must(t, err)
		wantAnnounced := func(c *contender) {
			t.Helper()
			if ev := suite.Receive(t, "a leader", leaders); ev.Leader.ID != c.id {
				t.Errorf("%q was announced, want %s", ev.Leader.ID, c.id)
			}
		}
		wantAnnounced(leader)

		expire(t, w.env, s[0])
		wantAnnounced(best)
		heal(t, w.env, s[0])
		w.awaitLine(best, plain, leader, low)
		w.wantLeader(best, plain, low)
	})
}

// Nothing shows that a link is bad until it has failed, so the first preemptions may happen.
func TestCandidateOnABadLinkStopsUnseatingTheLeader(t *testing.T) {
	suite.Long(t)
	parallel(t)
	const mostUnseatings = 2
	// Each of these keeps the link of s bad for the given time.
	troubles := map[string]func(*testing.T, *suite.Env, *tenure.Session, time.Duration){
		"expiring": func(t *testing.T, env *suite.Env, s *tenure.Session, length time.Duration) {
			const healthyFor = brief * 3 / 4 // so long that the link never counts as ailing
			for range length / healthyFor {
				expire(t, env, s)
				heal(t, env, s)
				time.Sleep(healthyFor)
			}
		},
	}
	for _, name := range []string{"slow replies", "slow requests", "flapping"} {
		troubles[name] = func(t *testing.T, env *suite.Env, s *tenure.Session, length time.Duration) {
			defer ailments[name].afflict(t, env, s)()
			time.Sleep(length)
		}
	}
	variants(t, troubles, func(t *testing.T, trouble func(*testing.T, *suite.Env, *tenure.Session, time.Duration)) {
		onClocks(t, func(t *testing.T, env *suite.Env, c clock) {
			length := 4 * brief
			if c.exact {
				length = 20 * brief
			}
			w := newWitness(t, env, election)
			healthy, _ := w.hold(w.connect(calm), election, yielding)
			best := w.join(w.connect(brief), election, preferred, tenure.Preempt(0))
			best.granted()
			c.leaveStage()
			trouble(t, env, best.s, length)

			// The healthy candidate has had one term since, and one more for each unseating.
			healthy.granted()
			if n := len(healthy.grants); n > mostUnseatings {
				t.Errorf("the healthy leader was unseated %d times in %v, want at most %d", n, length, mostUnseatings)
			}
			if c.exact { // once the link has been good for long enough, the priority counts again
				time.Sleep(70 * brief)
				w.wantLeader(best)
			}
			w.finish()
		})
	})
}
