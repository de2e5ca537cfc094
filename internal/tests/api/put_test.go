package api

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

func put(path, data string) tenure.Op { return tenure.OpPut(path, []byte(data)) }

func TestSessionTxnIsAtomicAndNeedsNoHold(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, p := f.session(), f.Path
		f.ok(s.Txn(f.ctx))
		f.ok(s.Txn(f.ctx, tenure.OpCreate(p, []byte("a")), tenure.OpSet(p, []byte("b"), 0)))
		set := tenure.OpSet(p, []byte("c"), -1)
		f.allSay([]error{s.Txn(f.ctx, set, tenure.OpDelete(p, 7))}, tenure.ErrBadVersion, `delete "`+p+`"`)
		f.is(s.Txn(f.ctx, set, tenure.Op{}), tenure.ErrInvalidOption)
		f.is(s.Txn(f.ctx, set, put("x", "")), tenure.ErrInvalidPath)
		f.ok(s.Close())
		f.is(s.Txn(f.ctx, set), tenure.ErrClosed)
		f.holds(f.session(), p, "b", 1)
	})
}

func TestSessionTxnWaitsOutASuspensionButIsNeverRepeated(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, p := f.session(), f.Path
		f.Admin.Create(p, "")
		f.cut(s)
		ctx, end := f.scope()
		cancelled := f.start(func() error { return s.Txn(ctx, put(p, "cancelled")) })
		waiting := f.start(func() error { return s.Txn(f.ctx, put(p, "a")) })
		end()
		f.is(cancelled(), context.Canceled, errScope)
		f.Heal(s)
		f.ok(waiting())
		f.holds(s, p, "a", 1)

		f.Proxy(s).CutAt(func(fr proxy.Frame) bool { return fr.IsReply() && fr.Op == wire.OpMulti && fr.Path == p })
		f.is(s.Txn(f.ctx, put(p, "b")), tenure.ErrUnknownOutcome)
		f.Heal(s)
		f.holds(s, p, "b", 2)
	})
}

func TestPutCreatesWithItsParentsAndThenReplaces(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, p := f.session(), f.Path
		f.ok(s.Txn(f.ctx, put(p+"/a/b", "1"), put(p+"/a/c", "2")))
		f.holds(s, p+"/a/b", "1", 0)
		f.ok(s.Txn(f.ctx, put(p+"/a/b", "3"), put(p+"/a/d/e", "4")))
		f.ok(s.Close())

		s = f.session()
		f.holds(s, p+"/a", "", 0)
		f.holds(s, p+"/a/b", "3", 1)
		f.holds(s, p+"/a/c", "2", 0)
		f.holds(s, p+"/a/d/e", "4", 0)
	})
}

func TestPutMakesAMissingChroot(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.ConnectString(f, f.Addr()+f.Path+"/app", f.options(nil)...)
		f.ok(s.Txn(f.ctx, put("/a/b", "1")))
		f.holds(f.session(), f.Path+"/app/a/b", "1", 0)
		f.says(s.Txn(f.ctx, put("/c", ""), tenure.OpCreate("/a", nil)), `create "/a"`)
	})
}

func TestPutMakesNothingIfAnotherOpFails(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, p := f.session(), f.Path
		f.Admin.Create(p, "")
		for want, op := range map[error]tenure.Op{
			tenure.ErrBadVersion: tenure.OpSet(p, nil, 7),
			tenure.ErrNoNode:     tenure.OpDelete(p+"/none", -1),
			tenure.ErrNodeExists: tenure.OpCreate(p, nil),
		} {
			f.is(s.Txn(f.ctx, put(p+"/a/b", ""), op), want)
			f.is(s.Txn(f.ctx, op, put(p+"/a/b", "")), want)
		}
		f.is(s.Txn(f.ctx, put(p+"/a", ""), tenure.OpCreate(p+"/a", nil)), tenure.ErrNodeExists)
		equal(f, "the nodes made", len(f.Admin.Children(p)), 0)
	})
}

func TestPutSeesTheEarlierOpsOfItsTxn(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, p := f.session(), f.Path
		create := func(path string) tenure.Op { return tenure.OpCreate(path, nil) }
		f.ok(s.Txn(f.ctx, create(p), put(p, "set"), put(p+"/a", "made")))
		f.holds(s, p, "set", 1)
		f.holds(s, p+"/a", "made", 0)

		f.ok(s.Txn(f.ctx, put(p+"/a", "old"), tenure.OpDelete(p+"/a", 1), put(p+"/a", "remade")))
		f.holds(s, p+"/a", "remade", 0)

		f.ok(s.Txn(f.ctx, tenure.OpDelete(p+"/a", -1), put(p+"/a/b", "first"), put(p+"/a/b", "second"), create(p+"/a/c")))
		f.holds(s, p+"/a", "", 0)
		f.holds(s, p+"/a/b", "second", 1)
	})
}

func TestRacingPuttersEachWriteOnce(t *testing.T) {
	onBoth(t, func(f *fixture) {
		const putters = 6
		var sessions []*tenure.Session
		var releases []func()
		var results []func() error
		// Every putter has found the node missing before any of them creates it.
		for range putters {
			s := f.session()
			held, release := f.Proxy(s).HoldUp(func(fr proxy.Frame) bool {
				return fr.IsRequest() && len(fr.Steps) > 0 && fr.Steps[0].Op == wire.OpCreate
			})
			results = append(results, f.start(func() error { return s.Txn(f.ctx, put(f.Path+"/a/b", "x")) }))
			suite.Receive(f, "the create", held)
			sessions, releases = append(sessions, s), append(releases, release)
		}
		for _, release := range releases {
			release()
		}
		for _, result := range results {
			f.ok(result())
		}
		f.holds(sessions[0], f.Path+"/a/b", "x", putters-1)
	})
}

func TestPutUnderAHoldIsGuarded(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, p := f.session(), f.Path+"-data"
		h := f.acquire(f.ctx, s.Mutex(f.Path))
		f.ok(h.Txn(f.ctx, put(p+"/a/b", "1")))
		f.ok(h.Txn(f.ctx, put(p+"/a/b", "2")))
		f.holds(s, p+"/a/b", "2", 1)

		// The hold's node goes between the attempt to set and the attempt to create.
		held, release := f.Proxy(s).HoldUp(func(fr proxy.Frame) bool {
			return fr.IsRequest() && len(fr.Steps) > 1 && fr.Steps[1].Op == wire.OpCreate
		})
		txn := f.start(func() error { return h.Txn(f.ctx, put(p+"/late", "")) })
		suite.Receive(f, "the create", held)
		f.Admin.Delete(h.Node())
		release()
		f.is(txn(), tenure.ErrEvicted)
		equal(f, "the nodes made", f.Admin.Children(p), []string{"a"})
	})
}

func TestPutThatTheServerRefusesFails(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		ephemeral := f.contender(f.Path, "-lock-")
		f.says(s.Txn(f.ctx, put(ephemeral+"/a", "")), "ephemeral")
		f.allow(f.Path, readRight)
		f.is(s.Txn(f.ctx, put(f.Path, "")), tenure.ErrNoAuth)
		f.is(s.Txn(f.ctx, put(f.Path+"/a/b", "")), tenure.ErrNoAuth)
	})
}

func TestPutCountsItsParentsAndTheirACLsTowardsTheLimit(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		f.is(s.Txn(f.ctx, tenure.OpPut(f.Path, make([]byte, 1_000_000))), tenure.ErrTooLarge)
		f.is(s.Txn(f.ctx, put(f.Path+strings.Repeat("/a", 1500), "")), tenure.ErrTooLarge)

		// The server logs this user's name in the ACL of every node that is made.
		user := f.session(tenure.WithDigestAuth(strings.Repeat("u", 8000), "secret"), tenure.WithACL(creatorOnly))
		var ops []tenure.Op
		for i := range 300 {
			ops = append(ops, put(fmt.Sprint(f.Path, "/", i), "x"))
		}
		f.is(user.Txn(f.ctx, ops...), tenure.ErrTooLarge)
		equal(f, "whether anything was made", f.Admin.Exists(f.Path), false)

		f.ok(user.Txn(f.ctx, ops[:50]...))
		f.holds(user, f.Path+"/49", "x", 0)
		f.is(s.Txn(f.ctx, ops[0]), tenure.ErrNoAuth)
		equal(f, "suspensions", s.Stats().Suspensions+user.Stats().Suspensions, 0)
	})
}
