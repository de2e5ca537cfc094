package meter

import (
	"time"

	"github.com/tenure-go/tenure"
)

// RunOutcomes are those of a call of Once.Do that ran its work. Their counters should start
// at 0 with the job's first wait, or a rate would miss the first failure.
var RunOutcomes = []string{"succeeded", "failed", "interrupted"}

// job is what the calls of a once-job have shown.
type job struct {
	latest time.Time // the latest tick of any call
	// lastSuccess is the latest tick that this process has run well. A tick that it has skipped
	// does not count, since under AtMostOnce that may have failed elsewhere.
	lastSuccess time.Time
	// interval is the longest time between one tick and the next, so that a job which rests at
	// weekends is not overdue on each of them. It is 0 until there have been two.
	interval time.Duration
}

func (j *job) note(call tenure.TraceSpan) {
	if call.Outcome == "error" { // the tick may have been refused for coming from a wrong clock
		return
	}
	if call.Outcome == "succeeded" && call.Tick.After(j.lastSuccess) {
		j.lastSuccess = call.Tick
	}
	if !call.Tick.After(j.latest) {
		return
	}
	if !j.latest.IsZero() {
		j.interval = max(j.interval, call.Tick.Sub(j.latest))
	}
	j.latest = call.Tick
}
