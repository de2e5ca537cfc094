package chaos

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// The properties that a history can violate.
const (
	exclusive  = "Exclusive"
	fenced     = "Fenced"
	counted    = "No lost update"
	forward    = "Never goes back"
	current    = "Catches up"
	live       = "Live"
	even       = "Even shares"
	clean      = "Clean"
	explained  = "No stray error"
	meaningful = "Enough happened"
)

var properties = []string{exclusive, fenced, counted, forward, current, live, even, clean, explained, meaningful}

// A verdict is the judgement of a history.
type verdict struct {
	violations map[string][]string // by property
	excused    int                 // grants that overlapped another, with an excuse
	// lateContexts counts the grants that overlapped only if holds are taken to last
	// as long as their contexts. A context ends by a timer, which runs late on a
	// starved machine as in a paused process. So this is reported and not judged.
	lateContexts int
}

func (v *verdict) fail(property, format string, args ...any) {
	v.violations[property] = append(v.violations[property], fmt.Sprintf(format, args...))
}

// A quota is the least that a run must have done to mean anything.
type quota struct {
	grants  map[string]int // by recipe
	faults  map[string]int // by kind
	updates int            // of each counter

	activity map[string]int // by kind
}

func (h *history) check(least quota) verdict {
	v := verdict{violations: map[string][]string{}}
	byPath := map[string][]*grant{}
	for _, g := range h.grants {
		byPath[g.path] = append(byPath[g.path], g)
	}
	for _, grants := range byPath {
		h.checkExclusive(&v, grants)
		h.checkFenced(&v, grants)
	}
	for name, c := range h.counters {
		c.check(&v, name)
	}
	for name, values := range h.sightings {
		for i := 1; i < len(values); i++ {
			if values[i] < values[i-1] {
				v.fail(forward, "%s: %d came after %d", name, values[i], values[i-1])
			}
		}
	}
	for i, r := range h.rests {
		if len(r.stale) > 0 {
			v.fail(current, "after round %d, out of date: %v", i+1, r.stale)
		}
		if len(r.starved) > 0 {
			v.fail(live, "after round %d, never granted: %v", i+1, r.starved)
		}
		if len(r.uneven) > 0 {
			v.fail(even, "after round %d: %v", i+1, r.uneven)
		}
		if len(r.left) > 0 {
			v.fail(clean, "after round %d, left behind: %v", i+1, r.left)
		}
	}
	for _, text := range h.errors {
		v.fail(explained, "%s", text)
	}
	h.checkQuota(&v, least)
	return v
}

// checkExclusive looks at who held a path as each of its grants began, which is
// when any overlap begins.
func (h *history) checkExclusive(v *verdict, grants []*grant) {
	var open []*grant
	for _, g := range grants {
		now := g.start
		open = without(append(open, g), func(o *grant) bool { return max(o.live, o.contextLive) < now })
		if !tooMany(open) {
			continue
		}
		isExcused := func(o *grant) bool { return h.excused(o, now) }
		holding := without(open, func(o *grant) bool { return o.live < now })
		switch {
		case tooMany(without(holding, isExcused)):
			v.fail(exclusive, "at %v these held together: %v", now, holding)
		case tooMany(without(open, isExcused)):
			v.lateContexts++
		default:
			v.excused++
		}
	}
}

func without(grants []*grant, drop func(*grant) bool) []*grant {
	return slices.DeleteFunc(slices.Clone(grants), drop)
}

// tooMany reports whether some holder's limit is exceeded. A writer and the
// reader that it downgraded to have one token and one session, and count as one.
func tooMany(holders []*grant) bool {
	for _, g := range holders {
		others := without(holders, func(o *grant) bool {
			return g.limit == alone && o.limit == anyone && o.token == g.token && o.session == g.session
		})
		if len(others) > g.limit {
			return true
		}
	}
	return false
}

func (h *history) excused(g *grant, at time.Duration) bool {
	return slices.ContainsFunc(h.excuses, func(e excuse) bool {
		return e.from <= at && (e.node == g.node || e.session != 0 && e.session == g.session)
	})
}

// checkFenced requires tokens to rise from one exclusive node to the next. A
// resumed term repeats both its node and its token.
func (h *history) checkFenced(v *verdict, grants []*grant) {
	var highest *grant
	for _, g := range grants {
		switch {
		case g.limit != alone || g.live < g.start:
		case highest == nil, g.node != highest.node && g.token > highest.token:
			highest = g
		case g.node == highest.node && g.token == highest.token:
		case g.token < highest.token && h.excused(g, g.start):
			// News of its grant was still on its way when its node was removed.
		default:
			v.fail(fenced, "%v came after %v", g, highest)
		}
	}
}

// check finds a lost update as a value that was written twice, since the writes
// with an unknown outcome could hide one from the total.
func (c *counter) check(v *verdict, name string) {
	updates := slices.SortedFunc(slices.Values(c.updates), func(a, b update) int { return cmp.Compare(a.value, b.value) })
	var last update
	for _, u := range updates {
		if u.value == last.value {
			v.fail(counted, "%s: %d was written with token %d and with token %d", name, u.value, last.token, u.token)
		} else if u.token < last.token {
			v.fail(fenced, "%s: %d was written with token %d, after %d with token %d", name, u.value, u.token, last.value, last.token)
		}
		last = u
	}
	if c.final < max(len(updates), last.value) || c.final > len(updates)+c.unknown {
		v.fail(counted, "%s: it ends at %d, after %d updates up to %d, and %d of unknown outcome", name, c.final, len(updates), last.value, c.unknown)
	}
}

// checkShares returns what is wrong with the shares of a set of count shards at rest. Each
// shard must have one owner. The healthy members must have them all, and differ by at most
// one. If every member is ailing, none takes shards from another, so any split will do.
func checkShares(shares []share, count int) (wrong []string) {
	owners := make([]int, count)
	var healthy []int
	for _, s := range shares {
		for _, n := range s.shards {
			owners[n]++
		}
		if !s.ailing {
			healthy = append(healthy, len(s.shards))
		}
	}
	for n, found := range owners {
		if found != 1 {
			wrong = append(wrong, fmt.Sprintf("shard %d has %d owners", n, found))
		}
	}
	ailingOwner := slices.ContainsFunc(shares, func(s share) bool { return s.ailing && len(s.shards) > 0 })
	if len(healthy) > 0 && (ailingOwner || slices.Max(healthy)-slices.Min(healthy) > 1) {
		wrong = append(wrong, fmt.Sprintf("the shares are %+v", shares))
	}
	return wrong
}

func (h *history) checkQuota(v *verdict, least quota) {
	require := func(what string, got, want map[string]int) {
		for _, name := range slices.Sorted(maps.Keys(want)) {
			if got[name] < want[name] {
				v.fail(meaningful, "%s %s: %d, want at least %d", what, name, got[name], want[name])
			}
		}
	}
	require("grants of", h.grantsByRecipe(), least.grants)
	require("faults of kind", h.faults, least.faults)
	require("count of", h.activity, least.activity)
	for name, c := range h.counters {
		if len(c.updates) < least.updates {
			v.fail(meaningful, "updates of %s: %d, want at least %d", name, len(c.updates), least.updates)
		}
	}
}

// grantsByRecipe counts the holds that were seen live. A MultiLock's parts have
// one start, and count once.
func (h *history) grantsByRecipe() map[string]int {
	counts := map[string]int{}
	for i, g := range h.grants {
		if g.live >= g.start && (i == 0 || h.grants[i-1].start != g.start) {
			counts[g.recipe]++
		}
	}
	return counts
}
