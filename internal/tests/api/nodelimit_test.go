package api

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

func TestASessionCannotMakeMoreNodesThanAServerCanLog(t *testing.T) {
	t.Parallel()
	env := suite.Private(t, zkreal.Config{})
	s := env.Connect(t, tenure.WithSessionTimeout(time.Minute))
	long := env.Path + "/" + strings.Repeat("x", 4000)
	var last *tenure.Hold
	for n := 0; ; n++ {
		h, err := s.RWMutex(fmt.Sprint(long, n/50)).Reader().Acquire(t.Context())
		if errors.Is(err, tenure.ErrTooLarge) && n > 450 {
			break
		}
		if err != nil || n > 700 {
			t.Fatalf("lock %d: %v; want ErrTooLarge at about 490", n, err)
		}
		last = h
	}
	if err := last.Release(); err != nil {
		t.Fatalf("the refusal harmed a hold: %v", err)
	}
	if _, err := s.Mutex(long).Acquire(t.Context()); err != nil {
		t.Fatalf("a release made no room: %v", err)
	}

	// The server must be able to read back the transaction that ends the session.
	_ = s.Close()
	suite.Eventually(t, "the nodes to go", func() bool { return len(env.Admin.Children(long+"0")) == 0 })
	env.Stop()
	env.Start()
}

func TestTxnIsNoLargerThanAServerCanLog(t *testing.T) {
	t.Parallel()
	f := newFixture(t, suite.Private(t, zkreal.Config{}))
	creates := func(prefix string, n int) (ops []tenure.Op) {
		for i := range n {
			ops = append(ops, tenure.OpCreate(fmt.Sprintf("/%s%04x", prefix, i), nil))
		}
		return ops
	}
	before := len(f.Admin.Children("/"))

	// The server puts the user and a hash in place of each "auth" entry, so this
	// request of under 1 MB would be logged as over 2 MiB.
	s := f.session(tenure.WithDigestAuth(strings.Repeat("u", 30), "secret"), tenure.WithACL(creatorOnly))
	h := f.acquire(f.ctx, s.Mutex("/auth", tenure.PersistentParents()))
	f.is(h.Txn(f.ctx, creates("a", 21_000)...), tenure.ErrTooLarge)
	f.ok(h.Txn(f.ctx, creates("b", 5_000)...))
	f.ok(h.Txn(f.ctx, tenure.OpCreate("/big", make([]byte, 990_000))))
	open := f.acquire(f.ctx, f.session().Mutex("/open", tenure.PersistentParents()))
	f.ok(open.Txn(f.ctx, creates("c", 18_000)...))

	f.Stop()
	f.Start()
	equal(f, "new nodes after a restart", len(f.Admin.Children("/"))-before, 5_000+18_000+3)
}

func TestMultiLockOfTooManyPartsIsRefusedWithNoRequest(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		parts := make([]*tenure.Lock, 25_000)
		for i := range parts {
			parts[i] = s.Mutex(fmt.Sprint(f.Path, "/", i))
		}
		sent := f.Proxy(s).Record()
		f.is(errOf(tenure.MultiLock(parts...).Acquire(f.ctx)), tenure.ErrTooLarge)
		equal(f, "requests", len(sent.Requests()), 0)
		f.ok(tenure.MultiLock(parts[:100]...).Do(f.ctx, noWork))
	})
}
