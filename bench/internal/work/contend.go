package work

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// ErrOverlap says that more contenders held at once than may.
var ErrOverlap = errors.New("exclusion failed")

// Recipe is a kind of lock.
type Recipe string

// The recipes.
const (
	Mutex     Recipe = "mutex"
	Election  Recipe = "election"
	semaphore Recipe = "semaphore" // with a permit for each of the contest's holders
	writer    Recipe = "writer"    // the exclusive side of a read-write lock
	multiLock Recipe = "multi"     // a mutex on each of the contest's paths
)

// keyMark in a path stands for a number that is new at each acquire.
const keyMark = "#"

// contest has workers take a lock over and over. It is the one workload behind
// every row that the peers run, and their programs mirror it and tally.
type contest struct {
	recipe   Recipe
	servers  []string // sessions take them in turn
	paths    []string // workers take them in turn
	sessions int
	workers  int           // take the sessions in turn
	holders  int           // how many may hold at once
	lead     int           // grants before the timing starts, at the least
	pace     time.Duration // the acquires of all workers are due this far apart
	hold     time.Duration // zero only yields the processor
	warm     time.Duration // from the first grant until the timing starts
	length   time.Duration

	// With a gate, each worker takes the lock only once, and the first to get it
	// keeps it until the gate returns. The timing then ends at the last grant.
	gate func() error
	// after is called once the workers are done. A client in this process is still connected.
	after func() error
}

func (st *Stage) newContest(t Trial, sessions int) contest {
	c := contest{
		recipe: Mutex, servers: st.relayed, paths: []string{t.path}, sessions: sessions, workers: t.Size, holders: 1,
		lead: min(t.Size, 16), // or a slow client would be timed while its workers still rush in
		warm: t.Length / 3, length: t.Length,
	}
	if t.Client == BareCreate {
		c.holders = c.workers
	}
	return c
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
	c.recipe, c.hold = Election, 3*t.Delay+5*time.Millisecond
	if t.Client == Etcd {
		c.hold += 100 * time.Millisecond // its server can take this long to start serving a waiter's watch
	}
	return st.contend(ctx, t.Client, c)
}

func (st *Stage) contend(ctx context.Context, client Client, c contest) (Sample, error) {
	if !client.InProcess() {
		return st.Peers.contend(ctx, client, c)
	}
	t, err := c.run(ctx, func(ctx context.Context, server string) (Session, error) { return connect(ctx, client, server) })
	if err != nil {
		return Sample{}, err
	}
	return t.sample, checkOverlaps(t.overlaps)
}

// run holds the contest in this process.
func (c contest) run(ctx context.Context, connect Connector) (*tally, error) {
	sessions := make([]Session, c.sessions)
	closeAll := sync.OnceFunc(func() { closeSessions(sessions) })
	defer closeAll()
	err := each(ctx, c.sessions, func(ctx context.Context, i int) (err error) {
		sessions[i], err = connect(ctx, c.servers[i%len(c.servers)])
		return err
	})
	if err != nil {
		return nil, err
	}

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer context.AfterFunc(ctx, closeAll)() // zk.Lock takes no context
	t := newTally(c)
	var workers sync.WaitGroup
	for i := range c.workers {
		workers.Go(func() {
			if err := sessions[i%c.sessions].Contend(ctx, Worker{c.recipe, c.paths[i%len(c.paths)], t}); err != nil {
				fail(err)
			}
		})
	}
	workers.Wait()
	if err := context.Cause(ctx); err != nil || c.after == nil {
		return t, err
	}
	return t, c.after()
}

func checkOverlaps(n int) error {
	if n > 0 {
		return fmt.Errorf("%w: %d grants came while the lock was full", ErrOverlap, n)
	}
	return nil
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
