package sim

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

// A storm has a few contenders, and judges who holds. A crowd has many candidates of mixed
// priorities on healthy links, and judges what it costs to put them in order.
func TestCrowdsComeToRestCheaply(t *testing.T) {
	histories, first := setting(t, "TENURE_SIM", 3000), setting(t, "TENURE_SIM_SEED", 1)
	for seed := first; seed < first+max(histories/300, 1); seed++ {
		if w := playCrowd(seed, false); w.failure != "" {
			trace := playCrowd(seed, true).trace
			if !testing.Verbose() {
				trace = trace[max(len(trace)-20, 0):]
			}
			t.Fatalf("seed %d: %s\nto see all of it: TENURE_SIM=1 TENURE_SIM_SEED=%d go test -v -run Crowds ./internal/tests/sim\n%s",
				seed, w.failure, seed, strings.Join(trace, "\n"))
		}
	}
}

// requestsPerMove is what a waiter may send for each node that it makes: the create, reads
// of its own node and of two others, and a few listings while the line is out of order.
const requestsPerMove = 12

type crowd struct {
	w      *world
	size   int
	levels int // how many priorities there are
}

func playCrowd(seed uint64, tracing bool) *world {
	w := newWorld(seed, &tally{})
	w.tracing, w.calm = tracing, true
	w.timeout, w.latency = 10*time.Second, pick(w, time.Millisecond/4, 2*time.Millisecond)
	c := &crowd{w: w, size: 16 + w.rng.IntN(64), levels: pick(w, 1, 2, 3, 8, 1000)}
	w.ensemble.apply(operator, wire.Request{Op: wire.OpCreate, Path: storePath})
	slowest := pick(w, 0, 6*time.Millisecond, 25*time.Millisecond)
	for range c.size + 1 {
		delay := w.upTo(slowest)
		w.ail(w.newClient(), network{up: delay, down: delay}, core.Never)
	}
	w.runFor(time.Second)

	// Each of the first few to arrive may sort the line at once.
	const firstFew = 10
	nLogN := int(float64(c.size) * math.Log2(float64(c.size)))
	c.costs("the crowd's arrival", nLogN+firstFew*firstFew/2, func() {
		within := pick(w, 0, 100*time.Millisecond, time.Second)
		for _, cl := range w.clients[1:] {
			w.after(w.upTo(within), func() { c.stand(cl, w.rng.IntN(c.levels)-c.levels/2) })
		}
	})
	c.costs("a newcomer", 2*c.size+1, func() { c.stand(w.clients[0], pick(w, seqnode.MaxPriority, 0)) })
	// The old leader is a newcomer as well, and can cost each waiter one more move.
	c.costs("a transfer", 3*c.size+1, func() { pick(w, w.clients...).transfer() })
	w.judge.checkQuiet()
	w.leaveAll()
	return w
}

// stand adds a candidate that leads until it is revoked. It then gets in line again.
func (c *crowd) stand(cl *client, priority int) {
	part := c.w.part(electionPath)
	part.Priority = priority
	spec := core.Spec{Parts: []core.Part{part}, Requeue: true}
	candidate := &claim{client: cl, id: core.ClaimID(cl.nextID()), spec: spec, again: func() {}}
	candidate.family, cl.claims = candidate, append(cl.claims, candidate)
	cl.post(core.Join{Claim: candidate.id, Spec: spec})
}

// costs starts something, and checks that the line comes to rest in order, with at most so
// many new nodes and requests in proportion to them.
func (c *crowd) costs(what string, mostCreates int, start func()) {
	w, before := c.w, c.load()
	mostRequests := requestsPerMove * mostCreates
	start()
	for last := (load{requests: -1}); last != c.load() && w.failure == ""; {
		last = c.load()
		w.runFor(w.timeout / 2)
		creates, requests := c.load().creates-before.creates, c.load().requests-before.requests
		if creates > mostCreates || requests > mostRequests {
			w.failf("Live: after %s, %d candidates of %d priorities have sent %d requests with %d creates, want at most %d with %d",
				what, c.size, c.levels, requests, creates, mostRequests, mostCreates)
		}
	}
	w.judge.atRest()
}

// load is what has reached the servers, apart from what a line sends at rest.
type load struct{ requests, creates int }

func (c *crowd) load() load {
	return load{requests: (*c.w.tally)[requestsCounted], creates: (*c.w.tally)[createsCounted]}
}
