package health

import (
	"time"

	"github.com/tenure-go/tenure/internal/core/timers"
)

// longestProbation is in session timeouts. Setbacks are forgotten that long after a probation.
const longestProbation = 64

// Probation keeps a session from taking work off others when it is fine most of the time, and
// yet loses its place again and again. The first such setback is forgiven. The second earns a
// probation of T, and each further one doubles that. Its zero value has had no setback.
type Probation struct {
	length time.Duration
	end    timers.Time // zero before the first setback
}

// Setback starts the probation that a setback has earned.
func (p *Probation) Setback(now timers.Time, timeout time.Duration) {
	longest := longestProbation * timeout
	if p.end == 0 || now-p.end > longest {
		p.length = 0
	} else {
		p.length = min(max(2*p.length, timeout), longest)
	}
	p.Restart(now)
}

// Restart has the last probation begin now, for a caller that counts it from the recovery.
func (p *Probation) Restart(now timers.Time) { p.end = timers.After(now, p.length) }

// Length returns how long the last probation is.
func (p *Probation) Length() time.Duration { return p.length }

// End returns when the last probation is over.
func (p *Probation) End() timers.Time { return p.end }
