package scenario

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/shard"
)

func TestShardsLeaveASlowMemberAndStayAway(t *testing.T) {
	parallel(t)
	onClocks(t, func(t *testing.T, env *suite.Env, c clock) {
		var (
			mu      sync.Mutex
			owners  = map[int]string{} // of the shards whose work is running
			terms   int
			members sync.WaitGroup
		)
		ctx, cancel := context.WithCancel(t.Context())
		defer members.Wait()
		defer cancel()
		join := func(id string, s *tenure.Session) {
			set := shard.New(s, env.Path, 12, shard.WithID(id), shard.WithSettle(brief/30))
			members.Go(func() {
				wantErr(t, "Run of "+id, set.Run(ctx, func(ctx context.Context, n int) error {
					mu.Lock()
					if rival, owned := owners[n]; owned {
						t.Errorf("shard %d is owned by both %s and %s", n, rival, id)
					}
					owners[n] = id
					terms++
					mu.Unlock()
					<-ctx.Done()
					mu.Lock()
					defer mu.Unlock()
					delete(owners, n)
					return nil
				}), context.Canceled)
			})
		}
		// awaitShares returns how many terms have begun by then.
		awaitShares := func(want map[string]int) (begun int) {
			t.Helper()
			await(t, suite.Patience, func() error {
				mu.Lock()
				defer mu.Unlock()
				shares := map[string]int{}
				for _, id := range owners {
					shares[id]++
				}
				begun = terms
				if !maps.Equal(shares, want) {
					return fmt.Errorf("the shares are %v, want %v", shares, want)
				}
				return nil
			})
			return begun
		}

		// The slow member is the oldest, which is the first to write the plan.
		slow := connect(t, env, brief)
		join("slow", slow)
		awaitShares(map[string]int{"slow": 12})
		join("a", connect(t, env, calm))
		join("b", connect(t, env, calm))
		awaitShares(map[string]int{"slow": 4, "a": 4, "b": 4})

		start, healthy := time.Now(), map[string]int{"a": 6, "b": 6}
		env.Proxy(slow).SetDelay(brief * 30 / 100)
		defer env.Proxy(slow).FullSpeed()
		c.leaveStage()
		before := awaitShares(healthy)
		c.wantWithin(t, "the move", time.Since(start), 5*brief) // the handover crosses the slow link
		time.Sleep(4 * brief)                                   // in which a link with no shards to carry might pass for healthy
		if after := awaitShares(healthy); after != before {
			t.Errorf("%d more terms began after the shards had moved", after-before)
		}
	})
}
