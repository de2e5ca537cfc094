package scenario

import (
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

func TestLostCreateReplyLeavesNoOrphan(t *testing.T) {
	parallel(t)
	type script struct{ loseListing, giveUp bool }
	scripts := map[string]script{
		"carry on":                     {},
		"give up":                      {giveUp: true},
		"lose the listing and go on":   {loseListing: true},
		"lose the listing and give up": {loseListing: true, giveUp: true},
	}
	each(t, recipes, func(t *testing.T, w *witness) {
		a, b := w.connect(calm), w.connect(calm)
		p := w.env.Proxy(a)
		for name, script := range scripts {
			for _, dir := range w.dirs() {
				t.Logf("%s, in %s", name, dir)
				lost := p.CutAt(createIn(dir, proxy.ToClient))
				unblock := w.blockGate(dir)
				c := w.start(a, w.subject)
				suite.Receive(t, "the create's reply", lost)
				unblock()
				awaitConnected(t, false, a)
				if script.giveUp {
					c.leave()
				}
				next := w.join(b, w.rival) // behind the orphan
				if script.loseListing {
					lost = p.CutAt(proxy.Reply(wire.OpChildren))
					p.Heal()
					suite.Receive(t, "the recovery's listing", lost)
					awaitConnected(t, false, a)
				}
				heal(t, w.env, a)
				w.finish()
				if next.latest.Load() == nil || !script.giveUp && c.latest.Load() == nil {
					t.Fatalf("someone never held; the claims ended with %v and %v", c.err, next.err)
				}
			}
		}
		wantSameSession(t, a)
	})
}

func TestCutAtAnyRequestLeavesNothingBehind(t *testing.T) {
	parallel(t)
	losses := map[string]proxy.Match{"request": proxy.Frame.IsRequest, "reply": proxy.Frame.IsReply}
	variants(t, losses, func(t *testing.T, loss proxy.Match) {
		each(t, recipes, func(t *testing.T, w *witness) {
			b := w.connect(calm)
			for _, contended := range []bool{false, true} {
				n := 1
				for cutDuringTurn(newWitness(t, w.env, w.subject), b, contended, n, loss) {
					n++
				}
				if n <= 3 {
					t.Errorf("only %d frames were lost; a turn has a create, a listing and a delete", n-1)
				}
			}
		})
	})
}

// cutDuringTurn takes one turn on a new path, losing the n-th frame that matches.
// It reports whether the turn had that many.
func cutDuringTurn(w *witness, b *tenure.Session, contended bool, n int, loss proxy.Match) bool {
	a := w.connect(calm)
	defer a.Close()
	var blocker *contender
	if contended {
		blocker, _ = w.hold(b, w.rival)
	}
	disarm := disconnectAt(w.env.Proxy(a), n, loss)
	c := w.join(a, w.subject)
	if contended {
		w.rest()
		blocker.leave()
	}
	suite.Eventually(w.t, "a grant", func() bool { return c.latest.Load() != nil || c.isDone() })
	c.leave()
	w.rest()
	fired := disarm()

	// All that was there to take is there again.
	w.vacate()
	w.hold(b, w.rival)
	for i := 1; w.subject.mode == counted && i < permits; i++ {
		w.hold(b, w.rival)
	}
	w.finish()
	wantSameSession(w.t, a)
	return fired
}
