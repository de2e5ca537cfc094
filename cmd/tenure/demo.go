package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/supervise"
)

const (
	demoCandidates = 5
	demoTimeout    = 4 * time.Second // the least that a stock server grants
	demoPause      = 300 * time.Millisecond

	// The story and the tidying after it end within 15 s, whatever the server does.
	demoLimit = 12500 * time.Millisecond
	tidyLimit = 1800 * time.Millisecond
)

// A demo tells the story of one election. One goroutine acts and prints.
type demo struct {
	path       string
	start      time.Time
	candidates []*candidate
	news       chan news
	leader     *candidate // the last to be granted
}

type candidate struct {
	name  string
	s     *tenure.Session
	cable cable
	hold  *tenure.Hold
	told  map[tenure.Kind]int // how many events of each kind
}

type news struct {
	who *candidate
	tenure.Event
}

func runDemo(inv *invocation) error {
	if inv.servers == "" && inv.wantsTLS() {
		return usagef("the demo's own server has no TLS; give --servers")
	}
	return interruptible(supervise.Catch(), func(ctx context.Context) error {
		ctx, cancel := context.WithTimeoutCause(ctx, demoLimit, failf(exitUnreachable, "the server is too slow for the demo"))
		defer cancel()
		inv.sessionTimeout = cmp.Or(inv.sessionTimeout, demoTimeout)
		opts, err := inv.sessionOptions(slog.LevelError)
		if err != nil {
			return err
		}
		servers, where := inv.servers, printable(inv.servers)
		if servers == "" {
			var stop func()
			servers, stop = startServer()
			defer stop()
			where = "a server in this process"
		}
		d := &demo{path: "/tenure-demo-" + strings.ToLower(rand.Text()[:8]), news: make(chan news)}
		defer d.close()
		for i := range demoCandidates {
			c := &candidate{name: fmt.Sprint("worker-", i+1), told: map[tenure.Kind]int{}}
			if c.s, err = inv.dial(ctx, servers, append(opts, tenure.WithDialer(c.cable.dial))); err != nil {
				return err
			}
			d.candidates = append(d.candidates, c)
		}
		fmt.Printf("An election at %s on %s.\nThe session timeout is %v.\n", d.path, where, d.candidates[0].s.Timeout())
		return explain(ctx, d.play(ctx))
	})
}

func (d *demo) play(ctx context.Context) error {
	scope, leave := context.WithCancel(ctx)
	defer d.tidy()
	defer leave()
	d.start = time.Now()
	for _, act := range []func(context.Context) error{d.gather, d.pause, d.resign, d.pause, d.blip, d.pause, d.expire} {
		if err := act(scope); err != nil {
			return err
		}
	}
	fmt.Println("\nEach leader stopped before the next began, and each new leader had a higher token.")
	return nil
}

func (d *demo) gather(ctx context.Context) error {
	fmt.Println("\nFive candidates stand. The first in line leads.")
	for _, c := range d.candidates {
		claim, err := c.s.Election(d.path, tenure.WithID(c.name)).Join(ctx)
		if err != nil {
			return err
		}
		go d.relay(ctx, c, claim)
		if err := d.until(ctx, func() bool { return c.told[tenure.Queued] > 0 && d.leader != nil }); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) resign(ctx context.Context) error {
	fmt.Println("\nThe leader resigns. The next in line takes over at once.")
	old := d.leader
	d.tell(old, "resigns")
	_ = old.hold.Release() // any doubt comes as an event too
	return d.until(ctx, func() bool { return d.leader != old && old.told[tenure.Queued] > 1 })
}

func (d *demo) blip(ctx context.Context) error {
	fmt.Println("\nA brief cut. The leader stops work, but keeps its place and its token.")
	old, hold := d.leader, d.leader.hold
	d.tell(old, "is cut off")
	old.cable.cut()
	if err := d.pause(ctx); err != nil {
		return err
	}
	d.tell(old, "has its network back")
	old.cable.mend()
	return d.until(ctx, func() bool { return d.leader.hold != hold })
}

func (d *demo) expire(ctx context.Context) error {
	old := d.leader
	// A server expires a session up to a tick late, and a tick is at most half of it.
	if deadline, _ := ctx.Deadline(); time.Until(deadline) < old.s.Timeout()*3/2+time.Second {
		fmt.Printf("\nAn expiry is left out, since too little time is left for a session of %v to end.\n", old.s.Timeout())
		return nil
	}
	fmt.Println("\nA long cut. The leader stops work at once; the next leads when its session expires.")
	d.tell(old, "is cut off")
	old.cable.cut()
	if err := d.until(ctx, func() bool { return d.leader != old && old.told[tenure.Lost] > 0 }); err != nil {
		return err
	}
	d.tell(old, "has its network back")
	queued := old.told[tenure.Queued]
	old.cable.mend()
	return d.until(ctx, func() bool { return old.told[tenure.Queued] > queued })
}

// relay passes on a claim's events. The candidates do no work, so a term that has
// ended is released at once.
func (d *demo) relay(ctx context.Context, c *candidate, claim *tenure.Claim) {
	pass := func(ev tenure.Event) {
		select {
		case d.news <- news{c, ev}:
		case <-ctx.Done():
		}
	}
	for ev := range claim.Events() {
		if pass(ev); ev.Kind == tenure.Ended {
			_ = ev.Hold.Release() // it returns ev.Err again
		}
	}
	pass(tenure.Event{Err: cmp.Or(claim.Err(), tenure.ErrClosed)})
}

// until tells the news until done reports true.
func (d *demo) until(ctx context.Context, done func() bool) error {
	for !done() {
		select {
		case n := <-d.news:
			if err := d.report(n); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// pause tells the news for a moment, so that a reader can keep up.
func (d *demo) pause(ctx context.Context) error {
	moment, cancel := context.WithTimeout(ctx, demoPause)
	defer cancel()
	if err := d.until(moment, func() bool { return false }); !errors.Is(err, moment.Err()) {
		return err
	}
	return ctx.Err()
}

func (d *demo) report(n news) error {
	c := n.who
	switch c.told[n.Kind]++; n.Kind {
	case tenure.Queued:
		d.tell(c, "joins the line")
	case tenure.Granted:
		if old := d.leader; old != nil && old != c && (old.hold.Err() == nil || old.hold.Token() >= n.Hold.Token()) {
			return fmt.Errorf("%s was granted out of turn, after %s", c.name, old.name)
		}
		d.leader, c.hold = c, n.Hold
		d.tell(c, fmt.Sprint("LEADS with token ", n.Hold.Token()))
	case tenure.Ended:
		if !errors.Is(n.Err, tenure.ErrReleased) {
			d.tell(c, "stops leading: its context is cancelled")
		}
	case tenure.Suspended:
		d.tell(c, "is suspended")
	case tenure.Lost:
		d.tell(c, "has lost its session")
	case tenure.Reconnected:
		d.tell(c, "is reconnected")
	default:
		return n.Err
	}
	return nil
}

func (d *demo) tell(c *candidate, what string) {
	fmt.Printf("  %5.2fs  %s %s\n", time.Since(d.start).Seconds(), c.name, what)
}

// tidy removes the demo's path, which a server would take up to a minute to do.
// Whoever gets the lock there is the last in line, and can delete it.
func (d *demo) tidy() {
	ctx, cancel := context.WithTimeout(context.Background(), tidyLimit)
	defer cancel()
	for _, c := range d.candidates {
		c.cable.mend()
	}
	if !slices.ContainsFunc(d.candidates, func(c *candidate) bool { return c.told[tenure.Queued] > 0 }) {
		return
	}
	last := d.candidates[demoCandidates-1] // it is never cut
	hold, err := last.s.Mutex(d.path).Acquire(ctx)
	if err == nil {
		err = hold.Txn(ctx, tenure.OpDelete(hold.Node(), -1), tenure.OpDelete(d.path, -1))
	}
	if err != nil {
		say("left %s for the server to remove: %v", d.path, err)
	}
}

func (d *demo) close() {
	var closing sync.WaitGroup
	for _, c := range d.candidates {
		closing.Go(func() { _ = c.s.Close() })
	}
	closing.Wait()
}
