package work

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// ErrOverlap says that two contenders held at once.
var ErrOverlap = errors.New("exclusion failed")

// contest has workers take a lock over and over. It is the one workload behind
// every row that the peers run, and their programs mirror it and tally.
type contest struct {
	election bool
	servers  []string // sessions take them in turn
	paths    []string // workers take them in turn; with two, exclusion must fail
	sessions int
	workers  int           // take the sessions in turn
	lead     int           // grants before the timing starts, at the least
	hold     time.Duration // zero only yields the processor
	warm     time.Duration // from the first grant until the timing starts
	length   time.Duration
}

func (st *Stage) newContest(t Trial, sessions int) contest {
	return contest{
		servers: st.relayed, paths: []string{t.path}, sessions: sessions, workers: t.Size,
		lead: min(t.Size, 16), // or a slow client would be timed while its workers still rush in
		warm: t.Length / 3, length: t.Length,
	}
}

func acrossSessions(ctx context.Context, st *Stage, t Trial) (Sample, error) {
	return st.contend(ctx, t.Client, st.newContest(t, t.Size))
}

func withinSession(ctx context.Context, st *Stage, t Trial) (Sample, error) {
	return st.contend(ctx, t.Client, st.newContest(t, 1))
}

// resign has terms so long that the successor is at rest when each one ends.
func resign(ctx context.Context, st *Stage, t Trial) (Sample, error) {
	c := st.newContest(t, t.Size)
	c.election, c.hold = true, 3*t.Delay+5*time.Millisecond
	return st.contend(ctx, t.Client, c)
}

func (st *Stage) contend(ctx context.Context, client Client, c contest) (Sample, error) {
	if !client.IsGo() {
		return st.Peers.contend(ctx, client, c)
	}
	sessions := make([]session, c.sessions)
	closeAll := sync.OnceFunc(func() { closeSessions(sessions) })
	defer closeAll()
	err := each(ctx, c.sessions, func(ctx context.Context, i int) (err error) {
		sessions[i], err = connect(ctx, client, c.servers[i%len(c.servers)])
		return err
	})
	if err != nil {
		return Sample{}, err
	}

	t := &tally{contest: c, exclusive: client != BareCreate}
	workers, ctx := errgroup.WithContext(ctx)
	defer context.AfterFunc(ctx, closeAll)() // zk.Lock takes no context
	for i := range c.workers {
		workers.Go(func() error {
			return sessions[i%c.sessions].contend(ctx, c.paths[i%len(c.paths)], t)
		})
	}
	if err := workers.Wait(); err != nil {
		return Sample{}, err
	}
	return t.sample, checkOverlaps(t.overlaps)
}

func checkOverlaps(n int) error {
	if n > 0 {
		return fmt.Errorf("%w: %d grants came while another held", ErrOverlap, n)
	}
	return nil
}

// tally is the critical section. It times the grants and checks exclusion.
//
// A grant's latency runs from the call that asked for it, or from the last
// holder's call to release if that came later.
type tally struct {
	contest
	exclusive bool

	mu          sync.Mutex
	inside      int
	grants      int
	overlaps    int
	first, left time.Time
	meter       meter
	done        bool
	sample      Sample
}

// repeat takes a lock and runs the section, until the contest is over.
func (t *tally) repeat(acquire, release func() error) error {
	for more := true; more; {
		asked := time.Now()
		if err := acquire(); err != nil {
			return err
		}
		more = t.section(asked)
		if err := release(); err != nil {
			return err
		}
	}
	return nil
}

// section reports whether the contest goes on.
func (t *tally) section(asked time.Time) bool {
	t.enter(asked)
	if t.hold > 0 {
		time.Sleep(t.hold)
	} else {
		runtime.Gosched() // lets a wrongful holder in
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inside--
	t.left = time.Now()
	return !t.done
}

func (t *tally) enter(asked time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := time.Now()
	if t.inside++; t.exclusive && t.inside > 1 {
		t.overlaps++
		t.done = true
	}
	if t.exclusive && t.left.After(asked) {
		asked = t.left
	}
	if t.grants++; t.grants == 1 {
		t.first = now
	}
	switch {
	case t.done:
	case !t.meter.began.IsZero():
		t.sample.Ops++
		t.sample.Latencies = append(t.sample.Latencies, now.Sub(asked))
		if t.done = now.Sub(t.meter.began) >= t.length; t.done {
			t.meter.stop(&t.sample)
		}
	case t.grants > t.lead && now.Sub(t.first) >= t.warm:
		t.meter = startMeter()
	}
}

// meter measures time and allocations.
type meter struct {
	began         time.Time
	allocs, bytes uint64
}

func startMeter() meter {
	var mem runtime.MemStats
	runtime.ReadMemStats(&mem)
	return meter{time.Now(), mem.Mallocs, mem.TotalAlloc}
}

// stop adds what has been spent to s.
func (m meter) stop(s *Sample) {
	s.Elapsed += time.Since(m.began)
	end := startMeter()
	s.Allocs += end.allocs - m.allocs
	s.Bytes += end.bytes - m.bytes
}

// each calls do for 0 to n-1, some at a time, until one fails.
func each(ctx context.Context, n int, do func(ctx context.Context, i int) error) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(64)
	for i := range n {
		g.Go(func() error { return do(ctx, i) })
	}
	return g.Wait()
}
