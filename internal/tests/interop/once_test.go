package interop

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// onceRunner holds for as long as its work for tick runs.
func onceRunner(tick time.Time) party {
	return party{"Once", alone, func(ctx context.Context, sc *scene, _ string) (func() error, error) {
		started, finish, result := make(chan struct{}), make(chan struct{}), make(chan error, 1)
		sc.running.Go(func() {
			ran, err := sc.session().Once(sc.Path).Do(ctx, tick, func(ctx context.Context) error {
				close(started)
				select {
				case <-finish:
				case <-ctx.Done():
				}
				return nil
			})
			if err == nil && !ran {
				err = errors.New("the tick was skipped")
			}
			result <- err
		})
		select {
		case <-started:
			return func() error {
				close(finish)
				return <-result
			}, nil
		case err := <-result:
			return nil, err
		}
	}}
}

// sharesWithOnce tests that a lock takes a once-job's record and a container's keeper, which stay
// among the contenders' nodes, for no contenders, and that it and the job's runner exclude each other.
func sharesWithOnce(t *testing.T, theirs party) {
	stage(t, theirs.name+" shares a path with a once-job", func(t *testing.T, sc *scene) {
		first := time.Date(2020, time.January, 1, 0, 0, 0, 0, time.UTC)
		second := first.Add(time.Hour)
		wantRecord := func(want time.Time) {
			t.Helper()
			got, _, err := sc.session().Once(sc.Path).Last(sc.ctx)
			suite.Must(t, err)
			if !got.Equal(want) {
				t.Fatalf("the last tick is %v, want %v", got, want)
			}
		}
		runner := sc.hold(onceRunner(first))
		suite.Must(t, sc.session().Txn(sc.ctx, tenure.OpPut(sc.Path, []byte("data"))))
		runner.release()
		wantRecord(first)
		if !sc.Admin.Exists(sc.Path + "/" + seqnode.Keeper) {
			t.Fatal("the path has no keeper")
		}

		holder := sc.hold(theirs)
		runner = sc.queue(onceRunner(second))
		holder.release()
		runner.holds()
		waiter := sc.queue(theirs)
		runner.release()
		waiter.holds().release()
		wantRecord(second)
	})
}
