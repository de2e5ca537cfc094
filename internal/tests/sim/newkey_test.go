package sim

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

const (
	keyDir  = scriptPath + "/9"
	keyLock = keyDir + "/lock"
)

// usedToNewKeys returns a script whose session has found that the keys under scriptPath are new.
func usedToNewKeys(t *testing.T) *script {
	s := newScript(t)
	for i := range 2 {
		c := s.take(mutexAt(fmt.Sprint(scriptPath, "/", i, "/lock")))
		s.settle()
		s.release(c)
		s.settle()
	}
	s.served = nil
	return s
}

func TestANewKeyTakesOneRoundTripAndLeavesNothing(t *testing.T) {
	s := usedToNewKeys(t)
	before := len(s.tree.Children(scriptPath))
	c := s.take(mutexAt(keyLock))
	s.roundTrip()
	s.expect(c, true, "after one round trip")
	s.release(c)
	s.roundTrip()
	s.expectChildren(scriptPath, before, "after the release")
}

func TestANewKeyIsGrantedAlthoughAKnownAncestorHasGone(t *testing.T) {
	s := usedToNewKeys(t)
	s.delete(scriptPath)
	c := s.take(mutexAt(keyLock))
	s.settle()
	s.expect(c, true, "once the ancestor is remade")
}

func TestAParentIsDeletedOnlyIfItIsOurEmptyContainer(t *testing.T) {
	setData := func(path string) func(*script) {
		return func(s *script) {
			s.do(wire.Request{Op: wire.OpSetData, Path: path, Data: []byte("kept"), Version: wire.AnyVersion})
		}
	}
	replace := func(path string) func(*script) {
		return func(s *script) { s.delete(path); s.create(path) }
	}
	const held = -1
	for name, c := range map[string]struct {
		after  int // how many of our requests are served before meddle
		meddle func(*script)
		kept   string
	}{
		"another made it":            {0, func(s *script) { s.create(keyDir, keyLock) }, keyLock},
		"another made the one above": {0, func(s *script) { s.create(keyDir) }, keyDir},
		"it is replaced":             {2, replace(keyLock), keyLock},
		"the one above is replaced":  {1, replace(keyDir), keyDir},
		"it is replaced after an eviction": {held, func(s *script) {
			s.delete(keyLock + "/" + s.tree.Children(keyLock)[0])
			replace(keyLock)(s)
		}, keyLock},
		"it has data":                 {held, setData(keyLock), keyLock},
		"the one above has data":      {held, setData(keyDir), keyDir},
		"the one above has a sibling": {held, func(s *script) { s.create(keyDir + "/state") }, keyDir + "/state"},
	} {
		t.Run(name, func(t *testing.T) {
			s := usedToNewKeys(t)
			claim := s.take(mutexAt(keyLock))
			if c.after == held {
				s.settle()
			} else {
				s.serve(c.after)
			}
			c.meddle(s)
			s.settle()
			s.release(claim)
			s.settle()
			if _, exists := s.tree.Stat(c.kept); !exists {
				t.Errorf("%s was deleted", c.kept)
			}
			s.expectChildren(keyLock, 0, "after the release")
		})
	}
}

func TestAnUnseenWaiterKeepsTheParentAndIsNotDelayed(t *testing.T) {
	s := usedToNewKeys(t)
	c := s.take(mutexAt(keyLock))
	s.settle()
	s.strangerJoinsAt(keyLock, seqnode.Mutex)
	s.release(c)
	s.roundTrip()
	s.expectChildren(keyLock, 1, "one round trip after the release")
}

func TestPersistentParentsAndThoseOfAnElectionAreKept(t *testing.T) {
	for _, part := range []core.Part{
		{Path: keyLock, Kind: seqnode.Mutex, Persistent: true},
		{Path: keyLock, Kind: seqnode.Mutex, Election: true},
	} {
		s := usedToNewKeys(t)
		c := s.take(part)
		s.settle()
		s.release(c)
		s.settle()
		s.expectChildren(keyDir, 1, fmt.Sprintf("after the release of %+v", part))
	}
}

func TestAKeyThatIsUsedAgainAndAgainCostsWhatAnyLockDoes(t *testing.T) {
	s := usedToNewKeys(t)
	for range 4 {
		s.served = nil
		c := s.take(mutexAt(keyLock))
		s.roundTrip()
		s.expect(c, true, "after one round trip")
		s.release(c)
		s.settle()
	}
	if want := []wire.Op{wire.OpCreate, wire.OpChildren, wire.OpDelete}; !slices.Equal(s.served, want) {
		t.Errorf("the fourth use sent the opcodes %v, want %v", s.served, want)
	}
}

func TestKeysThatExistSoonStopTheGuessing(t *testing.T) {
	s := usedToNewKeys(t)
	for i := range 8 {
		key := fmt.Sprint(scriptPath, "/old", i)
		s.create(key)
		s.served = nil
		s.take(mutexAt(key))
		s.settle()
	}
	if slices.Contains(s.served, wire.OpCreateContainer) {
		t.Error("it still tries to make each key")
	}
}
