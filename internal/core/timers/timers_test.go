package timers

import "testing"

func TestWhatFires(t *testing.T) {
	type setter = func(name byte, at Time)
	for _, c := range []struct {
		name  string
		do    func(set setter, stop func(name byte))
		fired string // by the time 10
		next  Time
	}{
		{"nothing", func(setter, func(byte)) {}, "", Never},
		{"the earliest first", func(set setter, _ func(byte)) { set('a', 7); set('b', 3); set('c', 10) }, "bac", Never},
		{"not before its time", func(set setter, _ func(byte)) { set('a', 11); set('b', 3) }, "b", 11},
		{"a timer that is moved, once", func(set setter, _ func(byte)) { set('a', 1); set('b', 2); set('a', 3) }, "ba", Never},
		{"no stopped timer", func(set setter, stop func(byte)) { set('a', 1); set('b', 2); stop('a'); stop('c') }, "b", Never},
	} {
		var s Schedule
		var timers [3]Timer
		fired := ""
		c.do(func(name byte, at Time) { s.Set(&timers[name-'a'], at, func() { fired += string(name) }) },
			func(name byte) { s.Stop(&timers[name-'a']) })
		s.Fire(10)
		if fired != c.fired || s.Next() != c.next {
			t.Errorf("%s: %q fired, and the next is at %d; want %q and %d", c.name, fired, s.Next(), c.fired, c.next)
		}
	}
}

func TestATimerCanSetItselfAgain(t *testing.T) {
	var s Schedule
	var timer Timer
	s.Set(&timer, 1, func() { s.Set(&timer, After(5, Never), nil) })
	s.Fire(5)
	if !timer.Running() || timer.At() != Never {
		t.Errorf("running: %t, and due at %d", timer.Running(), timer.At())
	}
}
