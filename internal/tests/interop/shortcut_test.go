package interop

import (
	"testing"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// These cover what we do to save a round trip, beside clients that do none of it.

func sharesNewKey(t *testing.T, theirs party) {
	stage(t, "a key that we made stays for "+theirs.name, func(_ *testing.T, sc *scene) {
		ours := sc.hold(mutex)
		next := sc.queue(theirs)
		ours.release()
		next.holds()
		last := sc.queue(mutex)
		next.release()
		last.holds().release()
		sc.awaitEmpty()
	})
	stage(t, theirs.name+" takes a key that we have deleted", func(t *testing.T, sc *scene) {
		sc.hold(mutex).release()
		if exists, _, err := sc.Admin.Conn().Exists(sc.Path); exists || err != nil {
			t.Errorf("after the release, the key exists: %v (error: %v)", exists, err)
		}
		sc.hold(theirs).release()
	})
}

func semaphoreOrder(t *testing.T, theirs party) {
	stage(t, "newcomers that try to skip the gate neither pass nor stall "+theirs.name, func(t *testing.T, sc *scene) {
		holders := []*contender{sc.hold(semaphore), sc.hold(theirs)}
		for i, p := range []party{theirs, semaphore, theirs, semaphore} {
			holders = append(holders, sc.start(p))
			suite.Eventually(t, "a place at the gate", func() bool { return len(sc.nodes(sc.Path+seqnode.GateDir)) == i+1 })
		}
		for i, c := range holders {
			c.holds()
			if i+permits < len(holders) {
				holders[i+permits].waits()
			}
			c.release()
		}
		sc.awaitEmpty()
	})
}

func multiLockLeavesLaterParts(t *testing.T, curator *peer) {
	stage(t, "a blocked MultiLock lets Curator go on to a later path", func(_ *testing.T, sc *scene) {
		for range 8 { // after which both sessions make its nodes in one transaction
			sc.hold(multiLock).release()
		}
		first := sc.hold(curator.recipe("InterProcessMutex", anyone, "/a"))
		ours := sc.queue(multiLock)
		second := sc.hold(curator.recipe("InterProcessMutex", anyone, "/b"))
		first.release()
		ours.waits()
		second.release()
		ours.holds().release()
	})
}

func writersHandOver(t *testing.T, theirs party) {
	stage(t, "writers of one session do not hand over past "+theirs.name, func(_ *testing.T, sc *scene) {
		sc.sessions[1] = sc.sessions[0]
		line := []*contender{sc.hold(writer), sc.queue(writer), sc.queue(theirs), sc.queue(writer)}
		for _, c := range line {
			c.holds().release()
		}
	})
}
