package api

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

// container makes one as Curator and earlier releases do, with empty data.
func (f *fixture) container(path string) {
	f.Helper()
	f.ok(errOf(f.Admin.Conn().CreateContainer(path, []byte{}, zk.FlagContainer, zk.WorldACL(zk.PermAll))))
}

// awaitReaping returns once the server has deleted every container that was empty at the call,
// and the parents that this left empty, up to three levels.
func (f *fixture) awaitReaping() {
	f.Helper()
	top := f.Path + "-bait"
	for _, path := range []string{top, top + "/a", top + "/a/b", top + "/a/b/c"} {
		f.container(path)
	}
	f.Admin.Delete(top + "/a/b/c")
	suite.Eventually(f, "the server to reap containers", func() bool { return !f.Admin.Exists(top) })
}

func TestDataWrittenToALocksParentsLasts(t *testing.T) {
	onBoth(t, func(f *fixture) {
		locker, writer := f.session(), f.session()
		at := func(path string) string { return f.Path + path }
		f.Admin.Create(f.Path, "")

		own := f.acquire(f.ctx, locker.Mutex(at("/own/lock")))
		f.ok(own.Txn(f.ctx, put(at("/own"), "data"), put(at("/own/lock"), "data")))
		others := f.acquire(f.ctx, locker.Semaphore(at("/put/set/any"), 1))
		f.ok(writer.Txn(f.ctx, put(at("/put"), "data"), tenure.OpSet(at("/put/set"), []byte("data"), 0)))
		f.ok(writer.Txn(f.ctx, tenure.OpSet(at("/put/set/any"), []byte("data"), -1)))

		// Data below a container keeps it only until that data is deleted.
		beside := f.acquire(f.ctx, locker.Mutex(at("/beside/lock")))
		f.ok(writer.Txn(f.ctx, put(at("/beside/child"), "data")))
		f.ok(beside.Release())
		f.ok(writer.Txn(f.ctx, put(at("/beside"), "data")))
		f.ok(writer.Txn(f.ctx, tenure.OpDelete(at("/beside/child"), -1)))

		f.container(at("/curator"))
		f.container(at("/curator/lock"))
		contender := f.contender(at("/curator/lock"), "-lock-")
		f.ok(writer.Txn(f.ctx, put(at("/curator"), "data")))
		f.Admin.Delete(contender)

		f.ok(own.Release())
		f.ok(others.Release())
		f.awaitReaping()
		for _, path := range []string{"/own", "/own/lock", "/put", "/put/set", "/put/set/any", "/beside", "/curator"} {
			f.holds(writer, at(path), "data", 1)
		}
	})
}

func TestDataLastsOnAContainerThatIsStillBeingSetUpOrIsEmptyAlready(t *testing.T) {
	inBubble(t, func(f *fixture) {
		locker, writer, emptied := f.session(), f.session(), f.Path+"-emptied"
		held, release := f.Proxy(locker).HoldUp(proxy.Nth(2, proxy.Request(wire.OpCreate)))
		locked := f.start(func() error { return locker.Mutex(f.Path).Do(f.ctx, noWork) })
		suite.Receive(f, "the create in the new container", held)
		equal(f, "whether the container exists", f.Admin.Exists(f.Path), true)
		f.ok(writer.Txn(f.ctx, put(f.Path, "data")))
		release()
		f.ok(locked())

		f.container(emptied)
		f.Admin.Delete(f.contender(emptied, "-lock-"))
		f.ok(writer.Txn(f.ctx, put(emptied, "data")))

		f.awaitReaping()
		f.holds(writer, f.Path, "data", 1)
		f.holds(writer, emptied, "data", 1)
	})
}

func TestASetOfAMissingNodeDoesNotLandOnAContainerUnkept(t *testing.T) {
	inBubble(t, func(f *fixture) {
		writer := f.session()
		held, release := f.Proxy(writer).HoldUp(proxy.Request(wire.OpMulti))
		set := f.start(func() error { return writer.Txn(f.ctx, tenure.OpSet(f.Path, []byte("data"), -1)) })
		suite.Receive(f, "the transaction", held)
		h := f.acquire(f.ctx, f.mutex())
		release()
		f.ok(set())
		f.ok(h.Release())
		f.awaitReaping()
		f.holds(writer, f.Path, "data", 1)
	})
}

func TestTheKeeperIsHiddenAndGoesWithItsParent(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		member := f.enrol(s, "a", "1")
		f.ok(s.Txn(f.ctx, put(f.Path, "data")))
		equal(f, "the children on the server", f.Admin.Children(f.Path), []string{seqnode.Keeper, "a"})

		children, err := s.Children(f.ctx, f.Path)
		f.ok(err)
		equal(f, "the children", children, []string{"a"})
		f.membersAre(s.Group(f.Path), "a=1")
		changes, err := s.Group(f.Path).Observe(f.ctx)
		f.ok(err)
		f.nextMembersAre(changes, "a=1")
		f.is(errOf(s.Group(f.Path, tenure.WithID(seqnode.Keeper)).Join(f.ctx, nil)), tenure.ErrInvalidOption)

		f.says(s.Txn(f.ctx, tenure.OpDelete(f.Path, -1)), "has children")
		f.ok(member.Close())
		f.is(s.Txn(f.ctx, tenure.OpDelete(f.Path, 7)), tenure.ErrBadVersion)
		equal(f, "the children after failed deletes", f.Admin.Children(f.Path), []string{seqnode.Keeper})
		f.ok(s.Txn(f.ctx, tenure.OpDelete(f.Path, 1)))
		equal(f, "whether the node exists", f.Admin.Exists(f.Path), false)
	})
}

func TestOrdinaryNodesGetNoKeeper(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, p := f.session(), f.Path
		f.ok(s.Txn(f.ctx, put(p+"/dir/sub/leaf", "1"), put(p+"/dir/empty", ""), tenure.OpCreate(p+"/blank", nil)))
		h := f.acquire(f.ctx, s.Mutex(p+"/dir/sub/leaf/lock"))
		for _, path := range []string{p, p + "/dir", p + "/dir/sub", p + "/dir/sub/leaf", p + "/dir/empty", p + "/blank"} {
			f.ok(s.Txn(f.ctx, put(path, "2")))
			equal(f, "whether "+path+" has a keeper", slices.Contains(f.Admin.Children(path), seqnode.Keeper), false)
		}
		f.ok(h.Release())
	})
}

func TestAWriteToAContainerThatCannotBeKeptIsRefused(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		f.acquire(f.ctx, s.Mutex(f.Path))
		f.allow(f.Path, zk.PermAll&^zk.PermCreate)
		f.allSay([]error{s.Txn(f.ctx, put(f.Path, "data"))}, tenure.ErrNoAuth, "empty container")
		f.holds(s, f.Path, "", 0)
	})
}

func TestADeepPathBreaksNoLinkAndCostsFewRequests(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		bystander := f.acquire(f.ctx, s.Mutex(f.Path+"-other"))
		f.ok(s.Mutex(f.Path+strings.Repeat("/abcdef", 570)).Do(f.ctx, noWork))

		sent := f.Proxy(s).Record()
		for i := range 10 {
			f.is(s.Txn(f.ctx, put(fmt.Sprint(f.Path, "-", i)+strings.Repeat("/a", 1990), "")), tenure.ErrTooLarge)
		}
		if n := len(sent.Requests()); n > 10*50 {
			f.Errorf("ten puts took %d requests", n)
		}
		f.ok(bystander.Release())
		equal(f, "suspensions", s.Stats().Suspensions, 0)
	})
}

func TestDataLastsWhenANodeThatWeWroteHasBecomeAContainer(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		f.ok(s.Txn(f.ctx, put(f.Path, "old")))
		f.Admin.Delete(f.Path)
		h := f.acquire(f.ctx, s.Mutex(f.Path))
		f.ok(h.Txn(f.ctx, put(f.Path, "new")))
		f.ok(h.Release())
		f.awaitReaping()
		f.holds(s, f.Path, "new", 1)
	})
}
