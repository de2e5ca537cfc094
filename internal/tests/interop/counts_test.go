package interop

import (
	"fmt"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/seqnode"
)

func semaphoreOf(count int) party {
	return ourLock(fmt.Sprint("Semaphore", count), count, func(s *tenure.Session, path string) *tenure.Lock {
		return s.Semaphore(path, count)
	})
}

// mixesCounts tests our semaphores of several counts beside a client that neither writes
// nor reads a count in a name. It applies its own, and so is safe beside any that is no smaller.
func mixesCounts(t *testing.T, theirs party) {
	small, large := semaphoreOf(permits), semaphoreOf(permits+3)
	stage(t, "our smallest count rules beside "+theirs.name, func(_ *testing.T, sc *scene) {
		first, second := sc.hold(theirs), sc.hold(small)
		third := sc.queue(large)
		fourth := sc.queue(theirs)
		first.release()
		third.holds()
		fourth.waits()
		second.release()
		fourth.holds().release()
		third.release()
		sc.awaitEmpty()
	})
	stage(t, theirs.name+" counts our permits of a larger count", func(_ *testing.T, sc *scene) {
		first, second, third := sc.hold(large), sc.hold(large), sc.hold(large)
		next := sc.queue(theirs)
		first.release()
		next.waits()
		second.release()
		next.holds().release()
		third.release()
		sc.awaitEmpty()
	})
}

// countsInACrowd checks our holds' counts. We cannot know the other client's, so the witness
// holds that client only to the largest of ours.
func countsInACrowd(t *testing.T, theirs party) {
	small, large := semaphoreOf(permits), semaphoreOf(permits+3)
	theirs.limit = large.limit
	takeTurns(t, "several counts and "+theirs.name, []string{seqnode.GateDir, seqnode.PermitDir}, small, large, theirs)
}
