package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

type callerKey struct{}

// heard is one end of a span.
type heard struct {
	tenure.TraceSpan
	caller any // the context's value for callerKey
}

// recorder is a trace that fails the test unless starts and ends pair up.
type recorder struct {
	f *fixture

	mu      sync.Mutex
	open    map[uint64]tenure.TraceSpan
	story   []string // "wait", "granted 1s", "hold", "released 2s"
	ends    []heard
	changes []tenure.Event
	dropped int
}

// recorder must be made before its session, so that it checks after the session is closed.
func (f *fixture) recorder() *recorder {
	r := &recorder{f: f, open: map[uint64]tenure.TraceSpan{}}
	f.Cleanup(func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if len(r.open) > 0 {
			f.Errorf("these spans never ended: %+v", r.open)
		}
	})
	return r
}

func (r *recorder) trace() *tenure.Trace {
	start := func(what string) func(context.Context, tenure.TraceSpan) {
		return func(_ context.Context, span tenure.TraceSpan) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if _, again := r.open[span.ID]; again || (span.Hold != nil) != (what == "hold") {
				r.f.Errorf("a bad start of a %s: %+v", what, span)
			}
			r.open[span.ID], r.story = span, append(r.story, what)
		}
	}
	end := func(ofHold bool) func(context.Context, tenure.TraceSpan) {
		return func(ctx context.Context, span tenure.TraceSpan) {
			r.mu.Lock()
			defer r.mu.Unlock()
			began, ok := r.open[span.ID]
			if !ok || began.Start != span.Start || began.Hold != span.Hold || (span.Hold != nil) != ofHold {
				r.f.Errorf("the end %+v does not match the start %+v", span, began)
			}
			delete(r.open, span.ID)
			r.story = append(r.story, fmt.Sprint(span.Outcome, " ", span.Duration))
			r.ends = append(r.ends, heard{span, ctx.Value(callerKey{})})
		}
	}
	return &tenure.Trace{
		WaitStart: start("wait"), WaitEnd: end(false), HoldStart: start("hold"), HoldEnd: end(true),
		SessionChanged: func(_ context.Context, _ *tenure.Session, ev tenure.Event) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.changes = append(r.changes, ev)
		},
		Dropped: func(n int) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.dropped += n
		},
	}
}

func (r *recorder) option() tenure.Option { return tenure.WithTrace(r.trace()) }

// hears checks what the trace has heard of spans since the last call. It is for a bubble.
func (r *recorder) hears(want ...string) {
	r.f.Helper()
	pass(0)
	r.mu.Lock()
	defer r.mu.Unlock()
	story := r.story
	r.story = nil
	equal(r.f, "the trace", story, want)
}

func (r *recorder) kinds() (kinds []tenure.Kind) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, ev := range r.changes {
		kinds = append(kinds, ev.Kind)
	}
	return kinds
}

func TestTraceCoversEveryCall(t *testing.T) {
	recipes := map[string]string{
		"Run": "election", "Events": "election", "Do": "mutex", "Acquire": "semaphore", "TryAcquire": "writer",
		"Await": "reader", "MultiLock": "multilock", "Once": "once",
	}
	onBoth(t, func(f *fixture) {
		for way, call := range ways {
			r, path := f.recorder(), "/"+way
			s := f.ConnectString(f, f.Addr()+f.Path, f.options([]tenure.Option{r.option()})...)
			var h *tenure.Hold
			f.ok(ignoreCanceled(call(context.WithValue(f.ctx, callerKey{}, way), s, path, func(ctx context.Context) error {
				h, _ = tenure.HoldFrom(ctx)
				return nil
			})))
			f.ok(s.Close())
			suite.Eventually(f, "the last hook", func() bool { return slices.Contains(r.kinds(), tenure.Ended) })

			equal(f, way+": the number of spans", len(r.ends), 2)
			wait := tenure.TraceSpan{Session: s, Recipe: recipes[way], Path: path, Outcome: "granted"}
			switch wait.Recipe {
			case "election", "once":
				wait.Name = f.Path + path
			case "multilock":
				wait.Path, wait.Parts = "", []string{path, path + "-2"}
			}
			hold := wait
			hold.Hold, hold.Err, hold.Outcome = h, tenure.ErrReleased, "released"
			if way == "Run" {
				hold.Err, hold.Outcome = context.Canceled, "canceled"
			}
			for i, want := range []tenure.TraceSpan{wait, hold} {
				got := r.ends[i]
				want.ID, want.Start, want.Duration = got.ID, got.Start, got.Duration
				equal(f, way, got, heard{want, way})
			}
		}
	})
}

func ignoreCanceled(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func TestTraceFollowsACandidate(t *testing.T) {
	inBubble(t, func(f *fixture) {
		r := f.recorder()
		s, other := f.session(r.option()), f.session()
		first := f.acquire(f.ctx, other.Mutex(f.Path))
		holds, resign := make(chan *tenure.Hold, 1), make(chan struct{})
		ctx, end := f.scope()
		run := f.start(func() error {
			return s.Election(f.Path, tenure.YieldOnRevoke()).Run(ctx, func(ctx context.Context) error {
				h, _ := tenure.HoldFrom(ctx)
				holds <- h
				select {
				case <-resign:
				case <-ctx.Done():
					time.Sleep(time.Second) // the term's end is heard before its work stops
				}
				return nil
			})
		})
		r.hears("wait")
		pass(3 * time.Second)
		f.ok(first.Release())
		r.hears("granted 3s", "hold")

		for _, step := range []struct {
			outcome string
			end     func(*tenure.Hold)
		}{
			{"revoked", func(h *tenure.Hold) { f.ok(other.Revoke(f.ctx, h.Node())) }},
			{"evicted", func(h *tenure.Hold) { f.ok(other.Evict(f.ctx, h.Node())) }},
			{"suspended", func(*tenure.Hold) { f.Cut(s); f.Heal(s) }},
		} {
			pass(2 * time.Second)
			step.end(<-holds)
			r.hears(step.outcome+" 2s", "wait")
			pass(time.Second)
			r.hears("granted 1s", "hold")
		}
		pass(time.Second)
		<-holds
		resign <- struct{}{}
		r.hears("released 1s", "wait", "granted 0s", "hold")
		end()
		f.is(run(), context.Canceled)
		r.hears("canceled 0s")
		f.is(r.ends[len(r.ends)-1].Err, errScope)

		f.is(s.Election(f.Path).Run(f.ctx, func(context.Context) error { return errWork }), errWork)
		r.hears("wait", "granted 0s", "hold", "closed 0s")
	})
}

func TestTraceStartsNoWaitForACandidateWhoseScopeEndsWithItsTerm(t *testing.T) {
	inBubble(t, func(f *fixture) {
		r := f.recorder()
		s := f.session(r.option())
		outer := f.acquire(f.ctx, s.Mutex("/outer"))
		f.win(outer.Context(), s.Election(f.Path))
		r.hears("wait", "granted 0s", "hold", "wait", "granted 0s", "hold")
		f.Cut(s)
		r.hears("suspended 0s", "suspended 0s")
	})
}

func TestTraceSaysWhyAWaitFailed(t *testing.T) {
	inBubble(t, func(f *fixture) {
		r := f.recorder()
		s := f.session(r.option())
		f.acquire(f.ctx, f.mutex())

		f.is(errOf(s.Mutex(f.Path).TryAcquire(f.ctx)), tenure.ErrLocked)
		r.hears("wait", "locked 0s")
		f.is(s.Mutex(f.Path, tenure.WithMaxWait(time.Second)).Do(f.ctx, noWork), tenure.ErrLocked)
		r.hears("wait", "locked 1s")
		f.ok(f.queue(f.ctx, s.Election(f.Path)).Close())
		r.hears("wait", "closed 0s")

		private := f.session(tenure.WithDigestAuth("a", "b"), tenure.WithACL(tenure.ACL{Scheme: "auth", Perms: tenure.PermAll}))
		f.acquire(f.ctx, private.Mutex("/private"))
		f.is(s.Mutex("/private").Do(f.ctx, noWork), tenure.ErrNoAuth)
		r.hears("wait", "error 0s")
		f.is(r.ends[3].Err, tenure.ErrNoAuth)

		// The wait is over when the caller gives up, however long the delete takes.
		f.Blackhole(s)
		ctx, cancel := context.WithTimeout(f.ctx, time.Second)
		defer cancel()
		f.is(errOf(s.Mutex(f.Path).Acquire(ctx)), context.DeadlineExceeded)
		r.hears("wait", "timeout 1s")
	})
}

func TestTraceHearsOfALostHold(t *testing.T) {
	inBubble(t, func(f *fixture) {
		r := f.recorder()
		s := f.session(r.option())
		h := f.acquire(f.ctx, s.Mutex(f.Path, tenure.TolerateReconnects()))
		f.Expire(s)
		f.ends(h, tenure.ErrLost)
		f.ok(s.Close())
		equal(f, "the outcome", r.ends[1].Outcome, "lost")
	})
}

func TestTraceHearsTheSessionsChanges(t *testing.T) {
	inBubble(t, func(f *fixture) {
		r := f.recorder()
		s := f.session(r.option())
		f.cut(s)
		f.heal(s)
		f.Expire(s)
		pass(time.Second)
		equal(f, "the changes", r.kinds(), []tenure.Kind{
			tenure.Connected, tenure.Suspended, tenure.Reconnected, tenure.Suspended, tenure.Lost, tenure.Reconnected,
		})
		for _, ev := range r.changes {
			equal(f, "whether "+ev.Kind.String()+" has a reason", ev.Err != nil, ev.Kind == tenure.Suspended || ev.Kind == tenure.Lost)
		}
		for !s.Stats().Ailing {
			f.cut(s)
			f.heal(s)
		}
		pass(10 * f.timeout)
		f.ok(s.Close())
		link := slices.DeleteFunc(r.kinds(), func(k tenure.Kind) bool { return k <= tenure.Lost })
		equal(f, "the other changes", link, []tenure.Kind{tenure.LinkAiling, tenure.LinkHealthy, tenure.Ended})
	})
}

func TestTraceHearsConnectsContextUnlessConnectFails(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var callers []any
		trace := tenure.WithTrace(&tenure.Trace{SessionChanged: func(ctx context.Context, _ *tenure.Session, _ tenure.Event) {
			callers = append(callers, ctx.Value(callerKey{}))
		}})
		ctx, cancel := context.WithTimeout(context.WithValue(f.ctx, callerKey{}, "main"), time.Second)
		defer cancel()
		s, err := tenure.Connect(ctx, f.Addr(), quiet, trace, tenure.WithDialer(f.Dial))
		f.ok(err)
		f.ok(s.Close())
		equal(f, "the callers", callers, []any{"main", "main"})

		f.Stop()
		f.is(errOf(tenure.Connect(ctx, f.Addr(), quiet, trace, tenure.WithDialer(f.Dial))), context.DeadlineExceeded)
		equal(f, "the number of calls", len(callers), 2)
	})
}

func TestTraceEndsEverySpanAtClose(t *testing.T) {
	for name, stop := range map[string]func(*fixture, *tenure.Session){
		"Close":    func(f *fixture, s *tenure.Session) { f.ok(s.Close()) },
		"Shutdown": func(f *fixture, s *tenure.Session) { f.ok(s.Shutdown(f.ctx)) },
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				r := f.recorder()
				trace := r.trace()
				holdEnd := trace.HoldEnd
				trace.HoldEnd = func(ctx context.Context, span tenure.TraceSpan) {
					time.Sleep(100 * time.Millisecond)
					holdEnd(ctx, span)
				}
				s := f.session(tenure.WithTrace(trace))
				f.queue(f.ctx, s.Election(f.Path))
				r.hears("wait", "granted 0s", "hold")
				f.queue(f.ctx, s.Election(f.Path))
				r.hears("wait")
				stop(f, s)
				equal(f, "the spans that are open", len(r.open), 0)
				r.hears("closed 0s", "closed 0s")
			})
		})
	}
}

func TestTracePairsUpUnderFaults(t *testing.T) {
	inBubble(t, func(f *fixture) {
		r := f.recorder()
		s := f.session(r.option())
		var callers sync.WaitGroup
		for i, way := range slices.Sorted(maps.Keys(ways)) {
			for j := range 2 {
				random := rand.New(rand.NewPCG(uint64(i), uint64(j)))
				callers.Go(func() {
					for err := error(nil); !errors.Is(err, tenure.ErrClosed); time.Sleep(10 * time.Millisecond) {
						ctx, cancel := context.WithTimeout(f.ctx, time.Duration(random.IntN(30))*10*time.Millisecond)
						err = ways[way](ctx, s, "/"+way, func(context.Context) error {
							time.Sleep(time.Duration(random.IntN(10)) * 10 * time.Millisecond)
							return nil
						})
						cancel()
					}
				})
			}
		}
		for i := range 4 {
			time.Sleep(305 * time.Millisecond)
			if i == 2 {
				f.Expire(s)
			} else {
				f.Cut(s)
				f.Heal(s)
			}
		}
		f.ok(s.Close())
		callers.Wait()
		outcomes := map[string]int64{}
		for _, span := range r.ends {
			outcomes[span.Outcome]++
		}
		equal(f, "the waits that were granted", outcomes["granted"], s.Stats().Grants)
		for _, word := range []string{"released", "suspended", "timeout"} {
			equal(f, fmt.Sprint("whether there is ", word, " in ", outcomes), outcomes[word] > 0, true)
		}
	})
}

func TestTraceHearsASecondWaitAfterAGrantThatCameTooLate(t *testing.T) {
	inBubble(t, func(f *fixture) {
		r := f.recorder()
		s := f.session(r.option())
		first := f.acquire(f.ctx, f.mutex())
		ctx := &dozingContext{Context: f.ctx, wake: make(chan struct{})}
		acquired := f.start(func() error { return errOf(s.Mutex(f.Path).Acquire(ctx)) })
		r.hears("wait")
		f.ok(first.Release())
		r.hears("granted 0s", "hold")
		f.Cut(s)
		r.hears("suspended 0s", "wait")
		close(ctx.wake)
		f.Heal(s)
		f.ok(acquired())
		f.ok(s.Close())
		equal(f, "the second wait's outcome", r.ends[2].Outcome, "granted")
	})
}

// dozingContext keeps Acquire from noticing its grant until wake is closed.
type dozingContext struct {
	context.Context
	wake chan struct{}
}

func (c *dozingContext) Done() <-chan struct{} {
	<-c.wake
	return c.Context.Done()
}

func TestBlockedHookDelaysNothingAndKeepsLittle(t *testing.T) {
	const cycles, backlog = 2100, 4096
	inBubble(t, func(f *fixture) {
		stuck, prompt, free := f.recorder(), f.recorder(), make(chan struct{})
		trace := stuck.trace()
		changed := trace.SessionChanged
		trace.SessionChanged = func(ctx context.Context, s *tenure.Session, ev tenure.Event) {
			<-free
			changed(ctx, s, ev)
		}
		s := f.session(tenure.WithTrace(trace), prompt.option(), tenure.WithTrace(new(tenure.Trace)))
		began := time.Now()
		lock := s.Mutex(f.Path, tenure.Reentrant())
		h := f.acquire(f.ctx, lock)
		for range cycles {
			f.ok(lock.Do(h.Context(), noWork))
		}
		f.Cut(s)
		f.ends(h, tenure.ErrSuspended)
		equal(f, "the time taken", time.Since(began), 0)
		f.heal(s)
		f.win(f.ctx, s.Election("/lasting"))
		pass(0)
		equal(f, "the spans that the other trace heard", len(prompt.ends), 2*cycles+3)

		close(free)
		pass(0)
		equal(f, "the spans that were kept", len(stuck.ends), backlog)
		equal(f, "what was dropped, with the suspension", stuck.dropped, 2*cycles+3-backlog+1)
		equal(f, "the changes", stuck.kinds(), []tenure.Kind{tenure.Connected, tenure.Reconnected})
		open := slices.Collect(maps.Values(stuck.open))
		equal(f, "whether it knows of the live term", len(open) == 1 && open[0].Path == "/lasting" && open[0].Hold != nil, true)
	})
}

func TestCloseDoesNotWaitLongForABlockedHook(t *testing.T) {
	inBubble(t, func(f *fixture) {
		r, free := f.recorder(), make(chan struct{})
		trace := r.trace()
		trace.SessionChanged = func(context.Context, *tenure.Session, tenure.Event) { <-free }
		s := f.session(tenure.WithTrace(trace), tenure.WithTrace(trace))
		began := time.Now()
		f.ok(s.Close())
		equal(f, "the time taken", time.Since(began), 500*time.Millisecond)

		s = f.session(tenure.WithTrace(trace))
		h := f.acquire(f.ctx, s.Mutex(f.Path))
		f.ok(s.Close())
		f.nodeIsGone(h)
		close(free)
		r.hears("wait", "granted 0s", "hold", "closed 0s")
	})
}

func TestTraceAs(t *testing.T) {
	inBubble(t, func(f *fixture) {
		r := f.recorder()
		s := f.session(r.option())
		orders := s.Mutex("/orders/1", tenure.TraceAs("order", "eu"))
		f.ok(orders.Do(f.ctx, noWork))
		f.ok(tenure.MultiLock(s.Mutex("/a"), orders).Do(f.ctx, noWork))
		pass(0)
		equal(f, "the number of spans", len(r.ends), 4)
		for _, span := range r.ends {
			equal(f, "the recipe and the name", span.Recipe+" "+span.Name, "order eu")
		}

		for _, err := range []error{
			s.Mutex(f.Path, tenure.TraceAs("", "a")).Do(f.ctx, noWork),
			s.Mutex(f.Path, tenure.TraceAs("a", "\xff")).Do(f.ctx, noWork),
			errOf(s.Group(f.Path, tenure.TraceAs("a", "b")).Members(f.ctx)),
			errOf(tenure.Connect(f.ctx, f.Addr(), tenure.WithTrace(nil), noDial(f.T))),
		} {
			f.is(err, tenure.ErrInvalidOption)
			f.says(err, "Trace")
		}
	})
}

// It is not parallel, since the profile counts every goroutine's allocations.
func TestNoTraceAllocatesNothing(t *testing.T) {
	defer func(rate int) { runtime.MemProfileRate = rate }(runtime.MemProfileRate)
	runtime.MemProfileRate = 1
	f := newFixture(t, suite.InProcess(t, zkserver.Config{}))
	cost := func(opts ...tenure.Option) int64 {
		before := allocationsForTracing()
		s := f.session(opts...)
		for way, call := range ways {
			f.ok(ignoreCanceled(call(f.ctx, s, "/"+way, noWork)))
		}
		f.ok(s.Close())
		return allocationsForTracing() - before
	}
	equal(f, "allocations with no trace", cost(), 0)
	equal(f, "whether those of a trace are seen", cost(tenure.WithTrace(new(tenure.Trace))) > int64(len(ways)), true)
}

// allocationsForTracing counts the allocations so far that the files of tracing have caused.
func allocationsForTracing() (count int64) {
	runtime.GC() // the profile may be two collections behind
	runtime.GC()
	var records []runtime.MemProfileRecord
	n, ok := runtime.MemProfile(nil, true)
	for !ok {
		records = make([]runtime.MemProfileRecord, 2*n)
		n, ok = runtime.MemProfile(records, true)
	}
	for _, record := range records[:n] {
		for frames, more := runtime.CallersFrames(record.Stack()), true; more; {
			var frame runtime.Frame
			frame, more = frames.Next()
			if strings.Contains(frame.Function, "tenure") && slices.Contains([]string{"trace.go", "backlog.go"}, path.Base(frame.File)) {
				count += record.AllocObjects
				break
			}
		}
	}
	return count
}
