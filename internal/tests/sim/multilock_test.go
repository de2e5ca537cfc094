package sim

import (
	"testing"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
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
