package tenure_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testenv"
	"github.com/tenure-go/tenure/internal/zkreal"
)

func TestASessionCannotMakeMoreNodesThanAServerCanLog(t *testing.T) {
	t.Parallel()
	env := testenv.Private(t, zkreal.Config{})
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
	testenv.Eventually(t, "the nodes to go", func() bool { return len(env.Admin.Children(long+"0")) == 0 })
	env.Stop()
	env.Start()
}
