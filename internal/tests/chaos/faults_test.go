package chaos

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

// A fault does its damage, waits, and undoes it. It reports whether it struck.
type fault struct {
	kind   string
	strike func(a *saboteur, ctx context.Context) bool
}

// A saboteur causes one fault after another. It deals them from a shuffled deck,
// so that a short run too has every kind.
type saboteur struct {
	dice
	*run
	faults, deck []fault
	longestGap   time.Duration
	victim       *proxy.Proxy // for link faults
}

// A spell is a set of saboteurs that work at the same time.
type spell []*saboteur

// cast returns once length has passed and every fault is undone.
func (s spell) cast(ctx context.Context, length time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	var all sync.WaitGroup
	for _, a := range s {
		all.Go(func() { a.sabotage(ctx) })
	}
	all.Wait()
}

func (a *saboteur) sabotage(ctx context.Context) {
	for sleep(ctx, a.upTo(a.longestGap)); ctx.Err() == nil; sleep(ctx, a.upTo(a.longestGap)) {
		a.strikeNext(ctx)
	}
}

func (a *saboteur) strikeNext(ctx context.Context) {
	if len(a.deck) == 0 {
		a.deck = slices.Clone(a.faults)
		a.rand.Shuffle(len(a.deck), func(i, j int) { a.deck[i], a.deck[j] = a.deck[j], a.deck[i] })
	}
	if f := a.deck[0]; f.strike(a, ctx) {
		a.rec.fault(f.kind)
		a.deck = a.deck[1:]
	}
}

// linger lets a fault last: for longer than a session, or for much less.
func (a *saboteur) linger(ctx context.Context, oneLongIn int) {
	if a.chance(oneLongIn) {
		sleep(ctx, sessionTimeout+a.upTo(sessionTimeout/2))
	} else {
		sleep(ctx, a.upTo(sessionTimeout/3))
	}
}

func (a *saboteur) check(what string, err error) bool {
	if err != nil {
		a.rec.stray("%s: %v", what, err)
	}
	return err == nil
}

func serverFaults() []fault {
	faults := []fault{
		serverFault("server killed", func(a *saboteur, i int) error {
			a.Cluster.Servers[i].Kill()
			return nil
		}),
		serverFault("server isolated", func(a *saboteur, i int) error {
			a.Cluster.Isolate(i)
			return nil
		}),
	}
	if runtime.GOOS != "windows" {
		faults = append(faults, serverFault("server paused", func(a *saboteur, i int) error { return a.Cluster.Servers[i].Pause() }))
	}
	return faults
}

// serverFault strikes any one server, the leader included, or at times two, which
// leaves no quorum.
func serverFault(kind string, damage func(a *saboteur, server int) error) fault {
	return fault{kind, func(a *saboteur, ctx context.Context) bool {
		victims := a.rand.Perm(len(a.Cluster.Servers))[:2]
		err := damage(a, victims[0])
		if a.chance(6) {
			err = errors.Join(err, damage(a, victims[1]))
		}
		a.linger(ctx, 2)
		return a.check(kind, errors.Join(err, a.Cluster.Restore()))
	}}
}

// strandings cut the busiest follower from its quorum. Its holders stay
// connected while their sessions expire, so only the lease can stop them. That
// takes a lull, since a write that hangs would hold up the pings behind it.
var strandings = []fault{{"holders stranded", func(a *saboteur, _ context.Context) bool {
	a.lull.Store(true)
	defer a.lull.Store(false)
	time.Sleep(longestTimeout)
	awaitNone(a.unsettled)         // a contender that never settles fails Live afterwards
	time.Sleep(sessionTimeout / 6) // for the last creates to be answered
	leader, err := a.Cluster.Leader()
	if !a.check("finding the leader", err) {
		return false
	}
	holds := make([]int, len(a.Cluster.Servers))
	for _, o := range a.owners {
		if i := a.ServerOf(o.session); i >= 0 {
			holds[i] += o.session.Stats().Holds - len(o.owned()) // every client has shards
		}
	}
	holds[leader] = -1
	a.Cluster.Isolate(slices.Index(holds, slices.Max(holds)))
	time.Sleep(sessionTimeout * 3 / 2) // for sessions to expire, and successors to start
	return a.check("ending an isolation", a.Cluster.Restore())
}}}

// unsettled says so if some contender is neither holding nor in line, or some shard has no claim.
func (r *run) unsettled() []string {
	claims := 0
	for _, s := range r.sessions {
		stats := s.Stats()
		claims += stats.Holds + stats.Waiters
	}
	if claims < len(r.contenders)+shards {
		return []string{"a contender"}
	}
	return nil
}

// lostFrames leave the session alive, and unsure of what the server has done.
var lostFrames = []fault{
	loseFrame("create reply lost", proxy.Reply(wire.OpCreate)),
	loseFrame("multi reply lost", proxy.Reply(wire.OpMulti)),
	loseFrame("delete reply lost", proxy.Reply(wire.OpDelete)),
	loseFrame("delete request lost", proxy.Request(wire.OpDelete)),
}

var linkFaults = append([]fault{
	linkFault("link cut", 3, func(a *saboteur) { a.victim.Cut() }),
	linkFault("link blackholed", 2, func(a *saboteur) { a.victim.Blackhole(a.direction()) }),
	linkFault("link slow", 2, (*saboteur).delay),
	linkFault("link narrow", 2, (*saboteur).throttle),
	{"session expired", (*saboteur).expire},
}, lostFrames...)

func linkFault(kind string, oneLongIn int, damage func(*saboteur)) fault {
	return fault{kind, func(a *saboteur, ctx context.Context) bool {
		damage(a)
		a.linger(ctx, oneLongIn)
		a.victim.Heal()
		a.victim.FullSpeed()
		return true
	}}
}

// lastingFaults go on until their context ends, which takes several session timeouts.
var lastingFaults = []fault{
	lastingFault("link slow for a round", (*saboteur).delay),
	lastingFault("link narrow for a round", (*saboteur).throttle),
}

func lastingFault(kind string, damage func(*saboteur)) fault {
	return fault{kind, func(a *saboteur, ctx context.Context) bool {
		damage(a)
		<-ctx.Done()
		a.victim.FullSpeed()
		return true
	}}
}

func (a *saboteur) direction() proxy.Direction {
	return []proxy.Direction{proxy.BothWays, proxy.ToServer, proxy.ToClient}[a.rand.IntN(3)]
}

// delay adds from a twentieth to a half of the session timeout to each round trip.
func (a *saboteur) delay() {
	const least, most = sessionTimeout / 20, sessionTimeout / 2
	roundTrip := least + a.upTo(most-least)
	if way := a.direction(); way == proxy.BothWays {
		a.victim.SetDelay(roundTrip)
	} else {
		a.victim.Delay(way, roundTrip)
	}
}

// throttle allows from 250 to 8,000 bytes a second. A frame here has about a
// hundred, so the narrowest links cannot keep a hold going and the widest can.
func (a *saboteur) throttle() { a.victim.Throttle(a.direction(), 250<<a.rand.IntN(6)) }

// loseFrame breaks the connection in place of the next frame that matches.
func loseFrame(kind string, match proxy.Match) fault {
	return fault{kind, func(a *saboteur, ctx context.Context) bool {
		ctx, done := context.WithCancel(ctx)
		defer done()
		var struck atomic.Bool
		defer a.victim.AddHook(func(_ context.Context, f proxy.Frame) proxy.Verdict {
			if !match(f) || struck.Swap(true) {
				return proxy.Pass
			}
			done()
			return proxy.Disconnect
		})()
		<-ctx.Done()
		return struck.Load()
	}}
}

func (a *saboteur) expire(context.Context) bool {
	// Once cut, the client cannot move to a session other than the one we excuse.
	a.victim.Cut()
	defer a.victim.Heal()
	session := a.victim.Session().Session
	if session == 0 {
		return false
	}
	a.rec.excuse(excuse{session: session})
	// This outlasts the round if need be, so that it does not land in the rest.
	ctx, cancel := context.WithTimeout(context.Background(), 2*suite.Patience)
	defer cancel()
	return a.check("expiry", a.victim.Expire(ctx, a.Addrs()...))
}

var evictions = []fault{{"node evicted", (*saboteur).evict}}

// evict removes a holder, or at times anyone in line.
func (a *saboteur) evict(ctx context.Context) bool {
	s := a.operator
	lines := []func(context.Context) ([]tenure.Participant, error){
		s.Election(electionPath).Participants,
		s.Mutex(mutexPath).Participants,
		s.RWMutex(rwPath).Writer().Participants,
		s.Semaphore(semaphorePath, permits).Participants,
		s.Election(shardPath(a.rand.IntN(shards))).Participants,
	}
	line, err := lines[a.rand.IntN(len(lines))](ctx)
	if err != nil || len(line) == 0 {
		return false
	}
	node := line[0].Node
	if a.chance(3) {
		node = line[a.rand.IntN(len(line))].Node
	}
	a.rec.excuse(excuse{node: node})
	return s.Evict(ctx, node) == nil
}

var transfers = []fault{{"leadership transferred", (*saboteur).transfer}}

// transfer hands the election to any candidate. It records no excuse, because a
// transfer must never remove a holder.
func (a *saboteur) transfer(ctx context.Context) bool {
	e := a.operator.Election(electionPath)
	line, err := e.Participants(ctx)
	if err != nil || len(line) < 2 {
		return false
	}
	err = e.Transfer(ctx, line[1+a.rand.IntN(len(line)-1)].ID)
	if ctx.Err() != nil || errors.Is(err, tenure.ErrNoCandidate) {
		return false
	}
	return a.check("transfer", err)
}
