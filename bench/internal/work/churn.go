package work

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

// A trial of Churn takes keys for ChurnLengths times its length, and then waits up to
// KeyGrace for their nodes to go. It looks at them every CensusInterval.
const (
	ChurnLengths   = 30
	KeyGrace       = 3 * time.Second
	CensusInterval = 100 * time.Millisecond
)

// onStockServer gives a trial a new server, which looks for empty containers once a
// minute as ZooKeeper does by default. So no client finds it busy with another's nodes.
func onStockServer(run func(context.Context, *Stage, Trial) (Sample, error)) func(context.Context, *Stage, Trial) (Sample, error) {
	return func(ctx context.Context, st *Stage, t Trial) (Sample, error) {
		stock, err := start(ctx, 1, time.Minute)
		if err != nil {
			return Sample{}, err
		}
		defer stock.Close()
		stock.Peers = st.Peers
		t.path, err = stock.prepare(ctx, t)
		if err != nil {
			return Sample{}, err
		}
		return run(ctx, stock, t)
	}
}

// churn takes and releases as many new keys a second as the trial's size. The growth is
// what is left KeyGrace after the last release, over the time in which keys were taken.
func churn(ctx context.Context, st *Stage, t Trial) (Sample, error) {
	const workers = 64 // so many that slow acquires overlap, and do not lower the pace
	keys := census{st: st, path: t.path, looked: time.Now()}
	before, err := st.nodeCount()
	if err != nil {
		return Sample{}, err
	}
	counting, stop := context.WithCancel(ctx)
	defer stop()
	counted := make(chan error, 1)
	go func() { counted <- keys.takeUntil(ctx, func() bool { return counting.Err() != nil }) }()

	s, err := st.contend(ctx, t.Client, contest{
		recipe: Mutex, servers: st.relayed, paths: []string{t.path + "/" + keyMark}, sessions: 1, workers: workers, holders: workers,
		pace: time.Second / time.Duration(t.Size), length: ChurnLengths * t.Length,
		after: func() error {
			end := time.Now().Add(KeyGrace)
			stop()
			return errors.Join(<-counted, keys.takeUntil(ctx, func() bool { return keys.nodes <= before || time.Now().After(end) }))
		},
	})
	if err != nil {
		return s, err
	}
	// Each worker takes one more key, outside the timing.
	minutes := float64(s.Ops+workers) / s.Value(Rate) / 60
	s.Counts = map[string]float64{
		KeysPerSecond:  s.Value(Rate),
		NodesPerMinute: float64(keys.nodes-before) / minutes,
		PeakNodes:      float64(keys.peak - before),
		KeyLife:        keys.longest.Seconds(),
	}
	return s, nil
}

// census follows the keys below a path from outside, by listing them.
type census struct {
	st   *Stage
	path string

	looked      time.Time
	absent      map[string]time.Time // for each key in the last listing, when it was last seen not to exist
	longest     time.Duration        // that a key can have existed, which errs on the long side
	nodes, peak int                  // on the whole server
}

// takeUntil looks at least once.
func (c *census) takeUntil(ctx context.Context, done func() bool) error {
	for {
		if err := errors.Join(c.take(), ctx.Err()); err != nil || done() {
			return err
		}
		time.Sleep(CensusInterval)
	}
}

func (c *census) take() error {
	began := time.Now()
	keys, _, err := c.st.admin.Children(c.path)
	if err != nil {
		return err
	}
	now := time.Now()
	c.longest = max(c.longest, now.Sub(c.looked)) // a key can come and go unseen
	for _, since := range c.absent {
		c.longest = max(c.longest, now.Sub(since))
	}
	absent := make(map[string]time.Time, len(keys))
	for _, key := range keys {
		since, known := c.absent[key]
		if !known {
			since = c.looked
		}
		absent[key] = since
	}
	c.looked, c.absent = began, absent
	c.nodes, err = c.st.nodeCount()
	c.peak = max(c.peak, c.nodes)
	return err
}

func (st *Stage) nodeCount() (n int, err error) {
	answer, err := zkreal.Command(st.servers[0], "srvr")
	if err != nil {
		return 0, err
	}
	_, count, _ := strings.Cut(answer, "Node count: ")
	if _, err := fmt.Sscan(count, &n); err != nil {
		return 0, fmt.Errorf("reading the server's node count: %w", err)
	}
	return n, nil
}
