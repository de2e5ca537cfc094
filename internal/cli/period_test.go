package cli

import (
	"fmt"
	"slices"
	"testing"
	"time"
	_ "time/tzdata" // so that the zones are there on every system

	"github.com/tenure-go/tenure/internal/testkit/suite"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

// The zones have changes of half an hour, one hour and two, in both hemispheres, at midnight
// in UTC and in the zone, and of the standard time itself (Nuuk in 2023, Almaty in 2024).
var zoneNames = []string{
	"UTC", "Europe/London", "Europe/Dublin", "Europe/Berlin", "Europe/Chisinau", "Asia/Jerusalem", "Africa/Cairo", "Africa/Casablanca",
	"Atlantic/Azores", "America/Nuuk", "America/St_Johns", "America/New_York", "America/Havana", "America/Los_Angeles", "America/Santiago",
	"America/Asuncion", "Asia/Almaty", "Asia/Kolkata", "Asia/Kathmandu", "Asia/Tokyo", "Australia/Adelaide", "Australia/Lord_Howe",
	"Pacific/Chatham", "Pacific/Kiritimati", "Pacific/Pago_Pago", "Antarctica/Troll",
}

var firstDay, lastDay = time.Date(2023, 1, 2, 0, 0, 0, 0, time.UTC), time.Date(2025, 1, 6, 0, 0, 0, 0, time.UTC)

func zone(t *testing.T, name string) *time.Location {
	t.Helper()
	loc, err := time.LoadLocation(name)
	suite.Must(t, err)
	return loc
}

// wallClock returns what a clock in the zone of t shows, as a time in UTC.
func wallClock(t time.Time) time.Time {
	_, offset := t.Zone()
	return t.UTC().Add(time.Duration(offset) * time.Second)
}

// A season is a stretch of time around a change of the clocks.
type season struct{ from, to time.Time }

func allYears(loc *time.Location) season { return season{firstDay.In(loc), lastDay.In(loc)} }

// seasons returns the first few periods, and those around each change of the clocks.
func seasons(loc *time.Location, length time.Duration) []season {
	margin := 3 * length
	all := []season{{firstDay.In(loc), firstDay.Add(margin).In(loc)}}
	for at := firstDay.In(loc); ; {
		_, at = at.ZoneBounds()
		if at.IsZero() || at.After(lastDay) {
			return all
		}
		all = append(all, season{at.Add(-margin), at.Add(margin)})
	}
}

// A line of a crontab fires whenever the wall clock shows a multiple of length, plus phase.
type cronLine struct {
	length, phase time.Duration
	// catchesUp says that a firing which a change of the clocks skips happens at that change, as
	// in Vixie cron. Other schedulers leave it out.
	catchesUp bool
}

// firings returns the line's times in s. A time that the clocks repeat fires again only if the
// line's whole period is repeated.
func (l cronLine) firings(s season) (times []time.Time) {
	next := func(wall time.Time) time.Time {
		return wall.Add(-l.phase - 1).Truncate(l.length).Add(l.phase + l.length)
	}
	due := next(wallClock(s.from))
	for at := s.from; at.Before(s.to); {
		_, end := at.ZoneBounds()
		if end.IsZero() || end.After(s.to) {
			end = s.to
		}
		wall := wallClock(at)
		change := wall.Sub(wallClock(at.Add(-time.Second)).Add(time.Second))
		if l.catchesUp && change < l.length && due.Before(wall) {
			times = append(times, at)
		}
		if due.Before(wall) || -change >= l.length {
			due = next(wall)
		}
		for ; due.Sub(wall) < end.Sub(at); due = due.Add(l.length) {
			times = append(times, at.Add(due.Sub(wall)))
		}
		at = end
	}
	return times
}

// eachLine calls test with the firings of lines at every half hour, in every zone.
func eachLine(t *testing.T, test func(name string, p interval, firings []time.Time)) {
	for _, name := range zoneNames {
		loc := zone(t, name)
		for _, length := range []time.Duration{30 * time.Minute, time.Hour, 2 * time.Hour, 3 * time.Hour, 4 * time.Hour, 6 * time.Hour, 12 * time.Hour, day, week} {
			for phase := time.Duration(0); phase < length; phase += 30 * time.Minute {
				if length == week && phase > day && phase < week-day {
					continue // the middle of the week is far from a multiple in every zone
				}
				plain, vixie := cronLine{length, phase, false}, cronLine{length, phase, true}
				all := seasons(loc, length)
				// A line that has early ticks carries them from one change to the next.
				first := plain.firings(all[0])[0]
				if length >= 12*time.Hour && first.Sub(first.Truncate(length)) < time.Hour {
					all = []season{allYears(loc)}
				}
				for _, s := range all {
					firings, withCatchUp := plain.firings(s), vixie.firings(s)
					test(fmt.Sprintf("%s, %+v", name, plain), interval(length), firings)
					// Troll's change of two hours can put a firing that is made up for, and the next
					// one, into the early start of one period of three. They count as one.
					if len(withCatchUp) != len(firings) && (name != "Antarctica/Troll" || length != 3*time.Hour) {
						test(fmt.Sprintf("%s, %+v", name, vixie), interval(length), withCatchUp)
					}
				}
			}
		}
	}
}

// A record stands for a job's record on the server.
type record struct {
	t    *testing.T
	last time.Time
}

// do is Once.Do for work that succeeds.
func (r *record) do(tick time.Time) bool {
	if !tick.After(r.last) {
		return false
	}
	r.last = tick.UTC()
	return true
}

// call reports whether a caller that starts at now runs the job.
func (r *record) call(p period, now time.Time) bool {
	tick := dueTick(p, r.last, now)
	if tick.After(r.last) && tick.Sub(now) > maxHeadStart {
		r.t.Fatalf("the tick at %v is %v", now, tick)
	}
	return r.do(tick)
}

// callReleased is call for the command of 73604e8.
func (r *record) callReleased(p interval, now time.Time) bool {
	return r.do(now.Truncate(time.Duration(p)))
}

func TestEveryFiringRunsOnce(t *testing.T) {
	t.Parallel()
	eachLine(t, func(name string, p interval, firings []time.Time) {
		r := record{t: t}
		for _, at := range firings {
			if !r.call(p, at.Add(-400*time.Millisecond)) {
				t.Fatalf("%s: %v is skipped after the tick %v", name, at, r.last)
			}
			if r.call(p, at.Add(20*time.Second)) || r.call(p, at.UTC()) || r.callReleased(p, at) {
				t.Fatalf("%s: another machine repeats %v with the tick %v", name, at, r.last)
			}
		}
	})
}

func TestFiringAfterAMissedOneRunsOnce(t *testing.T) {
	t.Parallel()
	eachLine(t, func(name string, p interval, firings []time.Time) {
		for missed := range 3 {
			r := record{t: t}
			for i, at := range firings {
				if i%3 != missed && (!r.call(p, at) || r.call(p, at.Add(time.Second))) {
					t.Fatalf("%s: %v is skipped or repeated, with the tick %v", name, at, r.last)
				}
			}
		}
	})
}

// The released command comes first at each firing. Any of them could be the last before an upgrade.
func TestUpgradeNeitherSkipsNorRepeats(t *testing.T) {
	t.Parallel()
	eachLine(t, func(name string, p interval, firings []time.Time) {
		r := record{t: t}
		for _, at := range firings {
			upgraded := r
			if !upgraded.call(p, at) {
				t.Fatalf("%s: %v is skipped after the tick %v", name, at, r.last)
			}
			theirs := r.callReleased(p, at)
			// The released command cannot mark a tick as late. That shows only if cron has
			// made up for a skipped firing, or has left one out.
			if upgraded.last.Equal(r.last.Add(lateMark)) {
				r = upgraded
			}
			if ours := r.call(p, at.Add(time.Second)); ours == theirs {
				t.Fatalf("%s: at %v the released command ran: %v, and ours: %v", name, at, theirs, ours)
			}
		}
	})
}

func TestCallerThatKeepsTryingRunsOnceInEachPeriod(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"Europe/London", "Asia/Jerusalem", "America/Nuuk", "America/New_York", "Australia/Lord_Howe", "Antarctica/Troll"} {
		// The second fleet has machines in other zones too.
		for _, fleet := range [][]*time.Location{{zone(t, name)}, {zone(t, name), time.UTC, zone(t, "Australia/Sydney")}} {
			for _, length := range []time.Duration{6 * time.Hour, day} {
				r, runs, last := record{t: t}, 0, firstDay.Add(-length)
				for now := firstDay; now.Before(lastDay); now = now.Add(time.Hour) {
					for _, loc := range fleet {
						if !r.call(interval(length), now.In(loc)) {
							continue
						}
						if gap := now.Sub(last); (gap - length).Abs() > maxLead {
							t.Fatalf("%v, %v: it ran at %v, after %v", fleet, length, now, gap)
						}
						runs, last = runs+1, now
					}
				}
				// The next period may have begun early.
				if extra := runs - int(lastDay.Sub(firstDay)/length); extra != 0 && extra != 1 {
					t.Errorf("%v, %v: %d runs too many", fleet, length, extra)
				}
			}
		}
	}
}

func TestMachinesInDifferentZonesRunADailyLineOnceADay(t *testing.T) {
	t.Parallel()
	for i, name := range zoneNames {
		fleet := []string{name, zoneNames[(i+1)%len(zoneNames)], zoneNames[(i+9)%len(zoneNames)]}
		for phase := time.Duration(0); phase < day; phase += 3 * time.Hour {
			var firings []time.Time
			for _, name := range fleet {
				firings = append(firings, cronLine{day, phase, true}.firings(allYears(zone(t, name)))...)
			}
			slices.SortStableFunc(firings, time.Time.Compare)
			r, days := record{t: t}, []time.Time(nil)
			for _, at := range firings {
				if r.call(interval(day), at) {
					days = append(days, r.last.Round(day))
				}
			}
			for n, got := range days {
				if want := firstDay.Add(time.Duration(n) * day); !got.Equal(want) {
					t.Fatalf("%v at %v: run %d is for %v, want %v", fleet, phase, n, got, want)
				}
			}
			if last := days[len(days)-1]; last.Before(lastDay.Add(-day)) {
				t.Errorf("%v at %v: the last run is for %v", fleet, phase, last)
			}
		}
	}
}

func TestEveryMonthRunsOnce(t *testing.T) {
	t.Parallel()
	var all []*time.Location
	for _, name := range zoneNames {
		all = append(all, zone(t, name))
	}
	for _, loc := range all {
		for _, when := range []struct{ day, hour int }{{1, 0}, {1, 1}, {1, 23}, {15, 12}, {28, 23}} {
			// The job has run under 744h until now.
			r := record{t: t}
			r.callReleased(interval(31*day), time.Date(2020, 12, when.day, when.hour, 0, 0, 0, loc))
			for m := time.January; m <= 72; m++ {
				firing := func(loc *time.Location) time.Time {
					at := time.Date(2021, m, when.day, when.hour, 0, 0, 0, loc)
					if at.Day() != when.day { // the clocks skip midnight
						return at.Add(time.Hour)
					}
					return at
				}
				if !r.call(month{}, firing(loc).Add(-400*time.Millisecond)) {
					t.Fatalf("%v is skipped after the tick %v", firing(loc), r.last)
				}
				for _, other := range all {
					if r.call(month{}, firing(other)) {
						t.Fatalf("%v repeats %v", firing(other), firing(loc))
					}
				}
			}
		}
	}
}
