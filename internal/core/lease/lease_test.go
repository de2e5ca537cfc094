package lease

import "testing"

// T is 1,000 here, and every session connects at 0.
func TestWhenTheLeaseEnds(t *testing.T) {
	for _, c := range []struct {
		name string
		do   func(*Lease)
		want int
	}{
		{"a handshake or an answer gives none", func(l *Lease) { l.Answered(10, 20) }, 0},
		{"a write gives T/2 from its sending", func(l *Lease) { l.Written(100) }, 600},
		{"but no more than 0.9 T from the handshake", func(l *Lease) { l.Written(600) }, 900},
		{"an answer T/4 before the write has been reported", func(l *Lease) { l.Answered(150, 350); l.Written(600) }, 1050},
		{"a later one may not have been", func(l *Lease) { l.Answered(150, 351); l.Written(600) }, 900},
		{"the last server's answers do not count", func(l *Lease) { l.Answered(300, 310); l.Connected(100, 1000); l.Written(600) }, 1000},
		{"a new link keeps the lease", func(l *Lease) { l.Written(100); l.Connected(200, 1000) }, 600},
		{"unless it has a shorter timeout", func(l *Lease) { l.Written(100); l.Connected(200, 400) }, 300},
		{"an earlier write takes nothing away", func(l *Lease) { l.Written(100); l.Written(50) }, 600},
		{"a lost session has none", func(l *Lease) { l.Written(100); l.End() }, 0},
	} {
		var l Lease
		l.Connected(0, 1000)
		c.do(&l)
		if got := int(l.Until()); got != c.want {
			t.Errorf("%s: the lease ends at %d, want %d", c.name, got, c.want)
		}
	}
}

func TestAGrantNeedsAQuarterOfT(t *testing.T) {
	var l Lease
	l.Connected(0, 1000)
	l.Written(0)
	if !l.Ample(250) || l.Ample(251) {
		t.Errorf("a lease until %d is ample at 250: %t, and at 251: %t", l.Until(), l.Ample(250), l.Ample(251))
	}
}
