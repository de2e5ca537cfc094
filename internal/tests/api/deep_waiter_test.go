package api

import (
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/wire"
)

func TestDeepWaiterFindsOutThatBothNodesAheadWentUnseen(t *testing.T) {
	t.Parallel()
	for name, c := range nodeWatchers {
		t.Run(name, func(t *testing.T) {
			inBubbleAndOnReal(t, func(f *fixture) {
				s := f.session()
				var ahead []string
				for range 4 {
					ahead = append(ahead, f.contender(f.Path+c.dir, c.marker))
				}
				sent := f.Proxy(s).Record()
				waiter := f.queue(f.ctx, c.recipe(s, f.Path))
				for _, node := range ahead[2:] {
					f.awaitReplies(sent, 1, wire.OpGetData, node)
					f.allow(node, allButRead)
				}
				for _, node := range ahead {
					f.Admin.Delete(node)
				}
				start := time.Now()
				f.ok(errOf(waiter.Await(f.ctx)))
				took := time.Since(start)
				if f.Server != nil && took > 2*f.timeout {
					f.Fatalf("it took %v to find out; want at most %v", took, 2*f.timeout)
				}
			})
		})
	}
}

func TestDeepWaitersOfASessionShareOneReadEveryTwoTimeouts(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		for range 10 {
			f.contender(f.Path, "-__WRIT__")
			f.contender(f.Path, "-__WRIT__")
			f.queue(f.ctx, s.RWMutex(f.Path).Reader())
		}
		pass(time.Second)
		sent := f.Proxy(s).Record()
		pass(10 * f.timeout)
		requests := sent.Frames(func(fr proxy.Frame) bool { return !fr.IsReply() && fr.Op != wire.OpPing })
		equal(f, "requests", len(requests), 5)
		equal(f, "reads", len(sent.Frames(proxy.Request(wire.OpExists))), 5)
	})
}
