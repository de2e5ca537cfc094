package scenario

import (
	"context"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

func TestCloseGoesOutBehindARequestInFlight(t *testing.T) {
	parallel(t)
	type ending struct {
		roundTrip time.Duration // longer than the session waits for an answer
		end       func(*tenure.Session)
	}
	variants(t, map[string]ending{
		"Shutdown": {150 * time.Millisecond, func(s *tenure.Session) {
			ctx, cancel := context.WithCancel(context.Background())
			cancel()
			_ = s.Shutdown(ctx) // it reports the holds that it did not wait for
		}},
		"Close": {time.Second, func(s *tenure.Session) { _ = s.Close() }},
	}, func(t *testing.T, e ending) {
		onClocks(t, func(t *testing.T, env *suite.Env, c clock) {
			a, b := connect(t, env, calm), connect(t, env, calm)
			all := everyRecipe(t, env)
			var successors []*contender
			for _, w := range all {
				// Nothing releases this hold, so only the close can remove its node.
				h, err := w.subject.on(a, w.path, w.subject.once()...).Acquire(patient(t))
				suite.Must(t, err)
				w.begin(w.subject, h)
				successors = append(successors, w.join(b, w.rival))
			}
			flush(t, a)

			env.Proxy(a).Delay(proxy.ToClient, e.roundTrip)
			sent, pass := env.Proxy(a).HoldUp(proxy.Request(wire.OpGetData))
			answered := make(chan error, 1)
			go func() {
				_, _, err := a.Get(t.Context(), "/absent")
				answered <- err
			}()
			suite.Receive(t, "the request", sent)
			pass()
			start := time.Now()
			e.end(a)

			for _, next := range successors {
				c.wantWithin(t, "the handover to "+next.id, next.granted().began.Sub(start), e.roundTrip)
			}
			if suite.Receive(t, "the end of the request", answered) == nil {
				t.Error("a Get of a missing node succeeded")
			}
			finishAll(all)
		})
	})
}
