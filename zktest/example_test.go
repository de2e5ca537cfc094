package zktest_test

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/zktest"
)

// These examples need a *testing.T, so they are tests.

func TestExampleFailover(t *testing.T) {
	srv := zktest.NewServer(t)
	a, b := srv.Connect(t), srv.Connect(t)
	first := lead(t, a)

	srv.Expire(a)

	second := lead(t, b)
	<-first.Context().Done()
	if second.Token() <= first.Token() {
		t.Errorf("the token went from %d to %d", first.Token(), second.Token())
	}
}

// The bubble's clock jumps whenever all are waiting, so this takes no real time.
func TestExampleExpiryUnderSynctest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		srv := zktest.NewMemoryServer(t)
		a, b := srv.Connect(t, tenure.WithSessionTimeout(30*time.Second)), srv.Connect(t)
		first, start := lead(t, a), time.Now()

		srv.Blackhole(a)

		lead(t, b)
		if waited := time.Since(start); waited < 30*time.Second {
			t.Errorf("b led after %v, before a's session had expired", waited)
		}
		if err := first.Err(); !errors.Is(err, tenure.ErrSuspended) {
			t.Errorf("a's term: got %v, want ErrSuspended", err)
		}
	})
}

// store stands for a database that refuses a token below the highest it has seen.
type store struct {
	highest int64
	value   string
}

func (s *store) write(token int64, value string) {
	if token >= s.highest {
		s.highest, s.value = token, value
	}
}

func TestExampleFencing(t *testing.T) {
	srv := zktest.NewServer(t)
	a, b := srv.Connect(t, tenure.WithSessionTimeout(time.Minute)), srv.Connect(t)
	stale := lead(t, a)

	srv.ExpireSilently(a)

	var db store
	db.write(lead(t, b).Token(), "from b")
	if err := stale.Err(); err != nil {
		t.Fatalf("a should still believe that it leads, but got %v", err)
	}
	db.write(stale.Token(), "from a")
	if db.value != "from b" {
		t.Errorf("the store has %q, so it let a stale leader write", db.value)
	}

	srv.Heal(a)
	<-stale.Context().Done()
}

// lead waits until s leads, for a term that lasts as long as the test.
// Without SingleTerm, an expired leader could rejoin ahead of its successor.
func lead(t *testing.T, s *tenure.Session) *tenure.Hold {
	claim, err := s.Election("/leader", tenure.SingleTerm()).Join(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	term, err := claim.Await(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = term.Release() })
	return term
}
