package shard_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/shard"
)

func TestHealthNamesAShardWhoseWorkDoesNotStop(t *testing.T) {
	virtually(t, func(f *fleet) {
		f.count = 4
		free := make(chan struct{})
		m := f.startOn(f.session(), "a", func(ctx context.Context, n int) error {
			<-ctx.Done()
			if n == 2 {
				<-free
			}
			return nil
		})
		f.awaitShares(4)
		m.cancel()
		time.Sleep(timeout + time.Second)
		if err := m.s.CheckHealth(); err == nil || !strings.Contains(err.Error(), f.Path+`/_shards/2"`) {
			f.Errorf("the check gave %v, want an error that names shard 2", err)
		}
		close(free)
		_ = f.result(m) // it was cancelled
		suite.Must(f, m.s.CheckHealth())
	})
}

func TestHealthCountsOnlyTheGrantsThatWereRead(t *testing.T) {
	virtually(t, func(f *fleet) {
		s := f.session()
		ms, err := shard.New(s, f.Path, 4).Join(f.Context())
		suite.Must(f, err)
		read := suite.Receive(f, "a grant", ms.Events())
		suite.Eventually(f, "all four grants", func() bool { return s.Stats().Holds == 4 })
		f.Cut(s)
		time.Sleep(2 * timeout)
		if err := s.CheckHealth(); err == nil || strings.Contains(err.Error(), "in all") {
			f.Errorf("the check gave %v, want an error about one hold", err)
		}
		_ = read.Hold.Release() // it reports the outage
		suite.Must(f, s.CheckHealth())
		suite.Must(f, ms.Close())
	})
}

func TestTraceTellsShardsFromOtherLocks(t *testing.T) {
	virtually(t, func(f *fleet) {
		f.count = 2
		var heard []string
		s := f.ConnectString(f, f.Addr()+"/app", tenure.WithTrace(&tenure.Trace{HoldEnd: func(_ context.Context, h tenure.TraceSpan) {
			heard = append(heard, fmt.Sprintf("%s %q %s %s", h.Recipe, h.Name, h.Path, h.Outcome))
		}}))
		f.Path = "/set"
		f.startOn(s, "a", func(ctx context.Context, _ int) error {
			err := s.Mutex("/inner").Do(ctx, func(context.Context) error { return nil })
			<-ctx.Done()
			return err
		})
		f.awaitShares(2)
		f.startOn(f.ConnectString(f, f.Addr()+"/app"), "b", nil)
		f.awaitShares(1, 1)
		kept := f.owned()["a"][0]
		suite.Must(f, s.Close())
		want := []string{
			`mutex "" /inner released`, `mutex "" /inner released`,
			fmt.Sprintf(`shard "/app/set" /set/_shards/%d revoked`, 1-kept), fmt.Sprintf(`shard "/app/set" /set/_shards/%d closed`, kept),
		}
		if !slices.Equal(heard, want) {
			f.Errorf("the trace heard %q, want %q", heard, want)
		}
	})
}
