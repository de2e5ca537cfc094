package cli

import (
	"errors"
	"strings"
	"time"
)

// A period is the value of --once-per. It says which tick a caller is due to run.
// The methods take the caller's time zone from the location of now.
type period interface {
	// tick returns the tick for a caller that starts at now, given the last one that is
	// recorded, which is zero if there is none. It returns last if nothing is due, and
	// otherwise a later time that is not after now.
	tick(last, now time.Time) time.Time
	// after returns the time one period after now.
	after(now time.Time) time.Time
}

// maxHeadStart is how long before a period a caller counts as being in it. A scheduler may fire
// a little early, as when it runs by another machine's clock.
const maxHeadStart = 5 * time.Second

// dueTick is p.tick with the head start, so its result may be a little after now.
func dueTick(p period, last, now time.Time) time.Time {
	headStart := min(maxHeadStart, p.after(now).Sub(now)/4)
	return p.tick(last, now.Add(headStart))
}

func setPeriod(to *period) func(string) error {
	return func(s string) error {
		if strings.TrimSpace(s) == "month" {
			*to = month{}
			return nil
		}
		var d time.Duration
		err := setDuration(&d, time.Second)(s)
		if errors.Is(err, errNotADuration) {
			return errors.New(`want seconds, a duration such as 90s, 24h or 168h, or "month"`)
		}
		*to = interval(d)
		return err
	}
}

// month is the period of a calendar month. Its tick is the month's start in the runner's zone.
type month struct{}

// maxZoneOffset is that of the zone in which a month starts first.
const maxZoneOffset = 14 * time.Hour

func (month) tick(last, now time.Time) time.Time {
	y, m, _ := now.Date()
	if earliest := time.Date(y, m, 1, 0, 0, 0, 0, time.UTC).Add(-maxZoneOffset); !last.Before(earliest) {
		return last // a caller in some zone has run this month
	}
	start := time.Date(y, m, 1, 0, 0, 0, 0, now.Location())
	if start.After(now) { // a change of the clocks repeats midnight, and Date chose the second
		return now
	}
	return start
}

func (month) after(now time.Time) time.Time { return now.AddDate(0, 1, 0) }

// An interval is a period of a fixed length. Its ticks are the multiples of that length, which
// are the same in every zone and in every release.
//
// When the clocks go forward, two firings of a crontab line are closer than the length, and
// may fall between the same two multiples. So the next period then starts sooner, by as much as
// the clocks have changed, and a caller that comes in that time runs an early tick. An early tick
// stands for the multiple that follows it. The next period starts just as early, until the clocks
// go back, so a caller that keeps trying still runs once in each.
type interval time.Duration

const (
	// An early tick is ahead of its multiple by some steps. Every change of the clocks fits.
	leadStep, maxLead = 30 * time.Minute, 2 * time.Hour
	// lateMark is added to a tick that is run when the next period's early start has come already.
	// It tells the other callers of that firing that they have not come for the next period.
	lateMark = time.Second
)

func (p interval) tick(last, now time.Time) time.Time {
	length := time.Duration(p)
	start := now.Truncate(length)
	end := start.Add(length)

	lead := last.Truncate(length).Add(length).Sub(last)
	if !p.canLead(lead) {
		lead = 0
	}
	switch multiple := last.Add(lead); {
	case multiple.Before(start):
		if now.Before(end.Add(-p.nextLead(start, 0, now))) {
			return start
		}
		return start.Add(lateMark)
	case multiple.Equal(start):
		if early := end.Add(-p.nextLead(last, lead, now)); !now.Before(early) {
			return early
		}
	}
	return last
}

// canLead reports whether an early tick can be so far ahead of its multiple. A change of the
// clocks by a whole period or more moves each firing to another's place, and needs no early tick.
func (p interval) canLead(lead time.Duration) bool {
	return lead%leadStep == 0 && lead <= maxLead && lead < time.Duration(p)
}

// nextLead returns how early the period starts that follows tick, which was itself early by lead.
func (p interval) nextLead(tick time.Time, lead time.Duration, now time.Time) time.Duration {
	if lead == 0 {
		// A change at the very start of the period counts, since cron then makes up for the
		// firings of the hour that it skips.
		tick = tick.Add(-time.Nanosecond)
	}
	_, then := tick.In(now.Location()).Zone()
	_, present := now.Zone()
	if next := max(lead+time.Duration(present-then)*time.Second, 0); p.canLead(next) {
		return next
	}
	return lead
}

func (p interval) after(now time.Time) time.Time { return now.Add(time.Duration(p)) }

// skipsMonths reports whether p is about a month long, but longer than February.
func (p interval) skipsMonths() bool {
	const day = interval(24 * time.Hour)
	return p > 28*day && p <= 31*day
}
