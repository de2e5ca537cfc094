// Package private has the options of tenure.Connect that only this module may give.
//
// Package tenure imports this one, so a caller has to name the type of the result, as in
// WithClock[tenure.Option](source).
package private

import "github.com/tenure-go/tenure/internal/clock"

// Settings is the part of a session's configuration that these options set.
type Settings struct {
	Clock clock.Source
}

func (s *Settings) settings() *Settings { return s }

// config is a configuration that embeds Settings.
type config interface{ settings() *Settings }

// WithClock lets a test put the machine to sleep.
func WithClock[Option ~func(C) error, C config](source clock.Source) Option {
	return func(c C) error {
		c.settings().Clock = source
		return nil
	}
}
