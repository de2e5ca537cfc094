package api

import (
	"context"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/wire"
)

func TestAwaitWaiterReturnsOnlyWhenSomeoneWaits(t *testing.T) {
	type locks = []*tenure.Lock
	for name, line := range map[string]func(*tenure.Session, string) locks{
		"mutex": func(s *tenure.Session, path string) locks { return locks{s.Mutex(path), s.Mutex(path)} },
		"readers": func(s *tenure.Session, path string) locks {
			return locks{s.RWMutex(path).Reader(), s.RWMutex(path).Reader(), s.RWMutex(path).Writer()}
		},
		"semaphore": func(s *tenure.Session, path string) locks {
			return locks{s.Semaphore(path, 2), s.Semaphore(path, 2), s.Semaphore(path, 2)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(f *fixture) {
				h, others := f.acquire(f.ctx, line(f.session(), f.Path)[0]), line(f.session(), f.Path)[1:]
				holds := []*tenure.Hold{h}
				for _, l := range others[:len(others)-1] {
					holds = append(holds, f.acquire(f.ctx, l))
				}
				brief, cancel := context.WithTimeout(f.ctx, 100*time.Millisecond)
				defer cancel()
				f.is(h.AwaitWaiter(brief), context.DeadlineExceeded)

				wait := f.start(func() error { return h.AwaitWaiter(f.ctx) })
				next := f.queue(f.ctx, others[len(others)-1])
				f.ok(wait())
				f.ok(h.AwaitWaiter(f.ctx))
				for _, h := range holds {
					f.ok(h.Release())
				}
				f.granted(next)
			})
		})
	}
}

func TestAwaitWaiterEndsWithTheHold(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		h := f.acquire(f.ctx, tenure.MultiLock(s.Mutex(f.Path+"/a"), s.Mutex(f.Path+"/b")))
		f.is(h.AwaitWaiter(f.ctx), tenure.ErrInvalidOption)
		wait := f.start(func() error { return h.Parts()[1].AwaitWaiter(f.ctx) })
		f.Admin.Delete(h.Parts()[1].Node())
		f.is(wait(), tenure.ErrEvicted)
		f.is(h.Parts()[0].AwaitWaiter(f.ctx), tenure.ErrEvicted)
	})
}

func TestObserveLinkTellsABadLinkFromABlip(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		ctx, end := f.scope()
		link, states := s.ObserveLink(ctx), s.Subscribe(ctx)
		f.expect(link, tenure.LinkHealthy)
		f.cut(s)
		pass(f.timeout / 2)
		f.heal(s)
		pass(2 * f.timeout)
		equal(f, "the events after a blip", len(link), 0)

		f.Proxy(s).SetDelay(f.timeout / 4)
		f.expect(link, tenure.LinkAiling)
		f.expect(s.ObserveLink(ctx), tenure.LinkAiling)
		equal(f, "Stats.Ailing", s.Stats().Ailing, true)
		f.Proxy(s).FullSpeed()
		f.expect(link, tenure.LinkHealthy)
		equal(f, "Stats.Ailing", s.Stats().Ailing, false)
		end()
		f.expect(link, closed)
		f.expect(states, tenure.Connected, tenure.Suspended, tenure.Reconnected, closed)
	})
}

func TestAwaitWaiterIsOneListingAndReadsNoWaiter(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		h := f.acquire(f.ctx, s.Mutex(f.Path))
		for range 20 {
			f.allow(f.contender(f.Path, "-lock-"), 0)
		}
		sent := f.Proxy(s).Record()
		f.ok(h.AwaitWaiter(f.ctx))
		others := sent.Frames(func(fr proxy.Frame) bool { return fr.IsRequest() && fr.Path != h.Node() && fr.Op != wire.OpRemoveWatch })
		if len(others) != 1 || others[0].Op != wire.OpChildren {
			f.Errorf("the requests are %+v, want one listing", others)
		}
	})
}
