package tenure_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/zktest"
)

// zooKeeper is the examples' server. It is also their stand-in for the
// *testing.T that a test would give to zktest.
type zooKeeper struct {
	*zktest.Server
	cleanups []func()
}

func startZooKeeper() *zooKeeper {
	zk := new(zooKeeper)
	zk.Server = zktest.NewServer(zk)
	return zk
}

// connect stands for tenure.Connect in a process of its own.
func (zk *zooKeeper) connect() *tenure.Session {
	return zk.Connect(zk, tenure.WithSessionTimeout(time.Minute), tenure.WithLogger(slog.New(slog.DiscardHandler)))
}

func (zk *zooKeeper) stop() {
	for _, cleanup := range slices.Backward(zk.cleanups) {
		cleanup()
	}
}

func (zk *zooKeeper) Helper()                           {}
func (zk *zooKeeper) Cleanup(f func())                  { zk.cleanups = append(zk.cleanups, f) }
func (zk *zooKeeper) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (zk *zooKeeper) Skipf(format string, args ...any)  { zk.Fatalf(format, args...) }

// awaitCandidates makes an example's output repeatable. A real program has no
// need of it.
func awaitCandidates(ctx context.Context, e *tenure.Election, n int) {
	for {
		if line, err := e.Participants(ctx); err != nil || len(line) >= n {
			return
		}
		time.Sleep(time.Millisecond)
	}
}
