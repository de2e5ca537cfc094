package tenure

import (
	"slices"

	"github.com/tenure-go/tenure/internal/stream"
)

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
