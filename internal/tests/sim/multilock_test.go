package sim

import (
	"testing"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

func threePaths(t *testing.T) (*script, []core.Part) {
	s := newScript(t)
	s.create("/a", "/b", "/c")
	return s, []core.Part{mutexAt("/a"), mutexAt("/b"), mutexAt("/c")}
}

func TestAFreeMultiLockTakesOneRoundTrip(t *testing.T) {
	s, parts := threePaths(t)
	c := s.take(parts...)
	s.roundTrip()
	s.expect(c, true, "after one round trip")
}

// The stranger may want the later paths next, and would wait there for ever.
func TestABlockedMultiLockLeavesItsLaterLines(t *testing.T) {
	s, parts := threePaths(t)
	holder := s.strangerJoinsAt("/b", seqnode.Mutex)
	c := s.take(parts...)
	s.settle()
	s.expectChildren("/a", 1, "while it waits for /b")
	s.expectChildren("/c", 0, "while it waits for /b")
	later := s.strangerJoinsAt("/c", seqnode.Mutex)
	s.delete(holder)
	s.settle()
	s.expect(c, false, "while the stranger has /c")
	s.delete(later)
	s.settle()
	s.expect(c, true, "once all are free")
}

func TestAMultiLockLeavesItsLaterLinesIfItIsBlockedOnlyAfterABrokenLink(t *testing.T) {
	s, parts := threePaths(t)
	s.strangerJoinsAt("/a", seqnode.Mutex)
	s.take(parts...)
	s.serve(1)
	s.cut()
	s.connect()
	s.settle()
	s.expectChildren("/a", 2, "while it waits for /a")
	s.expectChildren("/b", 0, "while it waits for /a")
}

func TestAMultiLockIsNotGrantedOnAnEarlyNodeThatHasGone(t *testing.T) {
	s, parts := threePaths(t)
	c := s.take(parts...)
	s.serve(len(s.requests) - 1)
	s.delete("/c/" + s.tree.Children("/c")[0])
	s.roundTrip()
	s.expect(c, false, "after a listing without its node")
	s.settle()
	s.expect(c, true, "on new nodes")
}

// inOneTransaction starts a MultiLock on paths so often used that one request makes all its nodes.
func inOneTransaction(t *testing.T) (*script, core.ClaimID) {
	s, parts := threePaths(t)
	for range 3 {
		c := s.take(parts...)
		s.settle()
		s.release(c)
		s.settle()
	}
	c := s.take(parts...)
	if first := s.requests[0]; first.Op != wire.OpMulti || len(first.Ops) != len(parts) {
		t.Fatalf("the first request is %+v, want a transaction that makes every node", first)
	}
	return s, c
}

func TestAMultiLockMadeInOneTransaction(t *testing.T) {
	t.Run("takes one round trip", func(t *testing.T) {
		s, c := inOneTransaction(t)
		s.roundTrip()
		s.expect(c, true, "after one round trip")
	})
	t.Run("makes a path that has gone", func(t *testing.T) {
		s, c := inOneTransaction(t)
		s.delete("/b")
		s.settle()
		s.expect(c, true, "once the path is remade")
	})
	t.Run("leaves its later lines if it is blocked", func(t *testing.T) {
		s, c := inOneTransaction(t)
		s.strangerJoinsAt("/a", seqnode.Mutex)
		s.settle()
		s.expect(c, false, "behind the stranger")
		s.expectChildren("/b", 0, "while it waits for /a")
	})
	t.Run("leaves no orphan after a lost reply", func(t *testing.T) {
		s, c := inOneTransaction(t)
		s.apply(us, s.requests[0])
		s.cut()
		s.step(core.Leave{Claim: c, Cause: errBroken})
		s.connect()
		s.requests = s.requests[1:] // as if the server could not list the session's nodes
		s.step(&core.Reply{Link: s.link, Reply: wire.Reply{Code: wire.Unimplemented}})
		s.settle()
		for _, dir := range []string{"/a", "/b", "/c"} {
			s.expectChildren(dir, 0, "after the reconnect")
		}
	})
}

// If each try took all its places at once, each could be first in one line, and both would fail.
func TestATryLeavesItsLaterLinesToWhoeverIsAheadInTheFirst(t *testing.T) {
	s, parts := threePaths(t)
	s.strangerJoinsAt("/a", seqnode.Mutex)
	s.step(core.Join{Claim: 1, Spec: core.Spec{Parts: parts, Try: true}})
	s.roundTrip()
	s.expectChildren("/b", 0, "when the stranger's try comes to /b")
}
