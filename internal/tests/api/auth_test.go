package api

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/wire"
)

var (
	creatorOnly = tenure.ACL{Scheme: "auth", Perms: tenure.PermAll}
	worldReads  = tenure.ACL{Scheme: "world", ID: "anyone", Perms: tenure.PermRead}
)

// login returns a session whose nodes are for its user, and for others as they say.
func (f *fixture) login(password string, others ...tenure.ACL) *tenure.Session {
	return f.session(tenure.WithDigestAuth("app", password), tenure.WithACL(append(others, creatorOnly)...))
}

// allow gives everyone perms on a node, and the right to change that again.
func (f *fixture) allow(path string, perms int32) {
	f.Helper()
	f.ok(errOf(f.Admin.Conn().SetACL(path, zk.WorldACL(perms|zk.PermAdmin), -1)))
}

func TestACLCoversEveryNodeThatTheSessionMakes(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.login("secret", worldReads)
		rw := s.RWMutex(f.Path + "/a")
		write := f.acquire(f.ctx, rw.Writer())
		read := f.acquire(write.Context(), rw.Reader())
		f.ok(write.Txn(f.ctx, tenure.OpCreate(f.Path+"/data", nil)))
		for _, node := range []string{f.Path, f.Path + "/a", write.Node(), read.Node(), f.Path + "/data"} {
			_, err := f.Admin.Conn().Set(node, nil, -1)
			f.is(err, zk.ErrNoAuth)
		}
	})
}

func TestClientWithoutTheACLIsRefusedAtOnce(t *testing.T) {
	onBoth(t, func(f *fixture) {
		h := f.acquire(f.ctx, f.login("secret", worldReads).Mutex(f.Path, tenure.WithID("owner")))
		for _, s := range []*tenure.Session{f.session(), f.login("wrong")} {
			lock, sent := s.Mutex(f.Path), f.Proxy(s).Record()
			f.is(errOf(lock.Acquire(f.ctx)), tenure.ErrNoAuth)
			equal(f, "creates", len(sent.Frames(proxy.Request(wire.OpCreate))), 1)

			claim, err := s.Election(f.Path).Join(f.ctx)
			f.ok(err)
			own := f.acquire(f.ctx, s.Mutex(f.Path+"-own"))
			f.allSay([]error{
				f.done(claim), errOf(lock.TryAcquire(f.ctx)), s.Election(f.Path).Run(f.ctx, noWork),
				s.Semaphore(f.Path, 2).Do(f.ctx, noWork), s.Mutex(f.Path+"/a/b").Do(f.ctx, noWork),
				s.Evict(f.ctx, h.Node()), s.Revoke(f.ctx, h.Node()),
				own.Txn(f.ctx, tenure.OpDelete(h.Node(), -1)), own.Txn(f.ctx, tenure.OpSet(h.Node(), nil, -1)),
			}, tenure.ErrNoAuth, f.Path)
			f.ok(own.Release())
			f.lineIs(lock, "owner*")
			equal(f, "suspensions", s.Stats().Suspensions, 0)
		}
		waiter := f.queue(f.ctx, f.login("secret").Mutex(f.Path))
		f.ok(h.Release())
		f.granted(waiter)
	})
}

func TestClientThatMayNotReadIsRefusedAndLeavesNoNode(t *testing.T) {
	onBoth(t, func(f *fixture) {
		owner := f.login("secret", tenure.ACL{Scheme: "world", ID: "anyone", Perms: tenure.PermCreate | tenure.PermDelete}).Mutex(f.Path)
		f.acquire(f.ctx, owner)
		s := f.session()
		e := s.Election(f.Path)
		_, _, err := s.Get(f.ctx, f.Path)
		f.allSay([]error{
			err, errOf(s.Children(f.ctx, f.Path)), errOf(e.Leader(f.ctx)), errOf(e.Participants(f.ctx)), errOf(e.Observe(f.ctx)), e.Run(f.ctx, noWork),
		}, tenure.ErrNoAuth, f.Path)
		f.awaitLine(owner, 1)
	})
}

func TestLockWorksBelowAParentThatItMayNotChange(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.acquire(f.ctx, f.login("secret", worldReads).Mutex(f.Path))
		admin := f.Admin.Conn()
		f.ok(admin.AddAuth("digest", []byte("app:secret")))
		f.ok(errOf(admin.Create(f.Path+"/open", nil, 0, zk.WorldACL(zk.PermAll))))
		f.ok(f.session().Mutex(f.Path+"/open/a/b").Do(f.ctx, noWork))
	})
}

func TestCreatorsACLWithoutCredentialsIsRefused(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.is(f.session(tenure.WithACL(creatorOnly)).Mutex(f.Path).Do(f.ctx, noWork), tenure.ErrNoAuth)
	})
}

func TestCredentialsSurviveCutsDuringAuthentication(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.login("secret")
		claim, first := f.win(f.ctx, s.Election(f.Path))
		var cuts atomic.Int32 // still to make
		f.Proxy(s).AddHook(func(_ context.Context, fr proxy.Frame) proxy.Verdict {
			// By turns it loses the credentials and their answer.
			if left := cuts.Load(); fr.Xid == wire.XidAuth && left > 0 && (fr.Dir == proxy.ToServer) == (left%2 == 0) {
				cuts.Add(-1)
				return proxy.Disconnect
			}
			return proxy.Pass
		})

		h := first
		for _, fault := range append(slices.Repeat([]func(){f.Proxy(s).Disconnect}, 5), func() { f.Expire(s) }) {
			equal(f, "the token", h.Token(), first.Token())
			cuts.Store(4)
			fault()
			f.ends(h, tenure.ErrSuspended)
			f.is(h.Release(), tenure.ErrSuspended)
			var err error
			h, err = claim.Await(f.ctx)
			f.ok(err)
			f.ok(h.Proclaim(f.ctx, "back"))
			equal(f, "cuts left", cuts.Load(), 0)
		}
		f.rises(first, h)
	})
}

func TestCredentialsAreAskedForAtEachDial(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.acquire(f.ctx, f.login("new").Mutex(f.Path))
		var password atomic.Pointer[string]
		password.Store(new(string))
		s := f.session(tenure.WithDigestAuthFunc(func() (string, string) { return "app", *password.Load() }))
		f.is(errOf(s.Children(f.ctx, f.Path)), tenure.ErrNoAuth)

		renewed := "new"
		password.Store(&renewed)
		f.cut(s)
		f.heal(s)
		f.ok(errOf(s.Children(f.ctx, f.Path)))
	})
}

func TestUnusableCredentialsFromAFunctionEndConnectAtOnce(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.is(errOf(tenure.Connect(f.ctx, "a", noDial(f.T), tenure.WithDigestAuthFunc(nil))), tenure.ErrInvalidOption)
		_, err := tenure.Connect(f.ctx, "a", quiet, noDial(f.T), tenure.WithDigestAuthFunc(func() (string, string) { return "a:b", "secret" }))
		f.is(err, tenure.ErrNoAuth, tenure.ErrInvalidOption)
		f.ok(f.ctx.Err())
	})
}

func TestClaimSucceedsOnceItMayMakeAPathThatIsObserved(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.Admin.Create(f.Path, "")
		s := f.session()
		for _, path := range []string{f.Path + "/a", f.Path + "/b/c"} {
			f.allow(f.Path, tenure.PermRead)
			e := s.Election(path, tenure.SingleTerm())
			f.ok(errOf(e.Observe(f.ctx)))
			f.is(e.Run(f.ctx, noWork), tenure.ErrNoAuth)
			f.allow(f.Path, tenure.PermAll)
			f.ok(e.Run(f.ctx, noWork))
		}
	})
}
