package tenure

import "github.com/tenure-go/tenure/internal/clock"

// WithClock lets a test put the machine to sleep.
func WithClock(source clock.Source) Option {
	return func(c *sessionConfig) error {
		c.clock = source
		return nil
	}
}
