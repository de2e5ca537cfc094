package chaos

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// held returns a grant whose node and session are named for its token.
func held(token int64, limit int, start, end time.Duration, changes ...func(*grant)) *grant {
	g := &grant{
		recipe: "lock", path: "/p", node: "/p/" + strconv.FormatInt(token, 10), session: token, token: token,
		limit: limit, start: start, live: end, contextLive: end,
	}
	for _, change := range changes {
		change(g)
	}
	return g
}

func of(grants ...*grant) history { return history{grants: grants} }

func (h history) with(excuses ...excuse) history {
	h.excuses = excuses
	return h
}

func counting(c counter) history { return history{counters: map[string]*counter{"c": &c}} }

func TestCheckerJudgesHistories(t *testing.T) {
	overlap := of(held(1, alone, 10, 30), held(2, alone, 20, 40))
	inversion := of(held(2, alone, 10, 15), held(1, alone, 20, 25))
	elsewhere := func(g *grant) { g.path = "/q" }
	otherNode := func(g *grant) { g.node = "/p/other" }
	for name, c := range map[string]struct {
		history       history
		least         quota
		violated      string
		excused, late int
	}{
		"one after another":           {history: of(held(1, alone, 10, 19), held(2, alone, 20, 30))},
		"two paths":                   {history: of(held(1, alone, 10, 30), held(2, alone, 20, 40, elsewhere))},
		"two holders":                 {history: overlap, violated: exclusive},
		"two holders for an instant":  {history: of(held(1, alone, 10, 20), held(2, alone, 20, 20)), violated: exclusive},
		"two terms of one node":       {history: of(held(1, alone, 10, 30), held(1, alone, 20, 40)), violated: exclusive},
		"a grant that came too late":  {history: of(held(2, alone, 10, 30), held(1, alone, 20, 0))},
		"a late context":              {history: of(held(1, alone, 10, 15, func(g *grant) { g.contextLive = 30 }), held(2, alone, 20, 40)), late: 1},
		"work that outlived its node": {history: of(held(1, alone, 10, 30, func(g *grant) { g.contextLive = 15 }), held(2, alone, 20, 40)), violated: exclusive},

		"an evicted holder":          {history: overlap.with(excuse{from: 15, node: "/p/1"}), excused: 1},
		"an expired holder":          {history: overlap.with(excuse{from: 15, session: 1}), excused: 1},
		"an eviction of another":     {history: overlap.with(excuse{from: 15, node: "/p/3"}), violated: exclusive},
		"an expiry of another":       {history: overlap.with(excuse{from: 15, session: 3}), violated: exclusive},
		"an eviction after the fact": {history: overlap.with(excuse{from: 25, node: "/p/1"}), violated: exclusive},
		"three holders, one evicted": {history: of(held(1, alone, 10, 50), held(2, alone, 20, 50), held(3, alone, 30, 50)).with(excuse{from: 15, node: "/p/1"}), violated: exclusive, excused: 1},

		"readers":                     {history: of(held(1, anyone, 10, 50), held(2, anyone, 20, 50), held(3, anyone, 30, 50))},
		"a writer joins a reader":     {history: of(held(1, anyone, 10, 50), held(2, alone, 20, 50)), violated: exclusive},
		"a reader joins a writer":     {history: of(held(1, alone, 10, 50), held(2, anyone, 20, 50)), violated: exclusive},
		"a downgrade":                 {history: of(held(1, alone, 10, 25), held(1, anyone, 20, 50, otherNode))},
		"a writer joins a downgrade":  {history: of(held(1, alone, 10, 25), held(1, anyone, 20, 50, otherNode), held(2, alone, 30, 50)), violated: exclusive},
		"two permits of two":          {history: of(held(2, 2, 10, 50), held(1, 2, 20, 25), held(3, 2, 30, 50))},
		"three permits of two":        {history: of(held(1, 2, 10, 50), held(2, 2, 20, 50), held(3, 2, 30, 50)), violated: exclusive},
		"a part of a MultiLock taken": {history: of(held(1, alone, 10, 50), held(2, alone, 10, 50, elsewhere), held(3, alone, 30, 50, elsewhere)), violated: exclusive},

		"a resumed term":           {history: of(held(1, alone, 10, 15), held(1, alone, 20, 25))},
		"a falling token":          {history: inversion, violated: fenced},
		"late news of a grant":     {history: inversion.with(excuse{from: 5, node: "/p/1"})},
		"one token for two nodes":  {history: of(held(1, alone, 10, 15), held(1, alone, 20, 25, otherNode)), violated: fenced},
		"two tokens for one node":  {history: of(held(1, alone, 10, 15, otherNode), held(2, alone, 20, 25, otherNode)), violated: fenced},
		"a write by a stale token": {history: counting(counter{updates: []update{{1, 8}, {2, 7}}, final: 2}), violated: fenced},

		"an unknown write that landed": {history: counting(counter{updates: []update{{3, 8}, {1, 7}}, unknown: 2, final: 3})},
		"a value written twice":        {history: counting(counter{updates: []update{{1, 7}, {1, 8}}, unknown: 1, final: 2}), violated: counted},
		"a write that vanished":        {history: counting(counter{updates: []update{{1, 7}, {3, 8}}, unknown: 1, final: 2}), violated: counted},
		"a refused write that landed":  {history: counting(counter{updates: []update{{1, 7}}, refused: 1, final: 2}), violated: counted},

		"a skipped value":        {history: history{sightings: map[string][]int{"a": {1, 4}, "b": {2}}}},
		"a value that goes back": {history: history{sightings: map[string][]int{"a": {1, 4, 3, 5}}}, violated: forward},
		"a stale observer":       {history: history{rests: []rest{{stale: []string{"a"}}}}, violated: current},
		"too little activity":    {least: quota{activity: map[string]int{memberJoins: 1}}, violated: meaningful},

		"a starved contender": {history: history{rests: []rest{{}, {starved: []string{"a"}}}}, violated: live},
		"uneven shares":       {history: history{rests: []rest{{uneven: []string{"a"}}}}, violated: even},
		"an orphan":           {history: history{rests: []rest{{left: []string{"/p/1"}}, {}}}, violated: clean},
		"a stray error":       {history: history{errors: []string{"no"}}, violated: explained},
		"too few grants":      {history: of(held(1, alone, 10, 15), held(2, alone, 20, 0)), least: quota{grants: map[string]int{"lock": 2}}, violated: meaningful},
		"too few faults":      {least: quota{faults: map[string]int{"cut": 1}}, violated: meaningful},
		"too few updates":     {history: counting(counter{}), least: quota{updates: 1}, violated: meaningful},
	} {
		t.Run(name, func(t *testing.T) {
			v := c.history.check(c.least)
			violated := strings.Join(slices.Collect(maps.Keys(v.violations)), " and ")
			if violated != c.violated || v.excused != c.excused || v.lateContexts != c.late {
				t.Errorf("got %+v; want a violation of %q, %d excused and %d late", v, c.violated, c.excused, c.late)
			}
		})
	}
}

func TestCheckerJudgesShares(t *testing.T) {
	healthy := func(shards ...int) share { return share{shards, false} }
	ailing := func(shards ...int) share { return share{shards, true} }
	for name, c := range map[string]struct {
		shares []share
		right  bool
	}{
		"even":                    {[]share{healthy(0, 2), healthy(1)}, true},
		"even among the healthy":  {[]share{healthy(0, 2), ailing(), healthy(1)}, true},
		"uneven with all ailing":  {[]share{ailing(0, 1, 2), ailing()}, true},
		"uneven":                  {[]share{healthy(0, 1), healthy(2), healthy()}, false},
		"an ailing owner":         {[]share{healthy(0, 1), ailing(2)}, false},
		"unowned":                 {[]share{healthy(0), healthy(1)}, false},
		"unowned with all ailing": {[]share{ailing(0), ailing(1)}, false},
		"owned twice":             {[]share{healthy(0, 1), healthy(1, 2)}, false},
	} {
		if wrong := checkShares(c.shares, 3); c.right != (len(wrong) == 0) {
			t.Errorf("%s: got %q", name, wrong)
		}
	}
}
