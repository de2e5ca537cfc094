package api

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// These tests grant only the rights that docs/security.md lists for each call.

const (
	readRight     = tenure.PermRead
	writeRight    = tenure.PermWrite
	createRight   = tenure.PermCreate
	deleteRight   = tenure.PermDelete
	contendRights = readRight | createRight | deleteRight
)

// sessionWhoseNodesAllow returns a session that gives everyone perms on its nodes.
func (f *fixture) sessionWhoseNodesAllow(perms int32) *tenure.Session {
	return f.session(tenure.WithACL(tenure.ACL{Scheme: "world", ID: "anyone", Perms: perms}))
}

func TestListedRightsSufficeToContend(t *testing.T) {
	onBoth(t, func(f *fixture) {
		a, b := f.sessionWhoseNodesAllow(readRight), f.sessionWhoseNodesAllow(readRight)
		for _, dir := range []string{f.Path, f.Path + "/locks", f.Path + "/leases"} {
			f.Admin.Create(dir, "")
			f.allow(dir, contendRights)
		}
		for _, recipe := range []func(*tenure.Session) contest{
			func(s *tenure.Session) contest { return s.Election(f.Path, tenure.SingleTerm()) },
			func(s *tenure.Session) contest { return s.Mutex(f.Path) },
			func(s *tenure.Session) contest { return s.RWMutex(f.Path).Writer() },
			func(s *tenure.Session) contest { return s.Semaphore(f.Path, 1) },
		} {
			_, h := f.win(f.ctx, recipe(a))
			waiter := f.queue(f.ctx, recipe(b))
			f.ok(h.Verify(f.ctx))
			f.ok(h.Release())
			f.ok(f.granted(waiter).Release())
			equal(f, "the length of the line", len(f.line(recipe(a))), 0)
		}

		// A missing path needs only the right to create it, and gets the session's own list.
		f.allow(f.Path, createRight)
		f.ok(f.sessionWhoseNodesAllow(contendRights).Semaphore(f.Path+"/a/b", 1).Do(f.ctx, noWork))
	})
}

func TestListedRightsSufficeToLookAndToIntervene(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, node := f.session(), f.contender(f.Path, "-lock-")
		e := s.Election(f.Path)
		f.allow(f.Path, readRight)
		f.allow(node, readRight)
		f.ok(errOf(e.Leader(f.ctx)))
		f.ok(errOf(e.Observe(f.ctx)))
		f.ok(errOf(s.Children(f.ctx, f.Path)))
		f.lineIs(e, "other*")

		f.allow(f.Path, 0)
		f.holds(s, node, "other", 0)
		f.is(s.Revoke(f.ctx, node), tenure.ErrNoAuth)
		f.allow(node, readRight|writeRight)
		f.ok(s.Revoke(f.ctx, node))

		f.allow(node, readRight)
		f.is(s.Evict(f.ctx, node), tenure.ErrNoAuth)
		f.allow(f.Path, deleteRight)
		f.ok(s.Evict(f.ctx, node))
	})
}

func TestListedRightsSufficeToWrite(t *testing.T) {
	onBoth(t, func(f *fixture) {
		data := f.Path + "-data"
		f.Admin.Create(f.Path, "")
		f.Admin.Create(data, "")
		f.allow(f.Path, contendRights)
		h := f.acquire(f.ctx, f.sessionWhoseNodesAllow(readRight|writeRight).Mutex(f.Path))
		f.ok(h.Proclaim(f.ctx, "id"))
		for _, step := range []struct {
			right int32
			op    tenure.Op
		}{{writeRight, tenure.OpSet(data, nil, -1)}, {createRight, tenure.OpCreate(data+"/a", nil)}, {deleteRight, tenure.OpDelete(data+"/a", -1)}} {
			f.allow(data, tenure.PermAll&^step.right)
			f.is(h.Txn(f.ctx, step.op), tenure.ErrNoAuth)
			f.allow(data, step.right)
			f.ok(h.Txn(f.ctx, step.op))
		}
	})
}

func TestReleaseWithoutTheRightToDeleteWarnsAndTriesAgain(t *testing.T) {
	inBubbleAndOnReal(t, func(f *fixture) {
		book := new(logBook)
		h := f.acquire(f.ctx, f.session(book.option()).Mutex(f.Path, tenure.TolerateReconnects()))
		f.allow(f.Path, tenure.PermAll&^deleteRight)
		f.is(h.Release(), tenure.ErrNoAuth)
		book.await(f, "cannot delete our node")
		f.nodeStays(h)
		f.allow(f.Path, tenure.PermAll)
		suite.Eventually(f, "the node to go", func() bool { return !f.Admin.Exists(h.Node()) })
	})
}

func TestListedRightsSufficeToChooseTheLeader(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.Admin.Create(f.Path, "")
		f.allow(f.Path, contendRights)
		e := f.election()
		h := f.granted(f.stand(f.sessionWhoseNodesAllow(readRight|writeRight), "leader", 0))
		f.stand(f.sessionWhoseNodesAllow(readRight|writeRight), "a", 0)
		f.stand(f.sessionWhoseNodesAllow(readRight), "best", 1, tenure.Preempt(0))
		f.lineBecomes(e, "leader* best a")
		suite.Receive(f, "the preemption", h.Revoked())

		f.is(e.Transfer(f.ctx, "best"), tenure.ErrNoAuth)
		f.is(e.Transfer(f.ctx, strings.Repeat("x", 64<<10+1)), tenure.ErrTooLarge)
		f.ok(e.Transfer(f.ctx, "a"))
		f.lineBecomes(e, "leader* a best")
	})
}

func TestCandidateThatMayNotPassOrPreemptWarnsAndWaits(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.Admin.Create(f.Path, "")
		f.allow(f.Path, readRight|createRight)
		var book logBook
		f.granted(f.stand(f.sessionWhoseNodesAllow(readRight), "leader", 0))
		f.stand(f.session(book.option()), "next", 1, tenure.Preempt(0))
		book.await(f, "cannot ask the leader to let go")
		f.stand(f.session(book.option()), "best", 2)
		book.await(f, "cannot put the candidates in order")
		f.lineIs(f.election(), "leader* next best")
	})
}

func TestListedRightsSufficeForDataAndGroups(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.Admin.Create(f.Path, "")
		f.allow(f.Path, createRight)
		s := f.sessionWhoseNodesAllow(readRight | writeRight)
		for range 2 { // it creates, and then it replaces
			f.ok(s.Txn(f.ctx, tenure.OpPut(f.Path+"/config", []byte("x"))))
		}
		f.ok(errOf(s.Watch(f.ctx, f.Path+"/config")))

		f.allow(f.Path, createRight|deleteRight)
		group := s.Group(f.Path, tenure.WithID("a"))
		m, err := group.Join(f.ctx, nil)
		f.ok(err)
		f.ok(m.Update(f.ctx, []byte("x")))
		f.ok(m.Close())
		equal(f, "whether the member's node exists", f.Admin.Exists(f.Path+"/a"), false)

		f.allow(f.Path, readRight)
		f.ok(errOf(group.Members(f.ctx)))
		f.ok(errOf(group.Observe(f.ctx)))
	})
}

func TestEveryWayToLetGoReportsARefusedDelete(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		at := func(name string) string {
			f.Admin.Create(f.Path+"/"+name, "")
			f.allow(f.Path+"/"+name, tenure.PermAll&^deleteRight)
			return f.Path + "/" + name
		}
		member, err := s.Group(at("group")).Join(f.ctx, nil)
		f.ok(err)
		line := at("line")
		holder := f.acquire(f.ctx, f.session().Mutex(line))
		waiter := f.queue(f.ctx, s.Mutex(line))
		for _, err := range []error{
			member.Close(), waiter.Close(), holder.Release(),
			s.Mutex(at("do")).Do(f.ctx, noWork),
			s.Election(at("run")).Run(f.ctx, noWork),
			errOf(s.Once(at("once")).Do(f.ctx, time.Now(), noWork)),
		} {
			f.allSay([]error{err}, tenure.ErrNoAuth, "delete")
			equal(f, "whether the error says that work was interrupted", errors.Is(err, tenure.ErrInterrupted), false)
		}
	})
}
