package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/testkit/serverwire"
	"github.com/tenure-go/tenure/internal/testkit/zktree"
	"github.com/tenure-go/tenure/internal/wire"
)

// The permissions of an ACL.
const (
	permRead   = 1
	permDelete = 8
	permAll    = 31
)

// allow leaves everyone only the given permissions on a node.
func (s *script) allow(path string, perms int32) {
	s.t.Helper()
	req := wire.Request{Op: serverwire.OpSetACL, Path: path, Version: wire.AnyVersion, ACL: []wire.ACL{{Perms: perms, Scheme: "world", ID: "anyone"}}}
	if reply, _ := s.tree.Apply(zktree.Caller{Session: stranger}, req, time.Time{}); reply.Code != wire.OK {
		s.t.Fatalf("setting the ACL of %s: %s", path, reply.Code)
	}
}

func TestARefusalStartsNoLoopOfListings(t *testing.T) {
	for name, provoke := range map[string]func(*script, core.ClaimID){
		"of our delete": func(s *script, leader core.ClaimID) {
			s.allow(scriptPath, permAll&^permDelete)
			s.release(leader)
		},
		"of the listing": func(s *script, _ core.ClaimID) {
			s.allow(scriptPath, permAll&^permRead)
			s.step(core.Join{Claim: 9, Spec: core.Spec{Parts: []core.Part{{Path: scriptPath, Kind: seqnode.Mutex, Election: true}}}})
		},
	} {
		s := newScript(t)
		provoke(s, s.stand(core.Part{Priority: 5}))
		for range 10 {
			s.roundTrip()
		}
		if len(s.requests) > 0 {
			t.Errorf("after a refusal %s it keeps sending %v", name, s.requests)
		}
	}
}

func (s *script) strangerIsMember(data string) string {
	return s.do(wire.Request{Op: wire.OpCreate, Path: scriptPath + "/a", Data: []byte(data), Flags: wire.FlagEphemeral})
}

func TestAnObserverThatComesJustAfterARefusalIsRefusedToo(t *testing.T) {
	s := newScript(t)
	s.allow(s.strangerIsMember(""), permAll&^permRead)
	s.step(core.Observe{Observer: 1, Path: scriptPath, Subject: core.Members})
	s.roundTrip()
	refusal := &core.Reply{Link: s.link, Reply: s.apply(us, s.requests[0])}
	s.requests = s.requests[1:]
	s.step(refusal, core.Observe{Observer: 2, Path: scriptPath, Subject: core.Members})
	if s.settle(); s.observed[1].Err == nil || s.observed[2].Err == nil {
		t.Errorf("the observers were told %+v", s.observed)
	}
}

func TestAnObserverCatchesUpWithAMemberWhoseEventWasDropped(t *testing.T) {
	for name, change := range map[string]func(s *script, node string){
		"it left and came back": func(s *script, node string) {
			s.delete(node)
			s.settle()
			s.strangerIsMember("new")
		},
		"its data changed": func(s *script, node string) {
			s.do(wire.Request{Op: wire.OpSetData, Path: node, Data: []byte("new"), Version: wire.AnyVersion})
			s.allow(node, permAll)
			s.now += scriptTimeout / 2
			s.step()
		},
	} {
		s := newScript(t)
		node := s.strangerIsMember("old")
		s.step(core.Observe{Observer: 1, Path: scriptPath, Subject: core.Members})
		s.settle()
		s.allow(node, permAll&^permRead)
		change(s, node)
		if s.settle(); len(*s.observed[1].Members) != 1 || (*s.observed[1].Members)[0].Data != "new" {
			t.Errorf("%s: the observer has %+v", name, *s.observed[1].Members)
		}
	}
}

func TestAMembershipTakesOverANodeThatCouldNotBeDeleted(t *testing.T) {
	s := newScript(t)
	s.allow(scriptPath, permAll&^permDelete)
	s.step(core.JoinGroup{Member: 1, Path: scriptPath + "/a", Data: "old"})
	s.settle()
	s.step(core.LeaveGroup{Member: 1})
	s.settle()
	s.step(core.JoinGroup{Member: 2, Path: scriptPath + "/a", Data: "new"})
	s.settle()
	if r := s.apply(stranger, wire.Request{Op: wire.OpGetData, Path: scriptPath + "/a"}); string(r.Data) != "new" {
		t.Errorf("the node has %q", r.Data)
	}
}

func TestAWaiterThatMayNotReadItsSecondBlockerDoesNotRelyOnTheFirst(t *testing.T) {
	s := newScript(t)
	second, first := s.strangerJoins(seqnode.Mutex), s.strangerJoins(seqnode.Mutex)
	s.allow(second, permAll&^permRead)
	c := s.join(seqnode.Mutex, false)
	s.settle()

	s.delete(second)
	s.delete(first)
	s.answers = slices.DeleteFunc(s.answers, func(in core.Input) bool { return in.(core.WatchEvent).Path == first })
	s.settle()
	s.expect(c, true, "with the event for the node ahead dropped")
}
