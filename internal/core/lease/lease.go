// Package lease works out the time until which the servers cannot have expired a session.
// docs/guarantees.md lists what this assumes. T is the session timeout.
//
// Being connected proves nothing, since a server answers pings by itself. Only a write
// that succeeds shows that a quorum still knew the session. Even that write does not
// reset the leader's expiry timer, because a follower reports its clients' activity
// only when the leader pings it, up to T/4 later. So a write sent at w gives a lease
// until the earlier of
//
//	w + T/2
//	a + 0.9 T
//
// Here a is when we sent the last thing that the leader must have heard of. That is the
// handshake, or the newest request or ping that was answered at least T/4 before w.
//
// The leader expires a session no sooner than T after the last activity that it has heard of.
// So the formula is safe:
//
//  1. The leader pings every half tick, and T is at least two ticks. The follower has therefore
//     reported the activity at a before it forwards the write.
//  2. The report and the write travel in order on one connection. The write succeeded, so the
//     report arrived, and the session lives until at least a + T. A new leader gives every
//     session a full T.
//  3. With beats T/6 apart, a is at most T/3 before w. So w + T/2 comes at least T/6 before the
//     session can expire.
//  4. After an idle time or a stall, a can be older. Then a + 0.9 T leaves a margin of T/10.
//
// The margin is used up only if the leader's pings are delayed for longer than that, and the
// follower is then cut off after our write has passed but before its answers to them have.
package lease

import (
	"time"

	"github.com/tenure-go/tenure/internal/core/fifo"
	"github.com/tenure-go/tenure/internal/core/timers"
)

// Lease is the lease of one session. Its zero value has run out.
type Lease struct {
	timeout   time.Duration // T
	until     timers.Time
	lastWrite timers.Time          // w, above
	reported  timers.Time          // a, above
	recent    fifo.Queue[exchange] // those answered too lately to count as reported
}

// exchange is a request or a ping, and its answer.
type exchange struct{ sent, answered timers.Time }

// afterWrite is the most that one write gives.
func (l *Lease) afterWrite() time.Duration { return l.timeout / 2 }

// afterReport leaves a tenth of T for clocks that run at different rates.
func (l *Lease) afterReport() time.Duration { return l.timeout / 10 * 9 }

// reportDelay is half a tick at the most, since T is at least two ticks.
func (l *Lease) reportDelay() time.Duration { return l.timeout / 4 }

// leastForGrant lets a new term last until the next renewal.
func (l *Lease) leastForGrant() time.Duration { return l.timeout / 4 }

// sampleGap keeps the list of exchanges small. Skipping one can only shorten the lease.
func (l *Lease) sampleGap() time.Duration { return l.timeout / 64 }

// Connected starts on a new link, whose handshake was sent at the given time.
func (l *Lease) Connected(sent timers.Time, timeout time.Duration) {
	l.timeout, l.reported = timeout, sent
	l.recent.Take() // the last server may never have reported these
	// This server may have granted a shorter timeout than the last.
	l.until = min(l.until, l.lastWrite+l.afterWrite())
}

// Answered records that the server has now answered a request or a ping.
func (l *Lease) Answered(sent, now timers.Time) {
	if l.recent.Len() == 0 || now-l.recent.Last().answered >= l.sampleGap() {
		l.recent.Push(exchange{sent: sent, answered: now})
	}
	// What is older than T counts for every write that can still succeed, since none of
	// those was sent more than T/2 ago.
	l.countAsReported(now - l.timeout)
}

// Written extends the lease for a write that has succeeded.
func (l *Lease) Written(sent timers.Time) {
	l.countAsReported(sent - l.reportDelay())
	l.lastWrite = sent
	l.until = max(l.until, min(sent+l.afterWrite(), l.reported+l.afterReport()))
}

// End gives the lease up, along with its session.
func (l *Lease) End() { l.until = 0 }

// Until returns when the lease runs out.
func (l *Lease) Until() timers.Time { return l.until }

// LastWrite returns when the last write that succeeded was sent.
func (l *Lease) LastWrite() timers.Time { return l.lastWrite }

// Ample reports whether enough is left to start a term.
func (l *Lease) Ample(now timers.Time) bool { return l.until-now >= l.leastForGrant() }

func (l *Lease) countAsReported(answeredBy timers.Time) {
	for l.recent.Len() > 0 && l.recent.First().answered <= answeredBy {
		l.reported = max(l.reported, l.recent.Pop().sent)
	}
}
