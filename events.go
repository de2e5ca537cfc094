package tenure

import (
	"slices"
	"strconv"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/stream"
)

// Kind says what an [Event] reports.
type Kind int

// The package's documentation says which kinds each stream gives.
const (
	// Connected is the first event of a subscription, if the session is connected.
	Connected Kind = iota + 1
	// Suspended says that the connection broke or the lease lapsed. Holds have
	// ended already, unless they tolerate reconnects.
	Suspended
	// Reconnected follows Suspended or Lost. After Lost, the ZooKeeper session is a new one.
	Reconnected
	// Lost says that a server reported the session expired, or that a suspension
	// has lasted the session timeout. Waiting claims rejoin by themselves.
	Lost
	// Queued says that the claim's node exists.
	Queued
	// Granted carries a new hold, which its receiver must release. A late reader
	// may find that the hold has ended already.
	Granted
	// RevokeRequested says that someone asks the hold to let go. The hold goes on,
	// unless it has [YieldOnRevoke].
	RevokeRequested
	// Ended follows each Granted, once the hold's context has ended. On an
	// observer's stream it is the last event, and Err says what was refused. To a
	// [Trace] it says that the session is closed.
	Ended
	// LeaderChanged says that the leader has changed, or that the leader's ID has.
	LeaderChanged
	// DataChanged carries a watched node's value.
	DataChanged
	// MembersChanged says that a group's members, or their data, have changed. See
	// [Event.Members].
	MembersChanged
	// LinkHealthy says that the connection is not ailing. See [Session.ObserveLink].
	LinkHealthy
	// LinkAiling says that the connection is too slow or unsteady to keep a hold going.
	LinkAiling
)

var kindNames = [...]string{
	Connected: "Connected", Suspended: "Suspended", Reconnected: "Reconnected", Lost: "Lost",
	Queued: "Queued", Granted: "Granted", RevokeRequested: "RevokeRequested", Ended: "Ended",
	LeaderChanged: "LeaderChanged", DataChanged: "DataChanged", MembersChanged: "MembersChanged",
	LinkHealthy: "LinkHealthy", LinkAiling: "LinkAiling",
}

// String returns the constant's name.
func (k Kind) String() string {
	if k < Connected || int(k) >= len(kindNames) {
		return "Kind(" + strconv.Itoa(int(k)) + ")"
	}
	return kindNames[k]
}

// An Event is one item of a stream.
//
// Safety never depends on a stream being read. A reader that is slow or gone
// blocks nothing, and costs only a bounded amount of memory. A reader that falls
// more than 64 events behind loses older ones, but gets the latest state within 50 ms
// of catching up. The events of one hold stay consistent: a reader that loses its Granted
// loses its other events too, and one that gets its Granted also gets its Ended.
type Event struct {
	Kind   Kind
	Time   time.Time
	Path   string      // of the lock, election, node or group; empty for a subscription or a MultiLock
	Hold   *Hold       // for Granted, RevokeRequested and Ended
	Leader Participant // for LeaderChanged; zero when there is none
	Err    error       // for Ended: the cause
	Missed int         // events dropped just before this one
	Value  *Value      // for DataChanged; nil when there is no such node

	members *[]core.Member  // a pointer, so that events can be compared
	line    *[]seqnode.Node // only for AwaitWaiter
}

// Members returns the members in a [MembersChanged] event, sorted by ID. Each call returns
// a new copy.
func (e Event) Members() []Member {
	if e.members == nil {
		return nil
	}
	members := make([]Member, len(*e.members))
	for i, m := range *e.members {
		members[i] = Member{ID: m.ID, Data: []byte(m.Data), Joined: time.UnixMilli(m.Ctime)}
	}
	return members
}

type eventStream = stream.Stream[Event]

// newStreamHub returns a hub whose streams remember the last Granted that was read. A hold
// whose Granted was never read has no work, so nobody waits for its release.
func newStreamHub() *stream.Hub[Event] {
	return &stream.Hub[Event]{Shed: shed, Tracked: func(ev Event) bool { return ev.Kind == Granted }}
}

// shed drops the oldest event that a later one makes out of date. If that is a Granted,
// the other events about its hold are dropped too.
func shed(backlog []Event) []Event {
	i := 0
	for !outdated(backlog[i].Kind, backlog[i+1:]) {
		i++
	}
	hold, missed, kept := backlog[i].Hold, 0, backlog[:i]
	for j, ev := range backlog[i:] {
		if j == 0 || hold != nil && ev.Hold == hold {
			missed += 1 + ev.Missed
			continue
		}
		ev.Missed, missed = ev.Missed+missed, 0
		kept = append(kept, ev)
	}
	clear(backlog[len(kept):])
	return kept
}

// outdated reports whether a later event replaces one of this kind. The session's four
// kinds replace each other. RevokeRequested and Ended are dropped only along with their
// Granted. Only a few events can be up to date at once, so a full backlog always has one
// that is outdated.
func outdated(kind Kind, later []Event) bool {
	return kind != RevokeRequested && kind != Ended && slices.ContainsFunc(later, func(ev Event) bool {
		return ev.Kind == kind || ev.Kind <= Lost && kind <= Lost
	})
}
