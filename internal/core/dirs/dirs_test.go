package dirs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/zktree"
	"github.com/tenure-go/tenure/internal/wire"
)

// server plays a lock on each path against a tree, and keeps the requests for parents.
type server struct {
	*Known
	tree *zktree.Tree
	log  []string
}

func (s *server) apply(req wire.Request) wire.Reply {
	req.ACL = zktree.OpenACL()
	reply, _ := s.tree.Apply(zktree.Caller{Session: 1}, req, time.Time{})
	return reply
}

// lock takes and releases a lock, and calls meddle in between. It returns what was sent for the
// parents: "+" is a container, "*" a persistent node, "?" a read, "-" a delete and "|" a new round trip.
func (s *server) lock(path string, meddle func()) string {
	marks := map[wire.Op]string{wire.OpCreateContainer: "+", wire.OpCreate: "*", wire.OpExists: "?", wire.OpDelete: "-"}
	s.log = nil
	d := s.Dir(path)
	d.Use()
	for {
		if d.Missing() {
			for _, step := range d.Make(false) {
				s.log = append(s.log, marks[step.Op]+step.Path)
				step.Done(new(s.apply(step.Request)))
			}
		}
		if s.apply(wire.Request{Op: wire.OpCreate, Path: path + "/node"}).Code == wire.OK {
			break
		}
		s.log = append(s.log, "|")
		d.NotFound()
	}
	d.Found()
	if meddle != nil {
		meddle()
	}
	d.Listed(s.apply(wire.Request{Op: wire.OpChildren, Path: path}).Stat)
	s.apply(wire.Request{Op: wire.OpDelete, Path: path + "/node"})
	for _, req := range d.TakeDeletes(100) {
		s.log = append(s.log, marks[req.Op]+req.Path)
		s.apply(req)
	}
	return strings.Join(s.log, " ")
}

func TestWhatIsSentForParents(t *testing.T) {
	create := func(s *server, paths ...string) {
		for _, path := range paths {
			s.apply(wire.Request{Op: wire.OpCreate, Path: path})
		}
	}
	for _, c := range []struct {
		name, chroot string
		do           func(*server) string
		want         string
	}{
		{"a path that exists", "", func(s *server) string { create(s, "/a"); return s.lock("/a", nil) }, ""},
		{"the first key", "", func(s *server) string { create(s, "/k"); return s.lock("/k/1", nil) }, "| +/k/1 -/k/1"},
		{"the next is guessed to be missing", "", func(s *server) string { create(s, "/k"); s.lock("/k/1", nil); return s.lock("/k/2", nil) }, "+/k/2 -/k/2"},
		{"missing ancestors", "", func(s *server) string { return s.lock("/a/b", nil) }, "| +/a/b | +/a +/a/b ?/a -/a/b -/a"},
		{"a chroot is persistent", "/a", func(s *server) string { return s.lock("/a/b", nil) }, "| +/a/b | */a +/a/b -/a/b"},
		{"a path that is used a third time stays", "", func(s *server) string {
			create(s, "/k")
			s.lock("/k/1", nil)
			s.lock("/k/1", nil)
			return s.lock("/k/1", nil) + "; " + s.lock("/k/1", nil)
		}, "+/k/1; "},
		{"so does one that was given data", "", func(s *server) string {
			return s.lock("/a", func() { s.apply(wire.Request{Op: wire.OpSetData, Path: "/a"}) })
		}, "| +/a"},
		{"guessing stops after four wrong guesses", "", func(s *server) string {
			create(s, "/k")
			s.lock("/k/new", nil)
			var sent []string
			for i := range 5 {
				create(s, fmt.Sprint("/k/", i))
				sent = append(sent, s.lock(fmt.Sprint("/k/", i), nil))
			}
			return strings.Join(sent, ";")
		}, "+/k/0;+/k/1;+/k/2;+/k/3;"},
	} {
		if got := c.do(&server{Known: NewKnown(c.chroot), tree: zktree.New()}); got != c.want {
			t.Errorf("%s: sent %q, want %q", c.name, got, c.want)
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	k := NewKnown("")
	for i := range 5 * remembered {
		k.countUse(fmt.Sprint("/", i))
	}
	if n := len(k.recent) + len(k.older); n < remembered || n > 2*remembered {
		t.Errorf("%d paths are remembered", n)
	}
}
