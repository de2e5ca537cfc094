package scenario

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

func TestEvictedHolderIsToldPromptly(t *testing.T) {
	parallel(t)
	// Each is a different history for the watch on the holder's own node.
	histories := map[string]func(*contender, *grant){
		"just granted": func(*contender, *grant) {},
		"after new data": func(a *contender, g *grant) {
			for range 2 {
				a.w.env.Admin.Set(g.node(), a.id)
				flush(a.w.t, a.s)
			}
			suite.Must(a.w.t, g.Verify(patient(a.w.t)))
		},
		"after a reconnect": func(a *contender, g *grant) {
			blip(a.w.t, a.w.env, a.s)
			flush(a.w.t, a.s)
			suite.Must(a.w.t, g.Verify(patient(a.w.t)))
		},
	}
	variants(t, histories, func(t *testing.T, history func(*contender, *grant)) {
		each(t, recipes, func(t *testing.T, w *witness) {
			a, g := w.hold(w.connect(calm), w.subject, tenure.TolerateReconnects())
			b := w.join(w.connect(calm), w.rival)
			history(a, g)
			b.wantWaiting()
			w.evict(g.node())
			wantErr(t, "the cause", g.awaitEnd(t), tenure.ErrEvicted)
			wantErr(t, "Release", g.Release(), tenure.ErrEvicted)
			b.granted()
		})
	})
}

func TestEvictedWaiterRejoins(t *testing.T) {
	parallel(t)
	each(t, recipes, func(t *testing.T, w *witness) {
		a, _ := w.hold(w.connect(calm), w.rival)
		b := w.join(w.connect(calm), w.subject)
		// A waiting semaphore or MultiLock has two nodes, and may lose either.
		for _, dir := range w.dirs() {
			var nodes []node
			await(t, suite.Patience, func() error {
				flush(t, b.s)
				nodes = b.nodes()
				if len(nodes) != len(w.dirs()) {
					return fmt.Errorf("the waiter has only %v", nodes)
				}
				return nil
			})
			victim := nodes[slices.IndexFunc(nodes, func(n node) bool { return path.Dir(n.path) == dir })].path
			w.env.Admin.Set(victim, b.id)
			flush(t, b.s)
			if now := b.nodes(); !slices.Equal(now, nodes) {
				t.Fatalf("new data turned %v into %v", nodes, now)
			}
			w.env.Admin.Delete(victim)
			w.rest()
			b.wantWaiting()
		}
		a.leave()
		g := b.granted()
		suite.Must(t, g.Verify(patient(t)))
		// This holder set its watch while it waited.
		w.evict(g.node())
		wantErr(t, "the cause", g.awaitEnd(t), tenure.ErrEvicted)
	})
}

func TestDeletedPathIsRemadeAndTokensStillRise(t *testing.T) {
	parallel(t)
	each(t, recipes, func(t *testing.T, w *witness) {
		w.vacate()
		sessions := connectMany(t, w.env, 3, calm)
		for range 3 {
			for i, s := range sessions {
				w.join(s, w.nth(i+1))
			}
			flush(t, sessions...)
			w.rest()
			g := w.live().holding()
			for _, n := range w.nodes() {
				w.excuse(n.path)
			}
			w.env.Admin.DeleteAll(w.path)
			wantErr(t, "the cause", g.awaitEnd(t), tenure.ErrEvicted)
			flush(t, sessions...)
			w.rest()
		}
	})
}

func TestParentReapedUnderContentionIsRemade(t *testing.T) {
	parallel(t)
	each(t, recipes, func(t *testing.T, w *witness) {
		w.vacate()
		sessions, conn, ctx := connectMany(t, w.env, 3, calm), w.env.Admin.Conn(), patient(t)
		var (
			reaped atomic.Int64
			stop   atomic.Bool
			reaper sync.WaitGroup
		)
		defer reaper.Wait()
		defer stop.Store(true)
		reaper.Go(func() {
			for ; !stop.Load(); time.Sleep(2 * time.Millisecond) {
				for _, dir := range slices.Compact(append(w.dirs(), w.path)) {
					switch err := conn.Delete(dir, -1); {
					case err == nil && dir == w.lastDir():
						reaped.Add(1)
					case err != nil && !errors.Is(err, zk.ErrNotEmpty) && !errors.Is(err, zk.ErrNoNode):
						t.Errorf("reaping %s: %v", dir, err)
					}
				}
			}
		})
		random := rand.New(rand.NewPCG(15, 15))
		for reaped.Load() < 5 {
			var round errgroup.Group
			for i, s := range sessions {
				r, pause := w.nth(i), time.Duration(random.IntN(10))*time.Millisecond
				round.Go(func() error {
					time.Sleep(pause)
					return r.on(s, w.path, r.once()...).Do(ctx, w.work(r, func(*grant) { time.Sleep(time.Millisecond) }))
				})
			}
			suite.Must(t, round.Wait())
		}
	})
}

func TestStrayChildrenAndNestedPathsAreIgnored(t *testing.T) {
	parallel(t)
	strays := []string{"config", "0", "job-0000000000"}
	each(t, recipes, func(t *testing.T, w *witness) {
		for _, dir := range w.dirs() {
			for _, name := range strays {
				w.env.Admin.Create(dir+"/"+name, "stray")
			}
		}
		a, b := w.connect(calm), w.connect(calm)
		nested := witnessAt(t, w.env, w.subject, w.lastDir()+"/b")
		nested.hold(a, w.subject)
		holder, _ := w.hold(a, w.subject)
		waiter := w.join(b, w.rival)
		nested.join(b, w.rival)
		waiter.wantWaiting()

		line, err := holder.contest(nil).Participants(patient(t))
		suite.Must(t, err)
		for _, p := range line {
			if !slices.Contains([]string{holder.id, waiter.id, "stranger"}, p.ID) {
				t.Errorf("%+v is no contender", p)
			}
		}
		if !slices.ContainsFunc(line, func(p tenure.Participant) bool { return p.ID == holder.id && p.Holding }) {
			t.Errorf("%+v doesn't show the holder", line)
		}
		nested.finish()
		w.finish()
		for _, name := range strays {
			if !w.env.Admin.Exists(w.lastDir() + "/" + name) {
				t.Errorf("the stray child %q is gone", name)
			}
		}
	})
}

func TestClaimsOutlastTheLastSequenceNumber(t *testing.T) {
	parallel(t)
	eachOn(t, []server{inProcess}, recipes, func(t *testing.T, w *witness) {
		w.vacate()
		sessions := connectMany(t, w.env, 5, calm)
		for _, dir := range w.dirs() {
			w.env.Admin.DeleteAll(w.path)
			w.env.Admin.Create(dir, "")
			w.env.Server.SetSequence(dir, math.MaxInt32-1)
			_, old := w.env.Admin.Get(dir)
			w.hold(sessions[0], w.subject)
			for _, s := range sessions[1:] {
				w.start(s, w.subject)
			}
			flush(t, sessions...)
			for c := w.live(); c != nil; c = w.live() {
				c.leave()
			}
			w.rest()
			_, now, err := w.env.Admin.Conn().Exists(dir)
			suite.Must(t, err)
			// A semaphore's contenders may all have found room without a node at the gate.
			atGate := w.subject.gate != "" && dir == w.path+w.subject.gate
			if now.Czxid == old.Czxid && !atGate {
				t.Errorf("%s has not been made again", dir)
			}
		}
	})
}
