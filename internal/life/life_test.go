package life

import (
	"context"
	"errors"
	"testing"
)

func TestWhyAHandleEnds(t *testing.T) {
	errScope, errFailed, errUndeleted := errors.New("scope"), errors.New("failed"), errors.New("undeleted")
	for _, c := range []struct {
		name          string
		scope, failed error // the causes that come before any Close
		closes        bool
		want          error
	}{
		{name: "closed", closes: true},
		{name: "its scope ends", scope: errScope, want: errScope},
		{name: "closed after its scope has ended", scope: errScope, closes: true, want: errScope},
		{name: "an outer handle is closed", scope: ErrClosed, want: ErrClosed},
		{name: "closed after a failure", failed: errFailed, closes: true, want: errFailed},
	} {
		t.Run(c.name, func(t *testing.T) {
			scope, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			causes := make(chan error, 4)
			var l Life
			l.Begin(scope, func(cause error) { causes <- cause })
			l.Watch()
			if c.scope != nil {
				cancel(c.scope)
			}
			if c.failed != nil {
				l.Leave(c.failed)
			}
			if l.Err() != nil {
				t.Errorf("Err is %v before the end", l.Err())
			}
			go func() { l.End(<-causes, errUndeleted) }()
			if c.closes {
				if err := l.Close(); !errors.Is(err, errUndeleted) {
					t.Errorf("Close returned %v", err)
				}
			}
			<-l.Done()
			if !errors.Is(l.Err(), c.want) {
				t.Errorf("Err is %v, want %v", l.Err(), c.want)
			}
		})
	}
}
