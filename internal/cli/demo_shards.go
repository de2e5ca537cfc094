package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/shard"
)

const (
	fleetShards  = 12 // it divides evenly among one to four members
	fleetTimeout = 3 * time.Second
	fleetPause   = time.Second // after each picture, so that a reader can keep up
)

// A fleet runs the members of one shard set, and draws what they say that they own.
type fleet struct {
	dial    demoDialer
	start   time.Time
	workers []*worker
	running sync.WaitGroup
	news    chan ownership

	owners, drawn [fleetShards]*worker // now, and in the last picture; nil for nobody
	tokens        [fleetShards]int64   // of each shard's last owner
}

type worker struct {
	name    string
	network *proxy.Proxy
	stop    context.CancelFunc
	killed  bool
}

// An ownership says that a worker has started or stopped work on a shard, or has failed.
type ownership struct {
	who     *worker
	shard   int
	token   int64
	stopped bool
	err     error
}

func runShardDemo(inv *invocation) error {
	if inv.servers != "" || inv.sessionTimeout != 0 || inv.wantsTLS() || inv.digestFile != "" || inv.wantsSASL() {
		return usagef("demo shards uses a server of its own, and takes no flag but --verbose")
	}
	inv.sessionTimeout = fleetTimeout
	return inv.withDemoServer(func(ctx context.Context, dial demoDialer) error {
		f := &fleet{dial: dial, start: time.Now(), news: make(chan ownership)}
		defer f.running.Wait()
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		return f.play(ctx)
	})
}

func (f *fleet) play(ctx context.Context) error {
	fmt.Printf("A fleet shares %d shards, on a server in this process. Each column is a shard.\n", fleetShards)
	fmt.Println("  # owns it    + has just taken it    ? nobody owns it")
	for _, story := range []string{
		"worker-1 starts alone, and takes every shard.",
		"worker-2 joins, and gets half.",
		"worker-3 joins. Each of the others hands over only its surplus.",
		"worker-4 joins, and gets one shard from each.",
	} {
		if err := f.join(ctx); err != nil {
			return err
		}
		if err := f.drawWhen(ctx, f.even, story); err != nil {
			return err
		}
	}

	// With its network cut first, the worker cannot tell the server that it has gone.
	victim := f.workers[1]
	victim.network.Cut()
	victim.stop()
	victim.killed = true
	stopped := func() bool { return f.share(victim) == 0 }
	if err := f.drawWhen(ctx, stopped, fmt.Sprintf("%s is killed. Its shards wait %v for its session to expire.", victim.name, fleetTimeout)); err != nil {
		return err
	}
	if err := f.drawWhen(ctx, f.even, "The session has expired. Only its shards move, and the shares are even."); err != nil {
		return err
	}
	fmt.Println("\nNo shard ever had two owners, and each new owner had a higher token.")
	return nil
}

// join starts a worker, which runs until ctx ends or it is killed.
func (f *fleet) join(ctx context.Context) error {
	s, network, err := f.dial()
	if err != nil {
		return err
	}
	w := &worker{name: fmt.Sprint("worker-", len(f.workers)+1), network: network}
	tell := func(news ownership) { send(ctx, f.news, news) }
	var life context.Context
	life, w.stop = context.WithCancel(ctx)
	f.workers = append(f.workers, w)
	f.running.Go(func() {
		defer w.network.Close()
		defer s.Close()
		err := shard.New(s, "/mailer", fleetShards, shard.WithID(w.name), shard.WithSettle(0)).Run(life, func(ctx context.Context, n int) error {
			hold, _ := tenure.HoldFrom(ctx)
			tell(ownership{who: w, shard: n, token: hold.Token()})
			<-ctx.Done()
			tell(ownership{who: w, shard: n, stopped: true})
			return nil
		})
		if life.Err() == nil {
			tell(ownership{who: w, err: err})
		}
	})
	return nil
}

func (f *fleet) share(w *worker) (shards int) {
	for _, owner := range f.owners {
		if owner == w {
			shards++
		}
	}
	return shards
}

// even reports whether every shard is owned, and the living workers have equal shares.
func (f *fleet) even() bool {
	living := slices.DeleteFunc(slices.Clone(f.workers), func(w *worker) bool { return w.killed })
	return !slices.ContainsFunc(living, func(w *worker) bool { return f.share(w) != fleetShards/len(living) })
}

// drawWhen follows the owners until ready reports true, and then draws them and pauses.
func (f *fleet) drawWhen(ctx context.Context, ready func() bool, story string) error {
	for !ready() {
		select {
		case news := <-f.news:
			switch n := news.shard; {
			case news.err != nil:
				return news.err
			case news.stopped:
				f.owners[n] = nil
			case f.owners[n] != nil || news.token < f.tokens[n]: // a term that resumes repeats its token
				return fmt.Errorf("%s was granted shard %d out of turn", news.who.name, n)
			default:
				f.owners[n], f.tokens[n] = news.who, news.token
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	f.draw(story)
	select {
	case <-time.After(fleetPause):
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (f *fleet) draw(story string) {
	var b strings.Builder
	fmt.Fprintf(&b, "\n%4.1fs  %s\n%15s", time.Since(f.start).Seconds(), story, "shard")
	for n := range fleetShards {
		fmt.Fprintf(&b, "%3d", n)
	}
	for _, w := range f.workers {
		if w.killed && !slices.Contains(f.drawn[:], w) {
			continue
		}
		fmt.Fprintf(&b, "\n%15s", w.name)
		for n := range fleetShards {
			b.WriteString("  " + f.mark(w, n))
		}
		if w.killed {
			b.WriteString("   killed")
		} else {
			fmt.Fprintf(&b, "   owns %d", f.share(w))
		}
	}
	fmt.Println(b.String())
	f.drawn = f.owners
}

func (f *fleet) mark(w *worker, n int) string {
	switch owns, owned := f.owners[n] == w, f.drawn[n] == w; {
	case owns && owned:
		return "#"
	case owns:
		return "+"
	case owned && f.owners[n] == nil:
		return "?"
	}
	return "."
}
