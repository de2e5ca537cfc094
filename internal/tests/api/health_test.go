package api

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// ways has each call by which work comes to run under a hold on path. Each returns once the
// work has.
var ways = map[string]func(ctx context.Context, s *tenure.Session, path string, work func(context.Context) error) error{
	"Run": func(ctx context.Context, s *tenure.Session, path string, work func(context.Context) error) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		return s.Election(path).Run(ctx, func(ctx context.Context) error {
			defer cancel()
			return work(ctx)
		})
	},
	"Do": func(ctx context.Context, s *tenure.Session, path string, work func(context.Context) error) error {
		return s.Mutex(path).Do(ctx, work)
	},
	"Acquire": func(ctx context.Context, s *tenure.Session, path string, work func(context.Context) error) error {
		return workUnder(work)(s.Semaphore(path, 1).Acquire(ctx))
	},
	"TryAcquire": func(ctx context.Context, s *tenure.Session, path string, work func(context.Context) error) error {
		return workUnder(work)(s.RWMutex(path).Writer().TryAcquire(ctx))
	},
	"Await": func(ctx context.Context, s *tenure.Session, path string, work func(context.Context) error) error {
		c, err := s.RWMutex(path).Reader().Join(ctx)
		if err != nil {
			return err
		}
		defer c.Close()
		return workUnder(work)(c.Await(ctx))
	},
	"Events": func(ctx context.Context, s *tenure.Session, path string, work func(context.Context) error) error {
		c, err := s.Election(path, tenure.SingleTerm(), tenure.WithGrace(time.Second)).Join(ctx)
		if err != nil {
			return err
		}
		defer c.Close()
		for ev := range c.Events() {
			if ev.Kind == tenure.Granted {
				return workUnder(work)(ev.Hold, nil)
			}
		}
		return c.Err()
	},
	"MultiLock": func(ctx context.Context, s *tenure.Session, path string, work func(context.Context) error) error {
		return tenure.MultiLock(s.Mutex(path+"-2"), s.Mutex(path)).Do(ctx, work)
	},
	"Once": func(ctx context.Context, s *tenure.Session, path string, work func(context.Context) error) error {
		return errOf(s.Once(path).Do(ctx, time.Now(), work))
	},
}

func workUnder(work func(context.Context) error) func(*tenure.Hold, error) error {
	return func(h *tenure.Hold, err error) error {
		if err != nil {
			return err
		}
		defer func() { _ = h.Release() }()
		return work(h.Context())
	}
}

// wedge starts work that ignores its context until free is called.
func (f *fixture) wedge(ctx context.Context, s *tenure.Session, way string) (h *tenure.Hold, free func()) {
	f.Helper()
	holds, freed := make(chan *tenure.Hold), make(chan struct{})
	wait := f.start(func() error {
		return ways[way](ctx, s, f.Path, func(ctx context.Context) error {
			h, _ := tenure.HoldFrom(ctx)
			holds <- h
			<-freed
			return nil
		})
	})
	free = sync.OnceFunc(func() {
		close(freed)
		_ = wait() // the tests look at the health or the trace instead
	})
	f.Cleanup(free)
	return suite.Receive(f, "the work to start", holds), free
}

// endings has each way in which a hold can end under its work.
var endings = map[string]func(*fixture, *tenure.Session, *tenure.Hold){
	"outage": func(f *fixture, s *tenure.Session, _ *tenure.Hold) { f.Cut(s) },
	"blip":   func(f *fixture, s *tenure.Session, _ *tenure.Hold) { f.cut(s); f.Heal(s) },
	"expiry": func(f *fixture, s *tenure.Session, _ *tenure.Hold) { f.Expire(s) },
	"close":  func(f *fixture, s *tenure.Session, _ *tenure.Hold) { f.ok(s.Close()) },
	"eviction": func(f *fixture, _ *tenure.Session, h *tenure.Hold) {
		f.ok(f.session().Evict(f.ctx, append(h.Parts(), h)[0].Node()))
	},
}

func TestHealthFailsWhenWorkOutlastsItsHoldByTheTimeout(t *testing.T) {
	for way := range ways {
		for name, end := range endings {
			t.Run(way+"/"+name, func(t *testing.T) {
				inBubble(t, func(f *fixture) {
					s := f.session()
					h, free := f.wedge(f.ctx, s, way)
					pass(2 * f.timeout)
					f.ok(s.CheckHealth()) // a live hold may last as long as it likes

					ended := make(chan time.Time, 1)
					context.AfterFunc(h.Context(), func() { ended <- time.Now() })
					end(f, s, h)
					pass(time.Until(suite.Receive(f, "the end", ended).Add(f.timeout)))
					f.ok(s.CheckHealth())
					pass(time.Millisecond)
					f.says(s.CheckHealth(), strconv.Quote(f.Path), "6.001s ago", h.Err().Error())
					pass(10 * f.timeout)
					f.says(s.CheckHealth(), strconv.Quote(f.Path))
					free()
					f.ok(s.CheckHealth())
				})
			})
		}
	}
}

func TestHealthFailsAfterTheGraceHasLetASuccessorStart(t *testing.T) {
	inBubbleAndOnReal(t, func(f *fixture) {
		s, standby := f.session(), f.session()
		ctx, end := f.scope()
		c, h := f.win(ctx, s.Election(f.Path, tenure.WithGrace(time.Millisecond)))
		next := f.queue(f.ctx, standby.Election(f.Path))
		end()
		f.granted(next)
		f.is(f.done(c), errScope)
		suite.Eventually(f, "the check to fail", func() bool { return s.CheckHealth() != nil })
		f.says(s.CheckHealth(), f.Path, errScope.Error())
		f.ok(standby.CheckHealth())
		_ = h.Release() // it reports the grace
		f.ok(s.CheckHealth())
	})
}

func TestHealthNamesTheOldestOfSeveral(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		var holds []*tenure.Hold
		for i := range 5 {
			ctx, end := f.scope()
			_, h := f.win(ctx, s.Mutex(fmt.Sprint("/", i)))
			holds = append(holds, h)
			end()
			pass(time.Second)
		}
		pass(f.timeout)
		f.says(s.CheckHealth(), `"/0"`, "5 holds")
		_ = holds[0].Release() // it reports the grace
		f.says(s.CheckHealth(), `"/1"`, "4 holds")
	})
}

func TestHealthPassesWhereARestartWouldNotHelp(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		ctx, end := f.scope()
		f.win(f.ctx, f.session().Election("/standby"))
		f.queue(ctx, s.Election("/standby"))
		unread := f.queue(ctx, s.Election("/unread"))
		leader := f.start(func() error {
			return s.Election("/leader").Run(ctx, func(ctx context.Context) error {
				<-ctx.Done()
				time.Sleep(f.timeout - time.Second)
				return nil
			})
		})
		pass(time.Second)
		_, granted := unread.Hold()
		equal(f, "whether the unread claim was granted", granted, true)
		// The job's work is over, but it keeps its hold for T while it tries to record the tick.
		job := f.start(func() error {
			return errOf(s.Once("/job").Do(ctx, time.Now(), func(context.Context) error {
				f.Blackhole(s)
				time.AfterFunc(time.Millisecond, func() { f.Cut(s) })
				return nil
			}))
		})
		for range 300 {
			pass(f.timeout / 100)
			f.ok(s.CheckHealth())
		}
		equal(f, "whether the session is connected", s.Stats().Connected, false)
		f.is(job(), tenure.ErrInterrupted)
		end()
		f.is(leader(), context.Canceled)
	})
}

// stallingContext holds up whoever asks it for a value, once it is armed.
type stallingContext struct {
	context.Context
	armed           atomic.Bool
	stalled, resume chan struct{}
}

func (c *stallingContext) Value(key any) any {
	if c.armed.Swap(false) {
		close(c.stalled)
		<-c.resume
	}
	return c.Context.Value(key)
}

func TestHealthDoesNotWaitForTheSessionGoroutine(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		wedged, end := f.scope()
		_, free := f.wedge(wedged, s, "Do")
		end()
		// The session goroutine derives a hold's context from this one at the grant.
		ctx := &stallingContext{Context: f.ctx, stalled: make(chan struct{}), resume: make(chan struct{})}
		defer close(ctx.resume)
		blocker := f.acquire(f.ctx, f.session().Mutex("/other"))
		f.queue(ctx, s.Mutex("/other"))
		ctx.armed.Store(true)
		f.ok(blocker.Release())
		suite.Receive(f, "the session goroutine to stall", ctx.stalled)

		pass(f.timeout + time.Second)
		f.says(s.CheckHealth(), f.Path)
		go free() // Release waits for the session goroutine, but the work has stopped
		pass(time.Second)
		f.ok(s.CheckHealth())
	})
}
