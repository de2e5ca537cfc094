package sim

import (
	"testing"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

// Each shortcut is shown to be taken, and then refused for each condition that
// it rests on.

func TestAcquireTakesOneRoundTrip(t *testing.T) {
	s := newScript(t)
	c := s.join(seqnode.Mutex, false)
	s.roundTrip()
	s.expect(c, true, "after one round trip")
}

func TestAListingGrantsOnlyIfItHoldsTheNode(t *testing.T) {
	s := newScript(t)
	c := s.join(seqnode.Mutex, false)
	listing := s.requests[1]
	s.requests = s.requests[:1]
	s.roundTrip()
	s.delete(s.last())
	s.requests = append([]wire.Request{listing}, s.requests...)
	s.roundTrip()
	s.expect(c, false, "after a listing without its node")
	s.settle()
	s.expect(c, true, "on a new node")
}

func TestAListingCountsOnlyAfterTheCreate(t *testing.T) {
	s := newScript(t)
	first := s.join(seqnode.Read, false)
	second := s.join(seqnode.Read, false)
	create := s.requests[2:]
	s.requests = s.requests[:2]
	s.roundTrip()
	s.expect(first, true, "after its listing")
	s.strangerJoins(seqnode.Write)
	s.requests = append(create, s.requests...)
	s.settle()
	s.expect(second, false, "behind a writer that the first listing did not show")
}

func TestADeletionEventGrantsTheNextInLine(t *testing.T) {
	s := newScript(t)
	var ahead []string
	for range 5 {
		ahead = append(ahead, s.strangerJoins(seqnode.Mutex))
	}
	c := s.join(seqnode.Mutex, false)
	for _, node := range ahead {
		s.settle()
		s.expect(c, false, "while "+node+" stands")
		s.delete(node)
	}
	s.deliver()
	s.expect(c, true, "at the watch event")
}

func TestAWatchEventDoesNotGrantAnUnwatchedNode(t *testing.T) {
	s := newScript(t)
	holder := s.strangerJoins(seqnode.Mutex)
	c := s.join(seqnode.Mutex, false)
	s.settle()
	s.evictUnseen(s.last())
	s.delete(holder)
	s.deliver()
	s.expect(c, false, "on a node that is gone")
	s.settle()
	if got := s.grants[c].Nodes[0].Node; got != s.last() {
		t.Errorf("granted on %s, want the new node %s", got, s.last())
	}
}

func TestAWatchEventDoesNotGrantAcrossABrokenLink(t *testing.T) {
	s := newScript(t)
	holder := s.strangerJoins(seqnode.Mutex)
	c := s.join(seqnode.Mutex, false)
	s.settle()
	s.cut()
	s.delete(holder)
	s.connect()
	if !s.settleAndList() {
		t.Error("no listing after the reconnect")
	}
	s.expect(c, true, "after that listing")
}

func TestATermDoesNotResumeOnANodeThatWentDuringTheCut(t *testing.T) {
	s := newScript(t)
	c := s.join(seqnode.Mutex, true)
	s.settle()
	node := s.last()
	s.cut()
	s.release(c)
	s.delete(node)
	s.strangerJoins(seqnode.Mutex)
	s.connect()
	s.settle()
	s.expect(c, false, "behind the new leader")
}

func TestAWatchEventDoesNotGrantAfterAWriter(t *testing.T) {
	s := newScript(t)
	writer := s.strangerJoins(seqnode.Write)
	c := s.join(seqnode.Write, false)
	s.settle()
	reader := s.strangerDowngrades(writer)
	s.delete(writer)
	s.settle()
	s.expect(c, false, "behind the downgraded reader")
	s.delete(reader)
	s.deliver()
	s.expect(c, true, "at that reader's watch event")
}

func TestAWatchEventDoesNotGrantWithoutALease(t *testing.T) {
	s := newScript(t)
	first, second := s.strangerJoins(seqnode.Mutex), s.strangerJoins(seqnode.Mutex)
	c := s.join(seqnode.Mutex, false)
	s.settle()
	for range 3 { // third in line, it only pings
		s.now += scriptTimeout / 3
		s.step(core.Pong{Link: s.link, Sent: s.now})
	}
	s.delete(second)
	s.delete(first)
	s.deliver()
	s.expect(c, false, "before a beat")
	s.roundTrip()
	s.expect(c, true, "after a beat")
}

// twoOfOurs returns a holder and a waiter of one session.
func twoOfOurs(t *testing.T) (s *script, holder, waiter core.ClaimID) {
	s = newScript(t)
	holder, waiter = s.join(seqnode.Mutex, false), s.join(seqnode.Mutex, false)
	s.settle()
	s.expect(waiter, false, "behind our own holder")
	return s, holder, waiter
}

func TestAReleaseGrantsWithinTheSessionAtOnce(t *testing.T) {
	s, holder, waiter := twoOfOurs(t)
	s.release(holder)
	s.expect(waiter, true, "before the delete is sent")
}

func TestAReleaseDoesNotGrantAnUnwatchedNode(t *testing.T) {
	s, holder, waiter := twoOfOurs(t)
	s.evictUnseen(s.last())
	s.deliver()
	s.release(holder)
	s.expect(waiter, false, "on a node that is gone")
}

func TestAReleaseDoesNotGrantAcrossABrokenLink(t *testing.T) {
	s, holder, waiter := twoOfOurs(t)
	s.cut()
	s.connect()
	s.release(holder)
	s.expect(waiter, false, "before a new listing")
	s.settle()
	s.expect(waiter, true, "after it")
}

func TestAReleaseDoesNotGrantPastAStranger(t *testing.T) {
	s, holder, second := twoOfOurs(t)
	s.strangerJoins(seqnode.Mutex)
	third := s.join(seqnode.Mutex, false) // behind two of ours, it does not list yet
	s.settle()
	s.release(holder)
	s.release(second)
	s.settle()
	s.expect(third, false, "behind the stranger")
}

func TestAReleaseDoesNotGrantBeforeALostTransactionIsDecided(t *testing.T) {
	s := newScript(t)
	s.claims++
	holder := s.claims
	s.step(core.Join{Claim: holder, Spec: core.Spec{Parts: []core.Part{{Path: scriptPath, Kind: seqnode.Mutex}}, Tolerate: true}})
	waiter := s.join(seqnode.Mutex, false)
	s.settle()
	s.step(core.Call{Call: 1, Claim: holder, Term: s.grants[holder].Term, Request: wire.Request{Op: wire.OpMulti}})
	s.cut()
	s.connect()
	for _, req := range s.requests {
		if req.Op == wire.OpChildren {
			t.Fatal("it lists before a barrier has shown the transaction's fate")
		}
	}
	s.settle()
	s.release(holder)
	s.expect(waiter, true, "after the barrier")
}

func TestOurOwnWriterHandsOverAtOnce(t *testing.T) {
	s := newScript(t)
	holder, waiter := s.join(seqnode.Write, false), s.join(seqnode.Write, false)
	s.settle()
	s.release(holder)
	s.expect(waiter, true, "before the delete is sent")
}

func TestOurOwnWriterDoesNotHandOverPastItsDowngrade(t *testing.T) {
	for name, wait := range map[string]func(*script){"answered": (*script).settle, "unanswered": func(*script) {}} {
		t.Run(name, func(t *testing.T) {
			s := newScript(t)
			holder, waiter := s.join(seqnode.Write, false), s.join(seqnode.Write, false)
			s.settle()
			reader := s.take(core.Part{Path: scriptPath, Kind: seqnode.Read, Under: holder})
			wait(s)
			s.release(holder)
			s.settle()
			s.expect(reader, true, "after the writer's release")
			s.expect(waiter, false, "behind the downgraded reader")
		})
	}
}

// inALongLine returns a waiter that has five strangers ahead of it, and a hundred behind.
func inALongLine(t *testing.T) (s *script, c core.ClaimID, ahead []string) {
	s = newScript(t)
	for range 5 {
		ahead = append(ahead, s.strangerJoins(seqnode.Mutex))
	}
	c = s.join(seqnode.Mutex, false)
	s.serve(1)
	for range 100 {
		s.strangerJoins(seqnode.Mutex)
	}
	s.settle()
	return s, c, ahead
}

func TestAWaiterNearTheFrontOfALongLineDoesNotListIt(t *testing.T) {
	s, c, ahead := inALongLine(t)
	for _, node := range ahead {
		s.expect(c, false, "while "+node+" stands")
		if s.delete(node); s.settleAndList() {
			t.Fatal("it listed the line")
		}
	}
	s.expect(c, true, "once all ahead are gone")
}

func TestAWaiterInALongLineWaitsForAHolderThatItDidNotWatch(t *testing.T) {
	s, c, ahead := inALongLine(t)
	for _, node := range ahead[1:] {
		s.delete(node)
	}
	s.settle()
	s.expect(c, false, "behind the holder")
	s.delete(ahead[0])
	s.deliver()
	s.expect(c, true, "at the holder's watch event")
}

func TestAWaiterInALongLineListsItAfterAWriter(t *testing.T) {
	s := newScript(t)
	var ahead []string
	for range 5 {
		ahead = append(ahead, s.strangerJoins(seqnode.Write))
	}
	c := s.join(seqnode.Write, false)
	s.serve(1)
	for range 100 {
		s.strangerJoins(seqnode.Write)
	}
	s.settle()
	s.strangerDowngrades(ahead[0])
	for _, node := range ahead {
		s.delete(node)
	}
	s.settle()
	s.expect(c, false, "behind the downgraded reader")
}
