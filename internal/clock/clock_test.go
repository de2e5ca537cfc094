package clock

import (
	"testing"
	"time"
)

func TestSleepCountsAndSettingTheClockBackDoesNot(t *testing.T) {
	var monotonic, wall time.Duration
	c := New(func() (time.Duration, time.Duration) { return monotonic, wall })
	for _, step := range []struct {
		what                  string
		monotonic, wall, want time.Duration
	}{
		{"ordinary time", time.Second, time.Second, time.Second},
		{"a sleep", 0, time.Minute, time.Minute},
		{"a wall clock that is set back", time.Second, -time.Hour, time.Second},
		{"a sleep after that", 0, time.Minute, time.Minute},
		{"noise", 0, leastJump / 2, 0},
		{"noise that adds up", 0, leastJump / 2, leastJump},
	} {
		before := c.Now()
		monotonic += step.monotonic
		wall += step.wall
		if got := c.Now() - before; got != step.want {
			t.Errorf("%s took %v, want %v", step.what, got, step.want)
		}
	}
}
