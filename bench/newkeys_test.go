package bench

import (
	"fmt"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

func TestTheFirstNewKeyCostsOneMoreRoundTrip(t *testing.T) {
	everywhere(t, func(w world) {
		s, path := w.session(), w.warm("")+"/new"
		if w.exact {
			w.costs(s, func() { w.acquire(s.Mutex(path)) }, 2, "create", "list", "container", "create", "list")
			return
		}
		// How many listings fail depends on which reply is read first.
		sent := w.Proxy(s).Record()
		w.acquire(s.Mutex(path))
		if writes := sent.Frames(proxy.Request(wire.OpCreate, wire.OpCreateContainer)); len(writes) != 3 {
			w.t.Errorf("got %d creates, want the one that fails, the parent's and the node's", len(writes))
		}
	})
}

func TestMissingAncestorsCostOneMoreRoundTripAtAnyDepth(t *testing.T) {
	virtually(t, func(w world) {
		s := w.session()
		w.costs(s, func() { w.acquire(s.Mutex("/a/b/c")) }, 3,
			"create", "list", "container", "create", "list", "container", "container", "container", "exists", "exists", "create", "list")
	})
}

func TestLaterNewKeysAreOneRoundTripAndAreDeletedWithTheRelease(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		key  string
		want []string
	}{
		"shallow": {"%s/%d", []string{"container", "create", "list"}},
		"deep":    {"%s/%d/lock", []string{"container", "container", "exists", "create", "list"}},
	} {
		t.Run(name, func(t *testing.T) {
			everywhere(t, func(w world) {
				s, orders := w.session(), w.warm("/app/prod/locks/orders")
				key := func(n int) *tenure.Lock { return s.Mutex(fmt.Sprintf(c.key, orders, n)) }
				suite.Must(w.t, w.acquire(key(1)).Release())
				w.rest(s)
				var hold *tenure.Hold
				w.costs(s, func() { hold = w.acquire(key(2)) }, 1, c.want...)
				w.costs(s, func() {
					suite.Must(w.t, hold.Release())
				}, 1, "multi", "delete")
				if left := w.Admin.Children(orders); len(left) > 0 {
					w.t.Errorf("the keys %v are left", left)
				}
			})
		})
	}
}

func TestNewKeysLeaveNothingWhenTheirAncestorsWereMissingToo(t *testing.T) {
	// On a real clock, the server could reap the empty ancestors between two keys.
	virtually(t, func(w world) {
		s, orders := w.session(), w.Path+"/app/prod/locks/orders"
		key := func(n int) *tenure.Lock { return s.Mutex(fmt.Sprint(orders, "/", n, "/lock")) }
		for n := range 4 {
			suite.Must(w.t, w.acquire(key(n)).Release())
		}
		w.rest(s)
		var hold *tenure.Hold
		w.costs(s, func() { hold = w.acquire(key(4)) }, 1, "container", "container", "exists", "create", "list")
		suite.Must(w.t, hold.Release())
		if left := w.Admin.Children(orders); len(left) > 0 {
			w.t.Errorf("the keys %v are left", left)
		}
	})
}
