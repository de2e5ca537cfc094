// Sharded is a small service whose workers divide some queues among themselves. Each
// queue is a shard, and one worker at a time serves it. Start several:
//
//	go run ./examples/sharded -servers localhost:2181
//	go run ./examples/sharded -servers localhost:2181 -weight 3
//
// On SIGTERM or an interrupt a worker stops serving its shards, and only then do the
// others go on from where it stopped.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/shard"
)

// patience bounds the wait for ZooKeeper at the start.
const patience = 30 * time.Second

type worker struct {
	shards, weight int
	every          time.Duration
	log            *slog.Logger
}

func main() {
	w := worker{log: slog.New(slog.NewTextHandler(os.Stdout, nil))}
	servers := flag.String("servers", "localhost:2181", "ZooKeeper's connect string")
	flag.IntVar(&w.shards, "shards", 8, "the number of queues")
	flag.IntVar(&w.weight, "weight", 1, "this worker's share, relative to the others'")
	flag.DurationVar(&w.every, "every", 5*time.Second, "the time between a queue's batches")
	flag.Parse()
	if err := run(*servers, w); err != nil {
		fmt.Fprintln(os.Stderr, "sharded:", err)
		os.Exit(1)
	}
}

func run(servers string, w worker) error {
	if w.every <= 0 {
		return fmt.Errorf("-every is %v; it must be positive", w.every)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()

	connecting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s, err := tenure.Connect(connecting, servers, tenure.WithLogger(w.log))
	if err != nil {
		return err
	}
	defer s.Close()
	return w.work(ctx, s)
}

// work serves this worker's share of the queues until ctx ends.
func (w worker) work(ctx context.Context, s *tenure.Session) error {
	queues := shard.New(s, "/sharded/queues", w.shards, shard.WithWeight(w.weight))
	// Run keeps each shard until serve has returned. That is the handover.
	err := queues.Run(ctx, func(ctx context.Context, n int) error { return w.serve(ctx, store{s}, n) })
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return nil
	}
	return err
}

// serve is one term of one shard.
func (w worker) serve(ctx context.Context, db store, n int) error {
	term, _ := tenure.HoldFrom(ctx)
	log := w.log.With("shard", n, "token", term.Token())
	log.Info("serving")
	defer log.Info("stopped")

	// The first write stores only the token, so that no earlier owner can write after it.
	done, err := db.advance(ctx, n, term.Token(), 0)
	for tick := time.Tick(w.every); err == nil; {
		select {
		case <-tick:
			// A real worker handles the batch here. If the term ends before the write, the
			// next owner handles it again.
			log.Info("handling", "batch", done+1)
			done, err = db.advance(ctx, n, term.Token(), done+1)
		case <-ctx.Done():
			return nil
		}
	}
	return err
}
