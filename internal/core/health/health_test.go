package health

import (
	"testing"
	"time"
)

// T is 700 here, so an answer is slow from 101 on.
func TestWhatMakesALinkAil(t *testing.T) {
	outage := func(h *Link, from, to time.Duration) {
		h.Broke(from, from)
		h.Reconnected(from, to)
	}
	answers := func(h *Link, count int, each time.Duration) {
		for i := range time.Duration(count) {
			h.Answered(i*each, (i+1)*each)
		}
	}
	for _, c := range []struct {
		name   string
		do     func(*Link)
		ailing bool
	}{
		{"one outage of any length", func(h *Link) { outage(h, 0, 1_000_000) }, false},
		{"two outages in a row", func(h *Link) { outage(h, 0, 350); outage(h, 350, 360) }, true},
		{"two with a rest between", func(h *Link) { outage(h, 0, 350); outage(h, 1400, 1750) }, false},
		{"any number of answers within T/7", func(h *Link) { answers(h, 100, 100) }, false},
		{"slower answers for less than T", func(h *Link) { answers(h, 6, 101) }, false},
		{"slower answers for T", func(h *Link) { answers(h, 7, 101) }, true},
		{"answers that were late together", func(h *Link) { h.Answered(0, 400); h.Answered(1, 401); h.Answered(2, 402) }, false},
		{"throttling for T", func(h *Link) { h.Throttled(0, 350); h.Throttled(350, 700) }, true},
	} {
		var h Link
		h.SetTimeout(700)
		c.do(&h)
		h.Bench()
		if h.Ailing() != c.ailing || h.Benched() != c.ailing {
			t.Errorf("%s: ailing %t and benched %t, want %t", c.name, h.Ailing(), h.Benched(), c.ailing)
		}
	}
}

func TestALinkRecoversTAfterItsLastTrouble(t *testing.T) {
	var h Link
	h.SetTimeout(700)
	h.Answered(0, 5000)
	h.Bench()
	if got := h.RecoversAt(); got != 5700 {
		t.Errorf("it recovers at %d, want 5700", got)
	}
	h.Recover()
	if h.Ailing() || h.Benched() {
		t.Errorf("after its recovery it is %+v", h)
	}
}

func TestProbationDoublesAndIsForgotten(t *testing.T) {
	var p Probation
	for i, want := range []time.Duration{0, 10, 20, 40, 80, 160, 320, 640, 640} {
		p.Setback(p.End()+1, 10)
		if p.Length() != want {
			t.Errorf("setback %d earns %d, want %d", i+1, p.Length(), want)
		}
	}
	p.Restart(10_000)
	if p.End() != 10_640 {
		t.Errorf("from a restart at 10,000 it ends at %d", p.End())
	}
	p.Setback(p.End()+641, 10)
	if p.Length() != 0 {
		t.Errorf("a setback long after the last earns %d", p.Length())
	}
}
