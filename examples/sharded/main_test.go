package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/zktest"
)

const shards = 8

// start runs a worker. stop does to it what SIGTERM would.
func start(t *testing.T, srv *zktest.Server, weight int) (s *tenure.Session, stop func()) {
	w := worker{shards: shards, weight: weight, every: time.Second, log: slog.New(slog.DiscardHandler)}
	s = srv.Connect(t, tenure.WithLogger(w.log))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := w.work(ctx, s); err != nil {
			t.Errorf("a worker failed: %v", err)
		}
	}()
	stop = func() { cancel(); <-done }
	t.Cleanup(stop)
	return s, stop
}

func progress(t *testing.T, s *tenure.Session) (rows [shards]row) {
	t.Helper()
	for n := range rows {
		data, _, err := s.Get(t.Context(), fmt.Sprintf("/sharded/progress-%d", n))
		if err := errors.Join(err, json.Unmarshal(data, &rows[n])); err != nil {
			t.Fatal(err)
		}
	}
	return rows
}

// The clock is synctest's, so the sleeps take no real time.
func TestEveryQueueGoesOnAsWorkersComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := zktest.NewMemoryServer(t)
		a, stopA := start(t, srv, 1)
		time.Sleep(time.Minute)
		b, _ := start(t, srv, 3)
		last := progress(t, a)
		check := func(after string, want ...int) {
			t.Helper()
			time.Sleep(30 * time.Second)
			if got := []int{a.Stats().Holds, b.Stats().Holds}; !slices.Equal(got, want) {
				t.Errorf("after %s the shares are %v, want %v", after, got, want)
			}
			now := progress(t, a)
			for n := range now {
				if now[n].Done <= last[n].Done || now[n].Token < last[n].Token {
					t.Errorf("after %s shard %d went from %+v to %+v", after, n, last[n], now[n])
				}
			}
			last = now
		}
		check("a join", 2, 6)
		srv.Cut(b)
		check("a crash", 8, 0)
		srv.Heal(b)
		check("a return", 2, 6)
		stopA()
		check("a shutdown", 0, 8)
	})
}

func TestEarlierOwnerIsFenced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := zktest.NewMemoryServer(t)
		a, stopA := start(t, srv, 1)
		time.Sleep(time.Minute)
		stale := progress(t, a)[0].Token
		stopA()
		start(t, srv, 1)
		time.Sleep(time.Minute)

		// This is the write of a process that was paused while it owned the shard.
		const late = 1_000_000
		if _, err := (store{a}).advance(t.Context(), 0, stale, late); !errors.Is(err, errFenced) {
			t.Errorf("the late write gave %v", err)
		}
		if got := progress(t, a)[0]; got.Done >= late || got.Token <= stale {
			t.Errorf("the row is %+v, and the earlier token was %d", got, stale)
		}
	})
}
