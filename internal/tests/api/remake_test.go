package api

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
	"github.com/tenure-go/tenure/internal/wire"
)

// These tests are of paths that run out of sequence numbers.

// leaveOneNumber makes each path, with only one number left for its children.
func (f *fixture) leaveOneNumber(paths ...string) {
	f.Helper()
	for _, path := range paths {
		f.Admin.Create(path+"/first", "")
		f.Admin.Delete(path + "/first")
	}
	if f.Server != nil {
		for _, path := range paths {
			f.Server.SetSequence(path, math.MaxInt32-1)
		}
		return
	}
	f.Stop()
	for _, path := range paths {
		f.ok(f.Cluster.Servers[0].SetSequence(path+"/first", math.MaxInt32-1))
	}
	f.Start()
}

// takeLastNumber returns a hold whose node has the last number that orders it.
func (f *fixture) takeLastNumber(l *tenure.Lock) *tenure.Hold {
	f.Helper()
	h := f.acquire(f.ctx, l)
	equal(f, "whether "+h.Node()+" has the last number", strings.HasSuffix(h.Node(), "2147483646"), true)
	return h
}

// waitsForNumber joins, and returns once the claim has found that the numbers have run out.
func (f *fixture) waitsForNumber(join func(*tenure.Session) (*tenure.Claim, error)) *tenure.Claim {
	f.Helper()
	book := new(logBook)
	s := f.session(book.option())
	claim, err := join(s)
	f.ok(err)
	book.await(f, "out of sequence numbers")
	f.waits(s, claim)
	return claim
}

var outOfNumbers = map[string]func(f *fixture){
	"claims go on, under the same ACL": func(f *fixture) {
		acl := slices.Concat(zk.WorldACL(zk.PermAll), zk.DigestACL(zk.PermRead, "auditor", "secret"))
		f.ok(errOf(f.Admin.Conn().SetACL(f.Path, acl, -1)))
		last := f.takeLastNumber(f.mutex())
		f.is(errOf(f.mutex().TryAcquire(f.ctx)), tenure.ErrLocked)
		turns := make(chan *tenure.Hold, 3)
		for range cap(turns) {
			claim := f.waitsForNumber(func(s *tenure.Session) (*tenure.Claim, error) { return s.Mutex(f.Path).Join(f.ctx) })
			go func() {
				h, _ := claim.Await(f.ctx)
				turns <- h
			}()
		}
		for range cap(turns) {
			f.ok(last.Release())
			next := suite.Receive(f, "the next grant", turns)
			f.rises(last, next)
			last = next
		}
		got, _, err := f.Admin.Conn().GetACL(f.Path)
		f.ok(err)
		equal(f, "the ACL", got, acl)
	},
	"a try takes a lock that is free": func(f *fixture) {
		f.ok(f.takeLastNumber(f.mutex()).Release())
		f.ok(errOf(f.mutex().TryAcquire(f.ctx)))
	},
	"a candidate succeeds the leader, and an observer sees that": func(f *fixture) {
		last := f.takeLastNumber(f.mutex())
		events, err := f.election().Observe(f.ctx)
		f.ok(err)
		next := f.waitsForNumber(func(s *tenure.Session) (*tenure.Claim, error) {
			return s.Election(f.Path, tenure.SingleTerm()).Join(f.ctx)
		})
		f.ok(last.Release())
		h := f.await(next)
		suite.Eventually(f, "the new leader", func() bool { return f.expect(events, tenure.LeaderChanged).Leader.Node == h.Node() })
		f.ok(h.Release())
	},
	"a downgrade does not wait behind a claim that has no number": func(f *fixture) {
		book := new(logBook)
		rw := f.session(book.option()).RWMutex(f.Path)
		write := f.takeLastNumber(rw.Writer())
		next, err := rw.Writer().Join(f.ctx)
		f.ok(err)
		book.await(f, "out of sequence numbers")
		read := f.acquire(write.Context(), rw.Reader())
		f.ok(write.Release())
		f.ok(read.Release())
		f.await(next)
	},
	"a MultiLock that waits for a number holds up none of its later parts": func(f *fixture) {
		last := f.takeLastNumber(f.mutex())
		both := f.waitsForNumber(func(s *tenure.Session) (*tenure.Claim, error) {
			return tenure.MultiLock(s.Mutex(f.Path), s.Mutex(f.Path+"-later")).Join(f.ctx)
		})
		f.ok(f.session().Mutex(f.Path+"-later").Do(f.ctx, noWork))
		f.ok(last.Release())
		f.await(both)
	},
	"data stays": func(f *fixture) {
		f.Admin.Set(f.Path, "mine")
		f.cannotRemake("data has been written")
		data, _ := f.Admin.Get(f.Path)
		equal(f, "the data", data, "mine")
	},
	"a path that we may not delete stays": func(f *fixture) {
		parent := f.Path[:strings.LastIndex(f.Path, "/")]
		f.allow(parent, tenure.PermAll&^tenure.PermDelete)
		f.cannotRemake("not authorized")
	},
	"a path that we may not create stays": func(f *fixture) {
		parent := f.Path[:strings.LastIndex(f.Path, "/")]
		f.allow(parent, tenure.PermAll&^tenure.PermCreate)
		f.cannotRemake("not authorized")
	},
	"an ACL that we may not see whole stays": func(f *fixture) {
		acl := slices.Concat(zk.WorldACL(zk.PermAll&^zk.PermAdmin), zk.DigestACL(zk.PermAll, "owner", "secret"))
		f.ok(errOf(f.Admin.Conn().SetACL(f.Path, acl, -1)))
		f.cannotRemake("admin right")
	},
	"another child stays": func(f *fixture) {
		f.Admin.Create(f.Path+"/config", "mine") // which uses up the last number
		err := errOf(f.mutex().Acquire(f.ctx))
		f.is(err, tenure.ErrSequenceExhausted)
		f.says(err, `"config"`)
		equal(f, "whether the child exists", f.Admin.Exists(f.Path+"/config"), true)
	},
}

// cannotRemake checks that a claim ends for the given reason, and that the path is the same node.
func (f *fixture) cannotRemake(why string) {
	f.Helper()
	_, before := f.Admin.Get(f.Path)
	f.ok(f.takeLastNumber(f.mutex()).Release())
	err := f.election().Run(f.ctx, noWork)
	f.is(err, tenure.ErrSequenceExhausted)
	f.says(err, f.Path, why)
	_, after := f.Admin.Get(f.Path)
	equal(f, "the path's czxid", after.Czxid, before.Czxid)
}

// The cases share a server, since a real one has to be restarted to set its counters.
func TestAPathThatRunsOutOfNumbers(t *testing.T) {
	t.Parallel()
	suite.BothPrivate(t, zkserver.Config{}, func(t *testing.T, env *suite.Env) {
		pathOf := func(name string) string { return env.Path + "/" + tenure.EscapeKey(name) + "/lock" }
		var paths []string
		for name := range outOfNumbers {
			paths = append(paths, pathOf(name))
		}
		newFixture(t, env).leaveOneNumber(paths...)
		for name, test := range outOfNumbers {
			t.Run(name, func(t *testing.T) {
				own := *env
				own.Path = pathOf(name)
				test(newFixture(t, &own))
			})
		}
	})
}

// The ACL is read one round trip before the path is replaced.
func TestRemakingSparesWhatComesAtTheLastMoment(t *testing.T) {
	for name, change := range map[string]func(f *fixture){
		"data":    func(f *fixture) { f.Admin.Set(f.Path, "mine") },
		"a child": func(f *fixture) { f.Admin.Create(f.Path+"/config", "") },
		"another node in its place": func(f *fixture) {
			f.Admin.Delete(f.Path)
			f.Admin.Create(f.Path, "mine")
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				f.leaveOneNumber(f.Path)
				f.ok(f.takeLastNumber(f.mutex()).Release())
				s := f.session()
				f.Proxy(s).SetDelay(20 * time.Millisecond)
				sent := f.Proxy(s).Record()
				ended := f.start(func() error { return s.Mutex(f.Path).Do(f.ctx, noWork) })
				f.awaitReplies(sent, 1, wire.OpGetACL, f.Path)
				change(f)
				_, before := f.Admin.Get(f.Path)
				err := ended()
				if before.Cversion == 0 {
					f.ok(err)
				} else {
					f.is(err, tenure.ErrSequenceExhausted)
				}
				_, after := f.Admin.Get(f.Path)
				equal(f, "the path's czxid", after.Czxid, before.Czxid)
				equal(f, "transactions", len(sent.Frames(proxy.Request(wire.OpMulti))), 1)
			})
		})
	}
}

func TestAHolderDoesNotWaitForItsOwnPermitToMakeRoomForNumbers(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.leaveOneNumber(f.Path + "/leases")
		sem := f.session().Semaphore(f.Path, 3)
		first := f.takeLastNumber(sem)
		f.is(errOf(sem.Acquire(first.Context())), tenure.ErrSequenceExhausted)
		f.ok(first.Release())
		f.ok(sem.Do(f.ctx, noWork))
	})
}
