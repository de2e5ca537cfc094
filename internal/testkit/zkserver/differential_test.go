package zkserver_test

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/serverwire"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkclient"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
	"github.com/tenure-go/tenure/internal/wire"
)

var seeds = flag.Int("seeds", 12, "how many random histories the differential test runs")

// Both servers start empty and get the same requests, so even their zxids must
// agree. Each seed works under a path of its own, and can be run alone.
func TestAnswersMatchARealServer(t *testing.T) {
	t.Parallel()
	const steps, clients = 400, 3
	const never = 24 * time.Hour // reaping would take zxids at moments of its own
	cluster := suite.Cluster(t, zkreal.Config{ReapInterval: never})
	version, err := cluster.Servers[0].Version()
	if err != nil {
		t.Fatal(err)
	}
	strict := hasFix(version, 3, 4, 2) // about nodes that a client may not read
	theirs := zkclient.Target{Addr: cluster.Addr()}
	ours := listen(t, start(t, zkserver.Config{ReapInterval: never}))

	for seed := range *seeds {
		agreed := t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			g := generator{Rand: rand.New(rand.NewPCG(uint64(seed), 0)), root: fmt.Sprint("/seed", seed), secrets: seed%3 == 2, strict: strict}
			want, got := newSide(t, theirs, clients), newSide(t, ours, clients)
			want.statInMulti = hasFix(version, 2, 2, 0)
			var history []string
			play := func(a action) {
				history = append(history, fmt.Sprintf("%+v", a))
				if want, got := want.play(a), got.play(a); got != want {
					t.Fatalf("after\n%s\n\nthe real server said\n%s\nand ours\n%s",
						strings.Join(history[max(0, len(history)-10):], "\n"), want, got)
				}
			}
			play(action{req: zkclient.Create(g.root, 0)})
			for range steps {
				play(g.action(clients))
			}
			want.close()
			got.close()
		})
		if !agreed {
			return // the servers' states differ now
		}
	}

	t.Run("newer releases refuse exists on an unreadable node", func(t *testing.T) {
		secret := zkclient.Create("/secret", 0)
		secret.ACL[0].Perms = 0
		want := wire.OK
		if strict {
			want = wire.NoAuth
		}
		c := theirs.Open(t)
		c.Must(t, wire.OK, secret)
		c.Must(t, want, zkclient.Exists(secret.Path))
	})
}

// hasFix reports whether a release has a change that first came in these patch
// releases of 3.7, 3.8 and 3.9.
func hasFix(v zkreal.Version, in37, in38, in39 int) bool {
	return v.AtLeast(3, 9, in39) ||
		v.AtLeast(3, 8, in38) && !v.AtLeast(3, 9, 0) ||
		v.AtLeast(3, 7, in37) && !v.AtLeast(3, 8, 0)
}

// side is one server, with a connection for each client.
type side struct {
	t       *testing.T
	server  zkclient.Target
	clients []*zkclient.Raw
	owners  []int64 // session ids, in order of opening
	zxid    int64

	// Newer releases answer a create2 step of a multi with a Stat. Older ones, and
	// our server, answer it as a plain create.
	statInMulti bool
}

func newSide(t *testing.T, server zkclient.Target, clients int) *side {
	s := &side{t: t, server: server}
	for range clients {
		s.clients = append(s.clients, s.open())
	}
	return s
}

func (s *side) open() *zkclient.Raw {
	c := s.server.Open(s.t)
	s.owners = append(s.owners, c.Session)
	return c
}

// close ends the sessions, or they would expire and take zxids during a later seed.
func (s *side) close() {
	for _, c := range s.clients {
		c.Must(s.t, wire.OK, wire.Request{Op: wire.OpClose})
	}
}

// play carries out a, and describes its answer and what every client was told.
func (s *side) play(a action) string {
	c := s.clients[a.client]
	var (
		answer zkclient.Answer
		err    error
	)
	switch {
	case a.credentials != "":
		answer, err = c.Auth("digest", a.credentials)
	case a.replay != nil:
		replay := *a.replay
		replay.Since = s.zxid - a.behind
		s.clients[a.client] = s.server.Handshake(s.t, c.Resume())
		answer, err = s.clients[a.client].SetWatches(replay)
	default:
		answer, err = c.Do(a.req)
	}
	if err != nil {
		s.t.Fatalf("%+v on %s: %v", a, s.server.Addr, err)
	}
	text := fmt.Sprintf("%+v %s\n", answer.Header, s.describe(a.req, answer))
	text += fmt.Sprintf("before the reply: %v\n", takeWatchEvents(s.clients[a.client], a))
	if a.req.Op == wire.OpClose {
		s.clients[a.client] = s.open()
	}
	for i, c := range s.clients {
		// A server sends a session's notifications before any later reply.
		s.zxid = c.Must(s.t, wire.OK, zkclient.Exists("/")).Zxid
		text += fmt.Sprintf("client %d: %v\n", i, takeWatchEvents(c, a))
	}
	return text
}

func takeWatchEvents(c *zkclient.Raw, after action) []wire.WatchEvent {
	events := c.WatchEvents
	c.WatchEvents = nil
	if after.req.Op == wire.OpClose { // a real server deletes ephemerals in hash order
		slices.SortFunc(events, func(a, b wire.WatchEvent) int {
			return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Change, b.Change))
		})
	}
	return events
}

func (s *side) describe(req wire.Request, answer zkclient.Answer) string {
	d := wire.NewDecoder(answer.Body)
	var text string
	switch {
	case answer.Code != wire.OK:
	case req.Op == wire.OpMulti:
		text = s.multiResult(d, req.Ops)
	default:
		text = s.result(d, req.Op)
	}
	if d.Err() != nil || d.Len() > 0 {
		s.t.Fatalf("%s answered %+v with %q", s.server.Addr, req, answer.Body)
	}
	return text
}

func (s *side) result(d *wire.Decoder, op wire.Op) string {
	switch op {
	case wire.OpCreate, wire.OpSync:
		return fmt.Sprintf("%q", d.Text())
	case serverwire.OpCreateStat, wire.OpCreateContainer:
		return fmt.Sprintf("%q %s", d.Text(), s.stat(d))
	case wire.OpExists, wire.OpSetData, serverwire.OpSetACL:
		return s.stat(d)
	case wire.OpGetData:
		return fmt.Sprintf("%#v %s", d.Bytes(), s.stat(d))
	case wire.OpGetACL:
		acl := serverwire.ReadACLs(d) // a real server expands the scheme "auth" in hash order
		slices.SortFunc(acl, func(a, b wire.ACL) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
		return fmt.Sprintf("%v %s", acl, s.stat(d))
	case serverwire.OpChildrenOnly, wire.OpEphemerals:
		return fmt.Sprintf("%q", slices.Sorted(slices.Values(d.Texts())))
	case wire.OpChildren:
		return s.result(d, serverwire.OpChildrenOnly) + s.stat(d)
	case wire.OpError:
		return wire.Code(d.Int32()).String()
	default:
		return ""
	}
}

func (s *side) multiResult(d *wire.Decoder, steps []wire.Request) (text string) {
	for i := 0; d.Err() == nil; i++ {
		op, done, code := wire.Op(d.Int32()), d.Bool(), d.Int32()
		if done {
			return text + fmt.Sprintf("[%d %d] ", op, code)
		}
		if s.statInMulti && op != wire.OpError && steps[i].Op == serverwire.OpCreateStat && steps[i].Flags != wire.FlagContainer {
			if op != serverwire.OpCreateStat {
				s.t.Fatalf("%s answered a create2 step with opcode %d", s.server.Addr, op)
			}
			text += fmt.Sprintf("[%d %d] %s", wire.OpCreate, code, s.result(d, wire.OpCreate))
			d.Stat()
			continue
		}
		text += fmt.Sprintf("[%d %d] %s", op, code, s.result(d, op))
	}
	return text
}

// stat leaves out what must differ: the times, and the session ids themselves.
func (s *side) stat(d *wire.Decoder) string {
	stat := d.Stat()
	stat.Ctime, stat.Mtime = 0, 0
	if stat.EphemeralOwner != 0 {
		stat.EphemeralOwner = int64(1 + slices.Index(s.owners, stat.EphemeralOwner))
	}
	return fmt.Sprintf("%+v", stat)
}
