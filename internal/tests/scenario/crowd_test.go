package scenario

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

// No test in this file is parallel. They would starve the others, and they
// measure the whole process.

// unthrottled is a real server whose watches can be counted, and which reaps as
// fast as it can. By default it reaps 10,000 containers a minute.
var unthrottled = server{"real", func(t testing.TB) *suite.Env {
	return suite.Private(t, zkreal.Config{JVMFlags: []string{"-Dznode.container.maxPerMinute=1000000"}})
}}

// footprint is what a session could leak.
type footprint struct{ heap, goroutines, watches int }

func measure(t *testing.T, env *suite.Env) footprint {
	var mem runtime.MemStats
	runtime.GC()
	runtime.GC() // the first only demotes what pools hold
	runtime.ReadMemStats(&mem)
	f := footprint{heap: int(mem.HeapAlloc), goroutines: runtime.NumGoroutine()}
	if env.Server != nil {
		f.watches = env.Server.Watches()
		return f
	}
	report, err := env.Cluster.Servers[0].Command("mntr")
	suite.Must(t, err)
	_, rest, _ := strings.Cut(report, "zk_watch_count\t")
	count, _, _ := strings.Cut(rest, "\n")
	f.watches, err = strconv.Atoi(count)
	suite.Must(t, err)
	return f
}

// wantBounded calls use 10,000 times, for the witnesses in turn. It compares the
// footprint after the first tenth, which grows the buffers, with that at the end.
func wantBounded(t *testing.T, all []*witness, settle func(), use func(w *witness, i int) error) {
	const uses, warmUp, workers = 10_000, 1_000, 128
	batch := func(from, to int) {
		var crowd errgroup.Group
		for worker := range workers {
			crowd.Go(func() (err error) {
				for i := from + worker; i < to && err == nil; i += workers {
					err = use(all[i%len(all)], i)
				}
				return err
			})
		}
		suite.Must(t, crowd.Wait())
		settle()
	}
	batch(0, warmUp)
	before := measure(t, all[0].env)
	batch(warmUp, uses)
	// One recipe that leaked a watch, a goroutine or a claim for each use would
	// be far beyond these.
	limit := footprint{before.heap + 512<<10, before.goroutines + 10, before.watches + 10}
	await(t, suite.Patience, func() error {
		after := measure(t, all[0].env)
		if after.heap > limit.heap || after.goroutines > limit.goroutines || after.watches > limit.watches {
			return fmt.Errorf("the footprint grew from %+v to %+v", before, after)
		}
		t.Logf("the footprint went from %+v to %+v", before, after)
		return nil
	})
}

func TestHeavyUseLeavesNothingBehind(t *testing.T) {
	suite.Long(t)
	alone(t)
	for _, on := range []server{inProcess, unthrottled} {
		t.Run(on.name, func(t *testing.T) {
			env := on.start(t)
			t.Run("timed-out acquires", func(t *testing.T) { timeOutOften(t, env) })
			t.Run("different paths", func(t *testing.T) { useManyPaths(t, env) })
		})
	}
}

func timeOutOften(t *testing.T, env *suite.Env) {
	all, a, b := everyRecipe(t, env), connect(t, env, calm), connect(t, env, calm)
	for _, w := range all {
		w.hold(a, w.rival)
	}
	settle := func() {
		flush(t, b)
		for _, w := range all {
			w.rest()
		}
	}
	wantBounded(t, all, settle, func(w *witness, _ int) error {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		if err := w.attempt(ctx, b, w.subject); !errors.Is(err, context.DeadlineExceeded) {
			return fmt.Errorf("a %s behind a holder: %w", w.subject.name, err)
		}
		return nil
	})
	finishAll(all)
}

func useManyPaths(t *testing.T, env *suite.Env) {
	// There is no fault to stage, and a proxy would add much to the time.
	all, s := everyRecipe(t, env), open(t, calm, func(opts ...tenure.Option) *tenure.Session {
		s, err := tenure.Connect(patient(t), env.Addr(), opts...)
		suite.Must(t, err)
		return s
	})
	defer s.Close()
	root := env.Path + "-many"
	reaped := func() {
		suite.Eventually(t, "the used parents to be reaped", func() bool { return !env.Admin.Exists(root) })
	}
	wantBounded(t, all, reaped, func(w *witness, i int) error {
		// Clean is that the root goes, which any node would prevent.
		own := withoutStranger(t, env, w.subject, fmt.Sprint(root, "/", i))
		return w.subject.on(s, own.path, w.subject.once()...).Do(t.Context(), own.work(w.subject, func(*grant) {}))
	})
}

func TestWaitersRestAndOneReleaseWakesFew(t *testing.T) {
	alone(t)
	// The next in line, and the two who watch it or come to.
	const waiters, mostWoken = 100, 3
	onServers(t, servers, func(t *testing.T, env *suite.Env) {
		all, sessions := everyRecipe(t, env), connectMany(t, env, 1+waiters, calm)
		for i, s := range sessions {
			for _, w := range all {
				w.start(s, w.nth(i))
			}
			for _, w := range all {
				suite.Receive(t, "a place in line", w.contenders[i].queued)
			}
		}
		flush(t, sessions...)
		var recorders []*proxy.Recorder
		for _, s := range sessions[1:] {
			recorders = append(recorders, env.Proxy(s).Record())
		}
		// woken counts the waiters that sent or heard anything about w's path, but
		// for the beats of the next in line.
		woken := func(w *witness) (n int) {
			for _, r := range recorders {
				if len(r.Frames(func(f proxy.Frame) bool { return f.Steps == nil && strings.HasPrefix(f.Path+"/", w.path+"/") })) > 0 {
					n++
				}
			}
			return n
		}

		time.Sleep(time.Second)
		for _, w := range all {
			if n := woken(w); n > 0 {
				t.Errorf("%s: %d waiters were busy at rest", w.subject.name, n)
			}
			w.contenders[0].leave()
			w.contenders[1].granted()
		}
		flush(t, sessions...)
		for _, w := range all {
			if n := woken(w); n < 1 || n > mostWoken {
				t.Errorf("%s: one release woke %d of %d waiters, want 1 to %d", w.subject.name, n, waiters, mostWoken)
			}
		}
		for _, r := range recorders {
			r.Stop()
		}
		for _, w := range all {
			w.rest()
			// From the back, the line is dissolved without a hundred handovers.
			for i := waiters; i > 3; i-- {
				w.contenders[i].cancel()
			}
		}
		finishAll(all)
	})
}
