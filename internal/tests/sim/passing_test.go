package sim

import (
	"slices"
	"testing"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

func (s *script) stand(p core.Part) core.ClaimID {
	s.claims++
	p.Path, p.Kind, p.Election = scriptPath, seqnode.Mutex, true
	s.step(core.Join{Claim: s.claims, Spec: core.Spec{Parts: []core.Part{p}, Requeue: true}})
	s.settle()
	return s.claims
}

func (s *script) createSequential(prefix string) string {
	return s.do(wire.Request{Op: wire.OpCreate, Path: scriptPath + "/" + prefix, Flags: wire.FlagEphemeral | wire.FlagSequence})
}

func (s *script) exists(node string) bool {
	_, ok := s.tree.Stat(node)
	return ok
}

func TestOnlyAWaiterThatWillFindOutIsPassed(t *testing.T) {
	const hex32 = "0f8fad5bd9cb469fa16570867728950e"
	others := seqnode.NewNamer(3, 3)
	for name, c := range map[string]struct {
		prefix func(*script) string
		passed bool
	}{
		"another session's":      {func(*script) string { return others.Next(seqnode.Mutex) }, true},
		"the leader's session's": {func(s *script) string { return s.names.Next(seqnode.Mutex) }, false},
		"a ranked one of the leader": {func(s *script) string {
			return s.names.NextRanked(seqnode.Mutex, seqnode.Rank{})
		}, true},
		"zk.Lock's":  {func(*script) string { return "_c_" + hex32 + "-lock-" }, false},
		"kazoo's":    {func(*script) string { return hex32 + "__lock__" }, false},
		"a reader's": {func(*script) string { return others.Next(seqnode.Read) }, false},
	} {
		s := newScript(t)
		leader, waiter := s.strangerJoins(seqnode.Mutex), s.createSequential(c.prefix(s))
		s.stand(core.Part{Priority: 1})
		if !s.exists(leader) || s.exists(waiter) == c.passed {
			t.Errorf("%s: the line is %v", name, s.tree.Children(scriptPath))
		}
	}
}

func TestAWaiterThatHasBecomeLeaderIsNotPassed(t *testing.T) {
	s := newScript(t)
	others := seqnode.NewNamer(3, 3)
	leader, waiter := s.strangerJoins(seqnode.Mutex), s.createSequential(others.Next(seqnode.Mutex))
	s.step(core.Join{Claim: 1, Spec: core.Spec{Parts: []core.Part{{Path: scriptPath, Kind: seqnode.Mutex, Election: true, Priority: 1}}}})
	s.roundTrip()
	if !slices.ContainsFunc(s.requests, func(r wire.Request) bool { return r.Op == wire.OpMulti }) {
		t.Fatalf("it does not try to pass: %v", s.requests)
	}
	s.delete(leader)
	if s.settle(); !s.exists(waiter) {
		t.Error("the new leader's node was deleted")
	}
}

func TestACandidateThatKeepsLosingItsSessionPreemptsLaterEachTime(t *testing.T) {
	s := newScript(t)
	leader := s.strangerJoins(seqnode.Mutex)
	s.stand(core.Part{Priority: 1, Preempt: true})
	revoked := func() bool {
		return string(s.apply(stranger, wire.Request{Op: wire.OpGetData, Path: leader}).Data) == seqnode.RevokeData
	}
	const tick = scriptTimeout / 8
	wait := func() {
		s.now += tick
		s.step()
		s.settle()
	}
	if !revoked() {
		t.Fatal("a healthy candidate does not preempt")
	}
	for _, want := range []core.Time{0, scriptTimeout, 2 * scriptTimeout, 4 * scriptTimeout} {
		for range 8 { // so that the link never counts as ailing
			wait()
		}
		s.cut()
		s.tree.CloseSession(us)
		s.delete(leader)
		leader = s.strangerJoins(seqnode.Mutex)
		s.step(core.Expired{Link: s.link})
		s.connect()
		s.settle()
		start := s.now
		for !revoked() && s.now-start <= want {
			wait()
		}
		if took := s.now - start; took != want {
			t.Errorf("it preempted after %v or more, want %v", took, want)
		}
	}
}

func TestAMemberWhoseCreateWasLostLeavesNoNode(t *testing.T) {
	s := newScript(t)
	s.step(core.JoinGroup{Member: 1, Path: scriptPath + "/a"})
	s.roundTrip()
	create := s.requests[0]
	s.cut()
	s.step(core.LeaveGroup{Member: 1})
	s.connect()
	s.serveReads()
	if reply := s.apply(us, create); reply.Code != wire.OK || create.Op != wire.OpCreate {
		t.Fatalf("the lost create, %+v: %s", create, reply.Code)
	}
	if s.settle(); s.exists(create.Path) {
		t.Error("the node is left")
	}
}

func TestARankedNodeIsNotGrantedOnAListingFromBeforeItWasPassed(t *testing.T) {
	s := newScript(t)
	leader := s.stand(core.Part{})
	s.step(core.Join{Claim: 9, Spec: core.Spec{Parts: []core.Part{{Path: scriptPath, Kind: seqnode.Mutex, Election: true}}}})
	s.step(core.Leave{Claim: leader, Cause: errBroken})
	s.release(leader)
	// It is passed between its listing and the leader's delete, and all three replies come together.
	var replies []core.Input
	for _, req := range s.requests {
		if req.Op == wire.OpDelete {
			s.delete(s.last())
		}
		replies = append(replies, &core.Reply{Link: s.link, Reply: s.apply(us, req)})
	}
	s.requests = nil
	s.step(replies...)
	s.expect(9, false, "on a node that is gone")
}

func TestARankedNodeDoesNotWaitForOurDeletesBehindIt(t *testing.T) {
	s := newScript(t)
	leader := s.strangerJoins(seqnode.Mutex)
	candidate := s.stand(core.Part{Priority: 1})
	behind := s.join(seqnode.Mutex, false)
	s.settle()
	s.step(core.Leave{Claim: behind, Cause: errBroken})
	s.delete(leader)
	s.deliver()
	s.expect(candidate, true, "while the delete of a later node is unanswered")
}

func TestAnotherCandidateFinishesTheSortOfOneThatFailed(t *testing.T) {
	s := newScript(t)
	others := seqnode.NewNamer(3, 3)
	joins := func(priority int) string {
		return s.createSequential(others.NextRanked(seqnode.Mutex, seqnode.Rank{Priority: priority}))
	}
	wait := func(d core.Time) {
		s.now += d
		s.step()
		s.settle()
	}
	s.strangerJoins(seqnode.Mutex)
	s.stand(core.Part{Priority: 1})
	ours := s.last()
	low, middle := joins(-1), joins(0)
	joins(2)

	// The other session moves us, and then the next priority.
	s.delete(ours)
	s.settle()
	s.delete(middle)
	joins(0)
	wait(scriptTimeout / 20)
	if !s.exists(low) {
		t.Fatal("it moves a waiter while another session is doing that")
	}
	wait(scriptTimeout / 10)
	if s.exists(low) {
		t.Error("it leaves the line out of order")
	}
}
