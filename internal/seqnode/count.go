package seqnode

import (
	"fmt"
	"math"
	"strconv"
)

// A semaphore's nodes carry their contender's count, the number of permits that it was
// given. Like a rank it is inside the UUID, where the version digit 9 marks it:
//
//	xxxxxxxx-xxxx-9000-xxxx-NNNNNNNNcccc
//
// x is random for each session, NNNNNNNN is the count, and cccc counts the session's names.
// The three digits after the 9 are not read.
const countAt = variantAt + len("xxxx-")

// NextCounted is Next for a name that carries a semaphore's count. No line can be longer
// than MaxSeq, so that stands for any larger count.
func (n *Namer) NextCounted(k Kind, count int) string {
	n.made++
	return fmt.Sprintf("%s9000-%s%08x%04x%s",
		n.sessionPrefix[:versionAt], n.sessionPrefix[variantAt:], min(count, MaxSeq), uint16(n.made), markers[k])
}

func isCounted(name string) bool { return hasUUID(name) && name[versionAt] == '9' }

// Count returns the count in n's name, or zero if it has none, as with Curator's nodes and
// those of earlier releases.
func (n Node) Count() int {
	if !isCounted(n.Name) {
		return 0
	}
	count, err := strconv.ParseUint(n.Name[countAt:countAt+8], 16, 31)
	if err != nil {
		return 0
	}
	return int(count)
}

// Allows returns how many may hold while n does, as far as its name says.
func (n Node) Allows() int {
	count := n.Count()
	if count == 0 {
		return math.MaxInt
	}
	return count
}
