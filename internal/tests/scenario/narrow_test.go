package scenario

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

func TestCallThatChokesTheLinkTwiceFails(t *testing.T) {
	parallel(t)
	onClocks(t, func(t *testing.T, env *suite.Env, c clock) {
		big := env.Path + "/big"
		env.Admin.Create(big, strings.Repeat("x", 900_000))
		a := connect(t, env, brief)
		all := duels(t, env, a, connect(t, env, calm))
		env.Proxy(a).Throttle(proxy.BothWays, 100_000) // the reply takes three timeouts
		c.leaveStage()

		start := time.Now()
		_, _, err := a.Get(patient(t), big)
		wantErr(t, "Get", err, tenure.ErrTooLarge)
		if !strings.Contains(fmt.Sprint(err), "choked") {
			t.Errorf("the error does not say that the call choked the link: %v", err)
		}
		// Each attempt is given up after half a timeout, and a redial comes between.
		c.wantWithin(t, "failing", time.Since(start), brief*11/10)

		flush(t, a) // the link is as narrow as before, and serves small calls
		for _, d := range all {
			d.finish()
		}
		if n := a.Stats().Suspensions; c.exact && n != 2 {
			t.Errorf("the link broke %d times, want 2", n)
		}
	})
}

func TestBacklogOnANarrowLinkEndsNoHold(t *testing.T) {
	suite.Long(t)
	parallel(t)
	// The backlog takes 6.4 s to pass, and the lease lasts for 4 s at most.
	const timeout, calls, size, bandwidth = 8 * time.Second, 128, 50_000, 1_000_000
	data := make([]byte, size)
	variants(t, map[string]func(ctx context.Context, d duel, node string) error{
		"Txn": func(ctx context.Context, d duel, node string) error {
			return d.held.Txn(ctx, tenure.OpSet(node, data, -1))
		},
		"Get": func(ctx context.Context, d duel, node string) error {
			_, _, err := d.holder.s.Get(ctx, node)
			return err
		},
	}, func(t *testing.T, call func(context.Context, duel, string) error) {
		onClocks(t, func(t *testing.T, env *suite.Env, c clock) {
			node := env.Path + "/data"
			env.Admin.Create(node, string(data))
			a := connect(t, env, timeout)
			all := duels(t, env, a, connect(t, env, calm))
			env.Proxy(a).Throttle(proxy.BothWays, bandwidth)
			c.leaveStage()

			start, results := time.Now(), make(chan error, calls)
			for i := range calls {
				go func() { results <- call(t.Context(), all[i%len(all)], node) }()
			}
			for range calls {
				suite.Must(t, suite.Receive(t, "a call in the backlog", results))
			}
			if c.exact { // bounding the bytes in flight must not leave the link idle
				c.wantWithin(t, "the backlog", time.Since(start), calls*size*time.Second/bandwidth*11/10)
			}
			for _, d := range all {
				if err := d.held.Err(); err != nil {
					t.Errorf("%v ended: %v", d.held, err)
				}
				d.finish()
			}
		})
	})
}
