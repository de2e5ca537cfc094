package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/supervise"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

const (
	demoCandidates = 5
	demoTimeout    = 4 * time.Second // the least that a stock server grants
	demoPause      = 300 * time.Millisecond

	// The demo and the removal of its path end within 15 s, whatever the server does.
	demoLimit   = 12500 * time.Millisecond
	removeLimit = 1800 * time.Millisecond
)

// A demo runs one election and prints what happens. One goroutine does both.
type demo struct {
	path       string
	start      time.Time
	candidates []*candidate
	events     chan candidateEvent
	leader     *candidate // the last candidate to be granted
}

type candidate struct {
	name    string
	session *tenure.Session
	network *proxy.Proxy
	hold    *tenure.Hold
	seen    map[tenure.Kind]int // counts the events of each kind so far
}

// A candidateEvent is an event from the claim of one candidate.
type candidateEvent struct {
	who *candidate
	tenure.Event
	over error // why the claim has no more events; if set, the Event is zero
}

func runDemo(inv *invocation) error {
	if inv.servers == "" {
		_ = os.Unsetenv(saslDigestVar) // it is meant for TENURE_SERVERS, which the demo ignores
	}
	switch {
	case inv.scene == "shards":
		return runShardDemo(inv)
	case inv.scene != "":
		return usagef("there is no demo %q; try 'tenure demo' or 'tenure demo shards'", inv.scene)
	case inv.servers == "" && inv.wantsTLS():
		return usagef("the demo's own server has no TLS; give --servers")
	case inv.servers == "" && inv.wantsSASL():
		return usagef("the demo's own server has no SASL; give --servers")
	}
	inv.sessionTimeout = cmp.Or(inv.sessionTimeout, demoTimeout)
	return inv.withDemoServer(func(ctx context.Context, dial demoDialer) error {
		d := &demo{path: "/tenure-demo-" + strings.ToLower(rand.Text()[:8]), events: make(chan candidateEvent)}
		defer d.close()
		for i := range demoCandidates {
			s, network, err := dial()
			if err != nil {
				return err
			}
			d.candidates = append(d.candidates, &candidate{name: fmt.Sprint("worker-", i+1), session: s, network: network, seen: map[tenure.Kind]int{}})
		}
		where := cmp.Or(printable(inv.servers), "a server in this process")
		fmt.Printf("An election at %s on %s.\nThe session timeout is %v.\n", d.path, where, d.candidates[0].session.Timeout())
		return d.play(ctx)
	})
}

// A demoDialer opens a session through a proxy of its own, so that a demo can cut it off.
type demoDialer func() (*tenure.Session, *proxy.Proxy, error)

// withDemoServer runs a demo on the servers of --servers, or else on one in this process.
func (inv *invocation) withDemoServer(play func(context.Context, demoDialer) error) error {
	return interruptible(supervise.Catch(), func(ctx context.Context) error {
		ctx, cancel := context.WithTimeoutCause(ctx, demoLimit, failf(exitUnreachable, "the server is too slow for the demo"))
		defer cancel()
		opts, err := inv.sessionOptions(slog.LevelError)
		if err != nil {
			return err
		}
		servers := inv.servers
		if servers == "" {
			server := zkserver.New(zkserver.Config{})
			defer server.Close()
			servers, err = server.Listen()
			if err != nil {
				return err
			}
		}
		return explain(ctx, play(ctx, func() (*tenure.Session, *proxy.Proxy, error) {
			network := proxy.New(nil)
			s, err := inv.dial(ctx, servers, append(opts, tenure.WithDialer(network.Dial)))
			if err != nil {
				network.Close()
			}
			return s, network, err
		}))
	})
}

func (d *demo) play(ctx context.Context) error {
	scope, leave := context.WithCancel(ctx)
	defer d.removePath()
	defer leave()
	d.start = time.Now()
	for _, act := range []func(context.Context) error{d.joinAll, d.pause, d.resign, d.pause, d.briefCut, d.pause, d.longCut} {
		if err := act(scope); err != nil {
			return err
		}
	}
	fmt.Println("\nEach leader stopped before the next began, and each new leader had a higher token.")
	return nil
}

func (d *demo) joinAll(ctx context.Context) error {
	fmt.Println("\nFive candidates stand. The first in line leads.")
	for _, c := range d.candidates {
		claim, err := c.session.Election(d.path, tenure.WithID(c.name)).Join(ctx)
		if err != nil {
			return err
		}
		go d.forwardEvents(ctx, c, claim)
		if err := d.until(ctx, func() bool { return c.seen[tenure.Queued] > 0 && d.leader != nil }); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) resign(ctx context.Context) error {
	fmt.Println("\nThe leader resigns. The next in line takes over at once.")
	old := d.leader
	d.print(old, "resigns")
	_ = old.hold.Release() // a failure also arrives as an event
	return d.until(ctx, func() bool { return d.leader != old && old.seen[tenure.Queued] > 1 })
}

func (d *demo) briefCut(ctx context.Context) error {
	fmt.Println("\nA brief cut. The leader stops work, but keeps its place and its token.")
	old, hold := d.leader, d.leader.hold
	d.print(old, "is cut off")
	old.network.Cut()
	if err := d.pause(ctx); err != nil {
		return err
	}
	d.print(old, "has its network back")
	old.network.Heal()
	return d.until(ctx, func() bool { return d.leader.hold != hold })
}

func (d *demo) longCut(ctx context.Context) error {
	old := d.leader
	timeout := old.session.Timeout()
	longestTick := timeout / 2 // a server expires a session up to a tick late
	if deadline, _ := ctx.Deadline(); time.Until(deadline) < timeout+longestTick+time.Second {
		fmt.Printf("\nAn expiry is left out, since too little time is left for a session of %v to end.\n", timeout)
		return nil
	}
	fmt.Println("\nA long cut. The leader stops work at once; the next leads when its session expires.")
	d.print(old, "is cut off")
	old.network.Cut()
	if err := d.until(ctx, func() bool { return d.leader != old && old.seen[tenure.Lost] > 0 }); err != nil {
		return err
	}
	d.print(old, "has its network back")
	queued := old.seen[tenure.Queued]
	old.network.Heal()
	return d.until(ctx, func() bool { return old.seen[tenure.Queued] > queued })
}

// forwardEvents passes on a claim's events. The candidates do no work, so a term that has
// ended is released at once.
func (d *demo) forwardEvents(ctx context.Context, c *candidate, claim *tenure.Claim) {
	for ev := range claim.Events() {
		send(ctx, d.events, candidateEvent{who: c, Event: ev})
		if ev.Kind == tenure.Ended {
			_ = ev.Hold.Release() // it returns ev.Err again
		}
	}
	send(ctx, d.events, candidateEvent{who: c, over: cmp.Or(claim.Err(), tenure.ErrClosed)})
}

// until prints events until done reports true.
func (d *demo) until(ctx context.Context, done func() bool) error {
	for !done() {
		select {
		case ev := <-d.events:
			if err := d.report(ev); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// pause prints events for a moment, so that a reader can keep up.
func (d *demo) pause(ctx context.Context) error {
	moment, cancel := context.WithTimeout(ctx, demoPause)
	defer cancel()
	if err := d.until(moment, func() bool { return false }); !errors.Is(err, moment.Err()) {
		return err
	}
	return ctx.Err()
}

func (d *demo) report(ev candidateEvent) error {
	c := ev.who
	c.seen[ev.Kind]++
	switch ev.Kind {
	case tenure.Queued:
		d.print(c, "joins the line")
	case tenure.Granted:
		if old := d.leader; old != nil && old != c && (old.hold.Err() == nil || old.hold.Token() >= ev.Hold.Token()) {
			return fmt.Errorf("%s was granted out of turn, after %s", c.name, old.name)
		}
		d.leader, c.hold = c, ev.Hold
		d.print(c, fmt.Sprint("LEADS with token ", ev.Hold.Token()))
	case tenure.Ended:
		if !errors.Is(ev.Err, tenure.ErrReleased) {
			d.print(c, "stops leading: its context is cancelled")
		}
	case tenure.Suspended:
		d.print(c, "is suspended")
	case tenure.Lost:
		d.print(c, "has lost its session")
	case tenure.Reconnected:
		d.print(c, "is reconnected")
	}
	return ev.over
}

func (d *demo) print(c *candidate, what string) {
	fmt.Printf("  %5.2fs  %s %s\n", time.Since(d.start).Seconds(), c.name, what)
}

// removePath removes the demo's path, which a server would take up to a minute to do.
// Whoever gets the lock there is the last in line, and can delete it.
func (d *demo) removePath() {
	ctx, cancel := context.WithTimeout(context.Background(), removeLimit)
	defer cancel()
	for _, c := range d.candidates {
		c.network.Heal()
	}
	if !slices.ContainsFunc(d.candidates, func(c *candidate) bool { return c.seen[tenure.Queued] > 0 }) {
		return
	}
	last := d.candidates[demoCandidates-1] // it is never cut
	hold, err := last.session.Mutex(d.path).Acquire(ctx)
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
		closing.Go(func() {
			_ = c.session.Close()
			c.network.Close()
		})
	}
	closing.Wait()
}
