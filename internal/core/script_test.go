package core_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/testkit/zktree"
	"github.com/tenure-go/tenure/internal/wire"
)

var update = flag.Bool("update", false, "write what happens into the scripts")

// TestScripts plays each script in testdata. A line is a command, and the indented lines below it
// are the messages that follow. The commands are:
//
//	create PATH              an operator makes a node
//	NAME connects            a new session starts, or a suspended one resumes
//	NAME locks PATH          it asks for a mutex
//	NAME stands PATH RANK    it stands in an election, with that priority
//	NAME releases            its work has stopped
//	NAME disconnects         its link breaks, and what it had sent is lost
//	trip                     the server answers all that has been sent so far
//	wait DURATION            time passes
//
// A node is shown as its owner's name and its sequence number, such as a#0.
func TestScripts(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("there are no scripts")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			want, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			got := play(t, string(want))
			if *update {
				want = []byte(got)
				err = os.WriteFile(file, want, 0o644)
			}
			if err != nil {
				t.Fatal(err)
			}
			if got != string(want) {
				t.Errorf("the messages differ from the script's; -update writes these into it:\n%s", got)
			}
		})
	}
}

// stage is the sessions of one script, and their server.
type stage struct {
	t      *testing.T
	tree   *zktree.Tree
	now    core.Time
	actors []*actor // by session ID, from 1
	out    strings.Builder
}

// actor is one session, with at most one claim.
type actor struct {
	name    string
	session int64
	machine *core.Machine
	link    core.LinkID
	term    core.TermID
	sent    []wire.Request
	inbox   []core.Input
}

const theClaim = 1

func play(t *testing.T, script string) string {
	s := &stage{t: t, tree: zktree.New(), now: time.Second}
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, " ") {
			continue
		}
		s.out.WriteString(line)
		words := strings.Fields(line)
		if len(words) > 0 && words[0] != "#" {
			s.run(words)
		}
	}
	return s.out.String()
}

func (s *stage) run(words []string) {
	switch words[0] {
	case "create":
		s.apply(-1, wire.Request{Op: wire.OpCreate, Path: words[1]})
	case "trip":
		s.trip()
	case "wait":
		d, err := time.ParseDuration(words[1])
		if err != nil {
			s.t.Fatal(err)
		}
		s.now += d
		for _, a := range s.actors {
			s.step(a)
		}
	default:
		a := s.actor(words[0])
		s.step(a, s.input(a, words[1], words[2:]))
	}
}

func (s *stage) actor(name string) *actor {
	for _, a := range s.actors {
		if a.name == name {
			return a
		}
	}
	session := len(s.actors) + 1
	machine := core.New(core.Config{Rand: rand.NewPCG(uint64(session), 0)})
	a := &actor{name: name, session: int64(session), machine: machine, link: 1}
	s.actors = append(s.actors, a)
	return a
}

func (s *stage) input(a *actor, verb string, args []string) core.Input {
	switch verb {
	case "connects":
		return core.LinkUp{Link: a.link, Session: a.session, Timeout: 6 * time.Second, Sent: s.now}
	case "disconnects":
		a.sent, a.inbox = nil, nil
		s.tree.DropWatches(a.session)
		return core.LinkDown{Link: a.link}
	case "locks":
		part := core.Part{Path: args[0], Kind: seqnode.Mutex}
		return core.Join{Claim: theClaim, Spec: core.Spec{Parts: []core.Part{part}}}
	case "stands":
		priority, err := strconv.Atoi(args[1])
		if err != nil {
			s.t.Fatal(err)
		}
		part := core.Part{Path: args[0], Kind: seqnode.Mutex, Election: true, Priority: priority}
		return core.Join{Claim: theClaim, Spec: core.Spec{Parts: []core.Part{part}, Requeue: true}}
	case "releases":
		return core.Release{Claim: theClaim, Term: a.term}
	}
	s.t.Fatalf("no session %s", verb)
	return nil
}

func (s *stage) trip() {
	s.now += time.Millisecond
	for _, a := range s.actors {
		for _, req := range a.sent {
			reply := s.apply(a.session, req)
			a.inbox = append(a.inbox, &core.Reply{Link: a.link, Reply: reply})
		}
		a.sent = nil
	}
	for _, a := range s.actors {
		for _, in := range a.inbox {
			s.say(a, "<-", s.showInput(in))
		}
		s.step(a, a.inbox...)
		a.inbox = nil
	}
}

func (s *stage) apply(session int64, req wire.Request) wire.Reply {
	req.ACL = zktree.OpenACL()
	reply, events := s.tree.Apply(zktree.Caller{Session: session}, req, time.Unix(0, int64(s.now)))
	for _, e := range events {
		a := s.actors[e.Session-1]
		a.inbox = append(a.inbox, core.WatchEvent{Link: a.link, WatchEvent: e.WatchEvent})
	}
	return reply
}

func (s *stage) step(a *actor, inputs ...core.Input) {
	for _, effect := range a.machine.Step(s.now, inputs...) {
		switch e := effect.(type) {
		case core.Send:
			for _, req := range e.Requests {
				a.sent = append(a.sent, *req)
				s.say(a, "->", s.showRequest(*req))
			}
		case core.Dial:
			a.link = e.Link
		case core.Granted:
			a.term = e.Term
			s.say(a, "is", fmt.Sprintf("Granted, with the token %d", e.Nodes[0].Token))
		case core.Ended:
			s.say(a, "is", fmt.Sprintf("Ended: %v", e.Cause))
		case core.Leased:
			s.say(a, "is", fmt.Sprintf("Leased for %v", e.Until-s.now))
		default:
			s.say(a, "is", strings.TrimPrefix(fmt.Sprintf("%T", e), "core."))
		}
	}
	if err := a.machine.Check(); err != nil {
		s.t.Fatal(err)
	}
}

func (s *stage) say(a *actor, verb, what string) {
	fmt.Fprintf(&s.out, "    %s %s %s\n", a.name, verb, strings.TrimSpace(what))
}

func (s *stage) showRequest(req wire.Request) string {
	if req.Op == wire.OpMulti {
		var steps []string
		for _, step := range req.Ops {
			steps = append(steps, s.showRequest(step))
		}
		return "multi: " + strings.Join(steps, ", ")
	}
	verbs := map[wire.Op]string{
		wire.OpCreate: "create", wire.OpDelete: "delete", wire.OpCheck: "check", wire.OpChildren: "list",
		wire.OpGetData: "read", wire.OpEphemerals: "list our nodes under", wire.OpRemoveWatch: "stop watching",
	}
	verb, known := verbs[req.Op]
	if !known {
		s.t.Fatalf("the request %+v has no verb", req)
	}
	if req.Flags&wire.FlagSequence != 0 {
		return "create a node under " + path.Dir(req.Path)
	}
	if req.Watch {
		verb += " and watch"
	}
	return verb + " " + s.showNodes(req.Path)
}

func (s *stage) showInput(in core.Input) string {
	if e, ok := in.(core.WatchEvent); ok {
		changes := map[wire.Change]string{wire.Deleted: "is deleted", wire.ChildrenChanged: "has other children"}
		return "event: " + s.showNodes(e.Path) + " " + changes[e.Change]
	}
	r := in.(*core.Reply)
	if r.Code != wire.OK {
		return r.Code.String()
	}
	if r.Children != nil {
		return "ok [" + s.showNodes(r.Children...) + "]"
	}
	return "ok " + s.showNodes(r.Path)
}

// showNodes shortens the paths or names of contenders. It tells their owners by the random start
// of their names.
func (s *stage) showNodes(paths ...string) string {
	var shown []string
	var names []string
	for _, p := range paths {
		names = append(names, path.Base(p))
	}
	for _, n := range seqnode.Line(names) {
		shown = append(shown, fmt.Sprintf("%s#%d", s.ownerOf(n.Name), n.Seq))
	}
	if shown == nil {
		shown = paths
	}
	return strings.Join(shown, " ")
}

func (s *stage) ownerOf(name string) string {
	for _, a := range s.actors {
		random := rand.NewPCG(uint64(a.session), 0)
		namer := seqnode.NewNamer(random.Uint64(), random.Uint64())
		if namer.Made(name) {
			return a.name
		}
	}
	return "?"
}
