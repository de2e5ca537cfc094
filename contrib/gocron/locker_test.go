package tenuregocron

import (
	"context"
	"errors"
	"go/build"
	"log"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/zktest"
)

func TestNewLockerRefusesBadInput(t *testing.T) {
	s := zktest.NewMemoryServer(t).Connect(t)
	for _, c := range []struct {
		path   string
		period time.Duration
		opt    tenure.ClaimOption
		want   error
	}{
		{path, 0, tenure.WithID("a"), tenure.ErrInvalidOption},
		{path, 60, tenure.WithID("a"), tenure.ErrInvalidOption},
		{path, time.Minute, tenure.SingleTerm(), tenure.ErrInvalidOption},
		{"cron", time.Minute, tenure.WithID("a"), tenure.ErrInvalidPath},
		{"/", time.Minute, tenure.WithID("a"), tenure.ErrInvalidPath},
	} {
		if _, err := NewLocker(t.Context(), s, c.path, c.period, c.opt); !errors.Is(err, c.want) {
			t.Errorf("%q, %v: got %v, want %v", c.path, c.period, err, c.want)
		}
	}
}

func TestLockerLogsAFailureButNotATakenTick(t *testing.T) {
	var logged strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	synctest.Test(t, func(t *testing.T) {
		s := zktest.NewMemoryServer(t).Connect(t)
		l, err := NewLocker(t.Context(), s, path, time.Minute, tenure.WithID("web1"))
		must(t, err)
		lock, err := l.Lock(t.Context(), "a/b")
		must(t, err)
		must(t, lock.Unlock(t.Context()))
		if tick, id, err := s.Once("/cron/a%2Fb").Last(t.Context()); !tick.Equal(time.Now()) || id != "web1" {
			t.Errorf("the record has %v, %q, %v", tick, id, err)
		}
		if _, err := l.Lock(t.Context(), "a/b"); !errors.Is(err, ErrTickTaken) || logged.Len() > 0 {
			t.Errorf("got %v, and the log has %q", err, &logged)
		}

		must(t, s.Txn(t.Context(), tenure.OpPut("/cron/c/_once__2147483647", []byte("noon"))))
		if _, err := l.Lock(t.Context(), "c"); err == nil || !strings.Contains(logged.String(), "is damaged") {
			t.Errorf("got %v, and the log has %q", err, &logged)
		}
	})
}

func TestHoldIsThatOfTheCallersOwnRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, zktest.NewMemoryServer(t))
		f.names = []string{"a", "b"}
		nodes := make(chan string, 10)
		f.work = func(ctx context.Context, r *replica) {
			type key struct{}
			before, err := r.hold(context.WithValue(ctx, key{}, "as a tracer adds"))
			time.Sleep(3500 * ms)
			if after, _ := r.hold(ctx); err != nil || after != before {
				t.Errorf("the hold changed during a run, or there was none: %v", err)
				return
			}
			nodes <- before.Node()
		}
		r := f.start(withLocker, 0)
		f.awaitRun(2)
		if _, err := r.hold(t.Context()); err == nil {
			t.Error("a stranger's context has a hold")
		}
		f.srv.Expire(r.s) // which frees the lock for the next tick
		if a, b := <-nodes, <-nodes; a == b {
			t.Errorf("both jobs hold %s", a)
		}
		f.awaitRun(4)
		f.expect(verdict{})
	})
}

func TestUsesOnlyThePublicAPI(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	must(t, err)
	if imports := strings.Join(pkg.Imports, " "); strings.Contains(imports, "/internal/") {
		t.Errorf("the package imports %s", imports)
	}
}
