package sim

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/testkit/zktree"
	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// script plays one machine against a tree by hand, for races too narrow to
// leave to chance. Nothing crosses the link until the test says so.
type script struct {
	t       *testing.T
	machine *core.Machine
	tree    *zktree.Tree
	now     core.Time
	link    core.LinkID
	names   seqnode.Namer // the stranger's

	requests []wire.Request // on their way to the server
	answers  []core.Input   // on their way to the machine
	served   []wire.Op
	claims   core.ClaimID
	grants   map[core.ClaimID]core.Granted
	observed map[core.ObserverID]core.Observed
	lease    core.Time
}

const (
	scriptPath    = "/lock"
	scriptTimeout = 6 * time.Second
	us, stranger  = 1, 2 // sessions
)

func newScript(t *testing.T) *script {
	s := &script{
		t: t, machine: core.New(core.Config{Rand: rand.NewPCG(1, 1)}), tree: zktree.New(), link: 1,
		names: seqnode.NewNamer(2, 2), grants: make(map[core.ClaimID]core.Granted),
		observed: make(map[core.ObserverID]core.Observed),
	}
	s.do(wire.Request{Op: wire.OpCreate, Path: scriptPath})
	s.connect()
	return s
}

func (s *script) connect() {
	s.step(core.LinkUp{Link: s.link, Session: us, Timeout: scriptTimeout, Sent: s.now})
}

func (s *script) cut() {
	s.requests, s.answers = nil, nil
	s.tree.DropWatches(us)
	s.step(core.LinkDown{Link: s.link, Err: errBroken})
}

func (s *script) step(inputs ...core.Input) {
	for _, e := range s.machine.Step(s.now, inputs...) {
		switch e := e.(type) {
		case core.Send:
			for _, req := range e.Requests {
				s.requests = append(s.requests, *req)
			}
		case core.Dial:
			s.link = e.Link
		case core.Granted:
			s.grants[e.Claim] = e
		case core.Observed:
			s.observed[e.Observer] = e
		case core.Leased:
			s.lease = e.Until
		}
	}
	if err := s.machine.Check(); err != nil {
		s.t.Fatal(err)
	}
}

func (s *script) apply(session int64, req wire.Request) wire.Reply {
	reply, events := s.tree.Apply(zktree.Caller{Session: session}, withOpenACL(req), time.Time{})
	for _, n := range events {
		s.answers = append(s.answers, core.WatchEvent{Link: s.link, WatchEvent: n.WatchEvent})
	}
	return reply
}

// do makes a request as the stranger.
func (s *script) do(req wire.Request) string {
	s.t.Helper()
	reply := s.apply(stranger, req)
	if reply.Code != wire.OK {
		s.t.Fatalf("op %d on %s: %s", req.Op, req.Path, reply.Code)
	}
	return reply.Path
}

func (s *script) create(paths ...string) {
	for _, path := range paths {
		s.do(wire.Request{Op: wire.OpCreate, Path: path})
	}
}

func (s *script) strangerJoins(kind seqnode.Kind) string { return s.strangerJoinsAt(scriptPath, kind) }

func (s *script) strangerJoinsAt(dir string, kind seqnode.Kind) string {
	return s.do(wire.Request{Op: wire.OpCreate, Path: dir + "/" + s.names.Next(kind), Flags: wire.FlagEphemeral | wire.FlagSequence})
}

func (s *script) strangerDowngrades(writer string) string {
	_, name := zkpath.Split(writer)
	node, _ := seqnode.Parse(name)
	return s.do(wire.Request{Op: wire.OpCreate, Path: scriptPath + "/" + s.names.Downgrade(node.Seq), Flags: wire.FlagEphemeral})
}

func (s *script) delete(node string) {
	s.do(wire.Request{Op: wire.OpDelete, Path: node, Version: wire.AnyVersion})
}

// evictUnseen deletes a node after using up its watch.
func (s *script) evictUnseen(node string) {
	s.do(wire.Request{Op: wire.OpSetData, Path: node, Version: wire.AnyVersion})
	s.delete(node)
}

// last returns the last node in line.
func (s *script) last() string {
	line := seqnode.Line(s.tree.Children(scriptPath))
	return scriptPath + "/" + line[len(line)-1].Name
}

func (s *script) join(kind seqnode.Kind, requeue bool) core.ClaimID {
	s.claims++
	s.step(core.Join{Claim: s.claims, Spec: core.Spec{Parts: []core.Part{{Path: scriptPath, Kind: kind}}, Requeue: requeue}})
	return s.claims
}

// take starts a lock's claim on the given parts.
func (s *script) take(parts ...core.Part) core.ClaimID {
	s.claims++
	s.step(core.Join{Claim: s.claims, Spec: core.Spec{Parts: parts}})
	return s.claims
}

func mutexAt(path string) core.Part { return core.Part{Path: path, Kind: seqnode.Mutex} }

func (s *script) release(c core.ClaimID) {
	term := s.grants[c].Term
	delete(s.grants, c)
	s.step(core.Release{Claim: c, Term: term})
}

// deliver gives the machine what the server has sent, one message at a time.
func (s *script) deliver() {
	answers := s.answers
	s.answers = nil
	for _, in := range answers {
		s.step(in)
	}
}

func (s *script) roundTrip() {
	for _, req := range s.requests {
		s.served = append(s.served, req.Op)
		reply := s.apply(us, req)
		s.answers = append(s.answers, &core.Reply{Link: s.link, Reply: reply})
	}
	s.requests = nil
	s.deliver()
}

// serve answers only the first n requests.
func (s *script) serve(n int) {
	later := s.requests[n:]
	s.requests = s.requests[:n:n]
	s.roundTrip()
	s.requests = append(later, s.requests...)
}

// serveReads answers requests up to the first write. A new server shows a write that was
// sent through the last one only once it has committed a later write.
func (s *script) serveReads() {
	for len(s.requests) > 0 && !s.requests[0].Op.IsWrite() {
		s.serve(1)
	}
}

func (s *script) settle() {
	for len(s.requests)+len(s.answers) > 0 {
		s.roundTrip()
	}
}

// settleAndList reports whether settling took a listing.
func (s *script) settleAndList() bool {
	s.served = nil
	s.settle()
	return slices.Contains(s.served, wire.OpChildren)
}

func (s *script) expect(c core.ClaimID, granted bool, when string) {
	s.t.Helper()
	if _, got := s.grants[c]; got != granted {
		s.t.Fatalf("%s: claim %d granted = %v, want %v", when, c, got, granted)
	}
}

func (s *script) expectChildren(dir string, want int, when string) {
	s.t.Helper()
	if got := s.tree.Children(dir); len(got) != want {
		s.t.Fatalf("%s: %s has the children [%s], want %d", when, dir, shorts(got), want)
	}
}
