package scenario

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// ailment is a state of a link in which its session, whose timeout is brief,
// still reaches the server but cannot keep a hold going.
type ailment struct {
	begin func(*proxy.Proxy) (cure func())
	// handover is the time in which a healthy rival must hold.
	handover time.Duration
	// survivable says that the link is good enough to keep the ZooKeeper session.
	survivable bool
}

var ailments = map[string]ailment{
	"slow replies":      {delayed(proxy.ToClient, brief*30/100), 2 * brief, true},
	"slow requests":     {delayed(proxy.ToServer, brief*30/100), 4 * brief, true},
	"very slow replies": {delayed(proxy.ToClient, brief*45/100), 4 * brief, false},
	"no replies":        {deafen, 4 * brief, false},
	"flapping":          {flap, 4 * brief, true},
	"only handshakes":   {breakAfterHandshakes, 4 * brief, false},
}

func delayed(way proxy.Direction, delay time.Duration) func(*proxy.Proxy) func() {
	return func(p *proxy.Proxy) func() {
		p.Delay(way, delay)
		return p.FullSpeed
	}
}

func deafen(p *proxy.Proxy) (cure func()) {
	p.Blackhole(proxy.ToClient)
	return p.Heal
}

func flap(p *proxy.Proxy) (cure func()) {
	cured := make(chan struct{})
	var flapping sync.WaitGroup
	flapping.Go(func() {
		for {
			p.Disconnect()
			select {
			case <-time.After(brief / 10):
			case <-cured:
				return
			}
		}
	})
	return func() {
		close(cured)
		flapping.Wait()
	}
}

// breakAfterHandshakes keeps the session alive on the server, since each
// handshake renews it, but lets no request through.
func breakAfterHandshakes(p *proxy.Proxy) (cure func()) {
	cure = p.AddHook(func(_ context.Context, f proxy.Frame) proxy.Verdict {
		if f.Handshake {
			return proxy.Pass
		}
		return proxy.Disconnect
	})
	p.Disconnect()
	return cure
}

// afflict gives the link of s the ailment, until cure is called or the test ends.
func (a ailment) afflict(t *testing.T, env *suite.Env, s *tenure.Session) (cure func()) {
	cure = sync.OnceFunc(a.begin(env.Proxy(s)))
	t.Cleanup(cure)
	return cure
}

// underAilments runs test for each ailment, on both clocks.
func underAilments(t *testing.T, test func(*testing.T, *suite.Env, clock, ailment)) {
	variants(t, ailments, func(t *testing.T, a ailment) {
		onClocks(t, func(t *testing.T, env *suite.Env, c clock) { test(t, env, c, a) })
	})
}

// wantHandover checks that each standby is granted in time, and still holds
// when the ailing session has had another timeout in which to disturb it.
func (a ailment) wantHandover(t *testing.T, c clock, since time.Time, standbys []*contender) {
	t.Helper()
	var grants []*grant
	for _, standby := range standbys {
		g := standby.granted()
		c.wantWithin(t, "the handover to "+standby.id, g.began.Sub(since), a.handover)
		grants = append(grants, g)
	}
	time.Sleep(brief)
	for _, g := range grants {
		if err := g.Err(); err != nil {
			t.Errorf("the standby lost %v: %v", g, err)
		}
	}
}

func TestHolderOnAnAilingLinkMakesWayForAStandby(t *testing.T) {
	parallel(t)
	underAilments(t, func(t *testing.T, env *suite.Env, c clock, ail ailment) {
		a := connect(t, env, brief)
		all := duels(t, env, a, connect(t, env, calm))
		var standbys []*contender
		for _, d := range all {
			standbys = append(standbys, d.waiter)
		}
		start := time.Now()
		cure := ail.afflict(t, env, a)
		c.leaveStage()
		ail.wantHandover(t, c, start, standbys)
		cure()
		for _, d := range all {
			d.finish()
		}
	})
}

// A lock's claim ends with its first hold, so only as a waiter can it stay first
// in line for ever without holding.
func TestWaiterOnAnAilingLinkMakesWayForTheNext(t *testing.T) {
	parallel(t)
	underAilments(t, func(t *testing.T, env *suite.Env, c clock, ail ailment) {
		first, a, b := connect(t, env, calm), connect(t, env, brief), connect(t, env, calm)
		all := everyRecipe(t, env)
		var holders, standbys []*contender
		for _, w := range all {
			holder, _ := w.hold(first, w.rival)
			w.join(a, w.subject)
			holders, standbys = append(holders, holder), append(standbys, w.join(b, w.rival))
		}
		cure := ail.afflict(t, env, a)
		c.leaveStage()
		time.Sleep(brief / 2) // for the lease that it got while healthy to run out
		for _, holder := range holders {
			holder.leave()
		}
		ail.wantHandover(t, c, time.Now(), standbys)
		cure()
		finishAll(all)
	})
}

func TestLoneContenderOnAnAilingLinkKeepsTrying(t *testing.T) {
	parallel(t)
	underAilments(t, func(t *testing.T, env *suite.Env, c clock, ail ailment) {
		a, all := connect(t, env, brief), everyRecipe(t, env)
		places := map[*contender][]node{}
		for _, w := range all {
			if w.subject.elects() {
				leader, _ := w.hold(a, w.subject)
				places[leader] = leader.nodes()
			}
		}
		cure := ail.afflict(t, env, a)
		c.leaveStage()
		time.Sleep(2 * brief)
		// On the real clock a busy machine can add enough delay to cost the session.
		if c.exact && ail.survivable {
			time.Sleep(10 * brief)
			for leader, before := range places {
				if now := leader.nodes(); !slices.Equal(now, before) {
					t.Errorf("with nobody waiting, the nodes of %s went from %v to %v", leader.id, before, now)
				}
			}
		}
		for _, w := range all {
			if !w.subject.elects() {
				w.start(a, w.subject)
			}
		}
		time.Sleep(2 * brief)
		cure()

		cured := time.Now()
		for _, w := range all {
			lone := w.contenders[0]
			await(t, suite.Patience, func() error {
				// A lock may have had its one hold between two breaks of the link.
				if lone.holding() != nil || !w.subject.elects() && lone.isDone() {
					return nil
				}
				return fmt.Errorf("%s does not hold, though its link is cured", lone.id)
			})
		}
		c.wantWithin(t, "holding again", time.Since(cured), 2*brief)
		finishAll(all)
	})
}
