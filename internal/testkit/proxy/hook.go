package proxy

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tenure-go/tenure/internal/wire"
)

// Verdict is a hook's decision on a frame.
type Verdict int

// What can become of a frame.
const (
	Pass       Verdict = iota
	Drop               // lose it, and carry on
	Disconnect         // lose it, and close its connection
	Cut                // lose it, and cut the proxy until Heal
)

// Hook sees each frame just before it is delivered, and may be called from
// several goroutines at once. To hold up a frame, and all behind it in its
// direction, it blocks. It must return when ctx ends, as the connection closes.
type Hook func(ctx context.Context, f Frame) Verdict

// AddHook consults hook on every frame that the earlier hooks pass, until
// remove is called.
func (p *Proxy) AddHook(hook Hook) (remove func()) {
	edit := func(change func([]*Hook) []*Hook) {
		p.update(func() {
			hooks := change(slices.Clone(*p.hooks.Load()))
			p.hooks.Store(&hooks)
		})
	}
	edit(func(hooks []*Hook) []*Hook { return append(hooks, &hook) })
	return func() {
		edit(func(hooks []*Hook) []*Hook {
			return slices.DeleteFunc(hooks, func(h *Hook) bool { return h == &hook })
		})
	}
}

// runHooks carries out the hooks' verdict, and reports whether f passes.
func (ln *lane) runHooks(hooks []*Hook, f Frame) bool {
	for _, hook := range hooks {
		switch (*hook)(ln.ctx, f) {
		case Pass:
			continue
		case Drop:
		case Disconnect:
			ln.close()
		case Cut:
			ln.proxy.Cut()
		}
		return false
	}
	return true
}

// Match picks frames out. Frame.IsRequest and Frame.IsReply are matches.
type Match func(Frame) bool

// Request matches the requests with one of ops.
func Request(ops ...wire.Op) Match {
	return func(f Frame) bool { return f.Dir == ToServer && slices.Contains(ops, f.Op) }
}

// Reply matches the replies to requests with one of ops.
func Reply(ops ...wire.Op) Match {
	return func(f Frame) bool { return f.Dir == ToClient && slices.Contains(ops, f.Op) }
}

// Nth matches only the n-th frame, from 1, that match does.
func Nth(n int, match Match) Match {
	var seen atomic.Int64
	return func(f Frame) bool { return match(f) && seen.Add(1) == int64(n) }
}

// CutAt cuts the proxy in place of delivering the next frame that matches, and
// then closes cut. Matching a reply loses it after the server has done the work.
func (p *Proxy) CutAt(match Match) (cut <-chan struct{}) {
	done, first := make(chan struct{}), Nth(1, match)
	p.AddHook(func(_ context.Context, f Frame) Verdict {
		if !first(f) {
			return Pass
		}
		p.Cut() // not by verdict, which could come after a prompt Heal
		close(done)
		return Drop
	})
	return done
}

// HoldUp keeps back the next frame that matches, and all behind it, until
// release is called or the connection is cut. It closes held once it has one.
func (p *Proxy) HoldUp(match Match) (held <-chan struct{}, release func()) {
	caught, released, first := make(chan struct{}), make(chan struct{}), Nth(1, match)
	p.AddHook(func(ctx context.Context, f Frame) Verdict {
		if first(f) {
			close(caught)
			select {
			case <-released:
			case <-ctx.Done():
			}
		}
		return Pass
	})
	return caught, sync.OnceFunc(func() { close(released) })
}
