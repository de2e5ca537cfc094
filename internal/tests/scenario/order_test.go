package scenario

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

func TestGoroutinesOfOneSessionHoldInOrder(t *testing.T) {
	parallel(t)
	variants(t, map[string]bool{"one lock": true, "fifty locks": false}, func(t *testing.T, share bool) {
		each(t, oneLayout, func(t *testing.T, w *witness) {
			s, ctx := w.connect(calm), patient(t)
			blocker, _ := w.hold(s, w.rival)
			contests := map[*recipe]contest{}
			var (
				crowd  errgroup.Group
				served atomic.Int64
			)
			defer func() { suite.Must(t, crowd.Wait()) }()
			for i := range 50 {
				r := w.nth(i)
				if !share || contests[r] == nil {
					contests[r] = r.on(s, w.path, r.once()...)
				}
				ct := contests[r]
				crowd.Go(func() error {
					return ct.Do(ctx, w.work(r, func(*grant) {
						if turn := served.Add(1) - 1; turn != int64(i) {
							t.Errorf("number %d in line had turn %d", i, turn)
						}
						time.Sleep(time.Millisecond)
					}))
				})
				suite.Eventually(t, "the next to get in line", func() bool { return s.Stats().Waiters == i+1 })
			}
			blocker.leave()
		})
	})
}

// For a reader the line is writer, reader, writer.
func TestSessionsAreGrantedInOrderOfArrival(t *testing.T) {
	parallel(t)
	each(t, recipes, func(t *testing.T, w *witness) {
		var line []*contender
		for i := range 3 {
			line = append(line, w.join(w.connect(calm), w.nth(i)))
		}
		for i, c := range line {
			c.granted()
			for _, later := range line[i+1:] {
				later.wantWaiting()
			}
			c.leave()
		}
	})
}

func TestQueuedWriterWaitsForADowngradedRead(t *testing.T) {
	parallel(t)
	each(t, []*recipe{writer, multiLock}, func(t *testing.T, w *witness) {
		a, written := w.hold(w.connect(calm), w.subject)
		b := w.join(w.connect(calm), w.rival)
		h, err := a.s.RWMutex(w.lastDir()).Reader().Acquire(written.Context())
		suite.Must(t, err)
		a.leave()
		read := w.begin(&recipe{name: "downgraded reader", mode: shared, holds: w.rival.holds}, h)
		b.wantWaiting()
		// It must not lose sight of the reader when it reads the line again.
		blip(t, w.env, b.s)
		b.wantWaiting()
		suite.Must(t, h.Verify(patient(t)))
		w.end(read)
		suite.Must(t, h.Release())
		b.granted()
	})
}

func TestLeaderAndObserverKeepUpWithRapidHandovers(t *testing.T) {
	parallel(t)
	each(t, elections, func(t *testing.T, w *witness) {
		ctx, ids := patient(t), []string{"a", "b", "c"}
		onlooker := w.connect(calm).Election(w.path, w.subject.layout...)
		changes, err := onlooker.Observe(ctx)
		suite.Must(t, err)

		var (
			candidates errgroup.Group
			running    atomic.Int64
		)
		for _, id := range ids {
			ct := w.subject.on(w.connect(calm), w.path, tenure.WithID(id), tenure.SingleTerm())
			running.Add(1)
			candidates.Go(func() (err error) {
				defer running.Add(-1)
				for i := 0; i < 20 && err == nil; i++ {
					err = ct.Do(ctx, w.work(w.subject, func(*grant) {}))
				}
				return err
			})
		}
		for highest := int64(0); running.Load() > 0 && !t.Failed(); {
			switch leader, err := onlooker.Leader(ctx); {
			case errors.Is(err, tenure.ErrNoLeader):
			case err != nil || !slices.Contains(ids, leader.ID) || leader.Token < highest:
				t.Errorf("after token %d, Leader gave %+v and %v", highest, leader, err)
			default:
				highest = leader.Token
			}
		}
		suite.Must(t, candidates.Wait())

		last, g := w.hold(w.connect(calm), w.subject)
		var highest int64
		readUntil(t, "the last leader", changes, func(ev tenure.Event) bool {
			if ev.Kind != tenure.LeaderChanged || ev.Leader.Node != "" && ev.Leader.Token < highest {
				t.Errorf("after token %d, the observer got %+v", highest, ev)
			}
			highest = max(highest, ev.Leader.Token)
			return ev.Leader.ID == last.id && ev.Leader.Token == g.Token()
		})
		last.leave()
		if ev := suite.Receive(t, "the vacancy", changes); ev.Kind != tenure.LeaderChanged || ev.Leader.Node != "" {
			t.Errorf("with no candidate left, the observer got %+v", ev)
		}
		_, err = onlooker.Leader(ctx)
		wantErr(t, "Leader", err, tenure.ErrNoLeader)
	})
}
