package sim

import (
	"testing"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

func TestTheLeaseFollowsWhatTheLeaderMustHaveHeard(t *testing.T) {
	s := newScript(t)
	s.now = scriptTimeout * 6 / 10 // the link has stalled since the handshake
	s.join(seqnode.Mutex, false)
	s.roundTrip()
	if want := scriptTimeout * 9 / 10; s.lease != want {
		t.Errorf("the first lease runs to %v, want 0.9 T after the handshake, %v", s.lease, want)
	}
	s.now += scriptTimeout / 4
	s.step()
	sent := s.now
	s.now += scriptTimeout / 100
	s.roundTrip()
	if want := sent + scriptTimeout/2; s.lease != want {
		t.Errorf("the next runs to %v, want T/2 after the beat was sent, %v", s.lease, want)
	}
}

func TestALostCreateIsSoughtOnlyAfterABarrier(t *testing.T) {
	s := newScript(t)
	c := s.join(seqnode.Mutex, false)
	create := s.requests[0]
	s.cut()
	s.step(core.Leave{Claim: c, Cause: errBroken})
	s.connect()
	s.serveReads()
	if reply := s.apply(us, create); reply.Code != wire.OK {
		t.Fatalf("the lost create: %s", reply.Code)
	}
	s.settle()
	if left := s.tree.Children(scriptPath); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestAnAilingClaimThatCannotGetItsPermitLeavesTheGate(t *testing.T) {
	s, _, gate := semaphoreWith(t, 0, 1)
	s.take(permitOf(1))
	s.settle()
	s.strangerJoinsAt(gateDir, seqnode.Mutex)
	s.delete(permitDir)
	s.delete(gate[0])
	// Each link lasts long enough to learn that the permits' parent is missing, but not to make it.
	for range 12 {
		s.cut()
		s.now += scriptTimeout / 8
		s.connect()
		s.roundTrip()
		s.roundTrip()
	}
	if left := s.tree.Children(gateDir); len(left) != 1 {
		t.Errorf("the gate has %v, want only the stranger", left)
	}
	s.expect(s.claims, false, "on such links")
}

func TestASessionThatHasHadNoAnswerSyncsBeforeItReadsFromAnotherServer(t *testing.T) {
	s := newScript(t)
	s.step(core.Observe{Observer: 1, Path: scriptPath})
	for _, wantSync := range []bool{true, false} {
		s.cut()
		s.connect()
		if got := s.requests[0].Op == wire.OpSync; got != wantSync {
			t.Errorf("the first request has opcode %d; want a sync: %v", s.requests[0].Op, wantSync)
		}
		s.settle()
	}
}
