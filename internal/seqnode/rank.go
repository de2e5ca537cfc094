package seqnode

import (
	"fmt"
	"strconv"
	"strings"
)

// MaxPriority and its negative bound a candidate's priority.
const MaxPriority = 1000

// Rank says where a candidate belongs among the waiters of an election.
//
// A ranked name carries it inside the UUID, so that a listing shows it and other clients
// still see an ordinary name. The version digit 8 marks such a UUID:
//
//	xxxxxxxx-xxxx-8PPP-xxxx-AAAAAAAAcccc
//
// x is random for each session, PPP is the priority plus 1000, AAAAAAAA is the arrival,
// and cccc counts the session's names. Any other name has priority 0.
type Rank struct {
	Priority int
	// Arrival is the number of the candidate's first node, which it keeps when it has been
	// passed and joins again. In a name, MaxSeq stands for the node's own number.
	Arrival int32
}

// The places in a name of the parts of its UUID.
const (
	versionAt = len(protected) + 14
	variantAt = len(protected) + 19
	arrivalAt = len(protected) + 24
)

// NextRanked is Next for a name that carries a rank.
func (n *Namer) NextRanked(k Kind, r Rank) string {
	n.made++
	return fmt.Sprintf("%s8%03x-%s%08x%04x%s",
		n.sessionPrefix[:versionAt], r.Priority+MaxPriority, n.sessionPrefix[variantAt:], r.Arrival, uint16(n.made), markers[k])
}

// hasUUID is true of our names and Curator's, and not of zk.Lock's and kazoo's.
func hasUUID(name string) bool {
	return strings.HasPrefix(name, protected) && len(name) > arrivalAt+12 && name[versionAt-1] == '-' && name[arrivalAt+12] == '-'
}

func isRanked(name string) bool { return hasUUID(name) && name[versionAt] == '8' }

// sameSession compares the random digits that ranked and plain names have in common.
func sameSession(a, b string) bool {
	return a[:versionAt] == b[:versionAt] && a[variantAt:arrivalAt] == b[variantAt:arrivalAt]
}

// Ranked reports whether n's name carries a rank.
func (n Node) Ranked() bool { return isRanked(n.Name) }

// Rank returns n's rank.
func (n Node) Rank() Rank {
	r := Rank{Arrival: n.Seq}
	if !n.Ranked() {
		return r
	}
	if p, err := strconv.ParseUint(n.Name[versionAt+1:variantAt-1], 16, 16); err == nil && p <= 2*MaxPriority {
		r.Priority = int(p) - MaxPriority
	}
	if a, err := strconv.ParseUint(n.Name[arrivalAt:arrivalAt+8], 16, 31); err == nil {
		r.Arrival = min(n.Seq, int32(a))
	}
	return r
}

// CanBePassed reports whether it is safe to delete the waiter n, in a transaction that
// checks that the node of leader still exists. Its owner then finds out, and joins again.
//
// zk.Lock and kazoo would not find out, and would later hold without a node. A plain node
// of the leader's own session may hold already, because a handoff within a session does
// not wait for the server. A ranked node never takes that shortcut.
func (n Node) CanBePassed(leader Node) bool {
	return hasUUID(n.Name) && n.Kind == leader.Kind && (n.Kind == Mutex || n.Kind == Latch) &&
		(n.Ranked() || !hasUUID(leader.Name) || !sameSession(n.Name, leader.Name))
}
