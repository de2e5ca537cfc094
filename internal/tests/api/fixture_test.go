package api

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

func TestMain(m *testing.M) { suite.Main(m) }

const (
	// realTimeout is so long that a busy machine suspends no session.
	realTimeout = 2 * time.Minute
	// bubbleTimeout is the session timeout on a bubble's clock.
	bubbleTimeout = 6 * time.Second
)

var (
	errWork  = errors.New("the work failed")
	errScope = errors.New("the scope's own cause")
	quiet    = tenure.WithLogger(slog.New(slog.DiscardHandler))
)

// fixture is one test on one server. Its methods fail the test, so they belong
// on the test's own goroutine.
type fixture struct {
	*testing.T
	*suite.Env
	ctx     context.Context // ends if the test is stuck
	timeout time.Duration
}

func newFixture(t *testing.T, env *suite.Env) *fixture {
	ctx, cancel := context.WithTimeout(t.Context(), 2*suite.Patience)
	t.Cleanup(cancel)
	return &fixture{T: t, Env: env, ctx: ctx, timeout: realTimeout}
}

// inSteps is for a long test, whose time in all depends on the machine. It lifts the deadline from
// f.ctx, and returns a function that gives one step a deadline of its own.
func (f *fixture) inSteps() (step func() context.Context) {
	f.ctx = f.Context()
	return func() context.Context {
		ctx, cancel := context.WithTimeout(f.ctx, 2*suite.Patience)
		f.Cleanup(cancel)
		return ctx
	}
}

// onBoth runs test on the in-process server and on the real one.
func onBoth(t *testing.T, test func(*fixture)) {
	t.Parallel()
	suite.Both(t, func(t *testing.T, env *suite.Env) { test(newFixture(t, env)) })
}

// inBubble runs test on a virtual clock, where a round trip takes no time.
func inBubble(t *testing.T, test func(*fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		test(&fixture{T: t, Env: suite.InMemory(t, zkserver.Config{}), ctx: ctx, timeout: bubbleTimeout})
	})
}

// inBubbleAndOnReal runs a test that has to wait for a timer of the session: in
// a bubble, and on the real server with a timeout short enough to wait out.
func inBubbleAndOnReal(t *testing.T, test func(*fixture)) {
	t.Parallel()
	t.Run("bubble", func(t *testing.T) { inBubble(t, test) })
	t.Run("real", func(t *testing.T) {
		t.Parallel()
		f := newFixture(t, suite.Shared(t))
		f.timeout = 4 * time.Second
		test(f)
	})
}

// pass lets d go by in a bubble, and all settle.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (f *fixture) options(opts []tenure.Option) []tenure.Option {
	return append([]tenure.Option{tenure.WithSessionTimeout(f.timeout), quiet}, opts...)
}

func (f *fixture) session(opts ...tenure.Option) *tenure.Session {
	f.Helper()
	return f.Connect(f, f.options(opts)...)
}

func (f *fixture) mutex(opts ...tenure.ClaimOption) *tenure.Lock {
	f.Helper()
	return f.session().Mutex(f.Path, opts...)
}

func (f *fixture) election(opts ...tenure.ClaimOption) *tenure.Election {
	f.Helper()
	return f.session().Election(f.Path, opts...)
}

// scope returns a context that end cancels, with the cause errScope.
func (f *fixture) scope() (ctx context.Context, end func()) {
	ctx, cancel := context.WithCancelCause(f.ctx)
	return ctx, func() { cancel(errScope) }
}

// contest is a Lock or an Election.
type contest interface {
	Join(context.Context) (*tenure.Claim, error)
	Participants(context.Context) ([]tenure.Participant, error)
}

// queue joins, and takes the Queued event.
func (f *fixture) queue(ctx context.Context, c contest) *tenure.Claim {
	f.Helper()
	claim, err := c.Join(ctx)
	f.ok(err)
	f.expect(claim.Events(), tenure.Queued)
	return claim
}

// win joins, and takes the events up to the grant.
func (f *fixture) win(ctx context.Context, c contest) (*tenure.Claim, *tenure.Hold) {
	f.Helper()
	claim := f.queue(ctx, c)
	return claim, f.granted(claim)
}

func (f *fixture) granted(c *tenure.Claim) *tenure.Hold {
	f.Helper()
	return f.expect(c.Events(), tenure.Granted).Hold
}

func (f *fixture) acquire(ctx context.Context, l *tenure.Lock) *tenure.Hold {
	f.Helper()
	h, err := l.Acquire(ctx)
	f.ok(err)
	return h
}

func (f *fixture) line(c contest) []tenure.Participant {
	f.Helper()
	line, err := c.Participants(f.ctx)
	f.ok(err)
	return line
}

// lineText returns the IDs in line, where a star marks a holder: "a* b c".
func (f *fixture) lineText(c contest) string {
	f.Helper()
	var ids []string
	for _, p := range f.line(c) {
		if p.Holding {
			p.ID += "*"
		}
		ids = append(ids, p.ID)
	}
	return strings.Join(ids, " ")
}

func (f *fixture) lineIs(c contest, want string) {
	f.Helper()
	equal(f, "the line", f.lineText(c), want)
}

func (f *fixture) awaitLine(c contest, n int) {
	f.Helper()
	suite.Eventually(f, "the line to reach its length", func() bool { return len(f.line(c)) == n })
}

func (f *fixture) nodeStays(h *tenure.Hold) {
	f.Helper()
	equal(f, "whether the node exists", f.Admin.Exists(h.Node()), true)
}

func (f *fixture) nodeIsGone(h *tenure.Hold) {
	f.Helper()
	equal(f, "whether the node exists", f.Admin.Exists(h.Node()), false)
}

// waits checks that c has no hold, after a round trip on its session.
func (f *fixture) waits(s *tenure.Session, c *tenure.Claim) {
	f.Helper()
	_, err := s.Children(f.ctx, "/")
	f.ok(err)
	_, held := c.Hold()
	equal(f, "whether the waiter holds", held, false)
}

// ends waits for the end of h, and checks its cause.
func (f *fixture) ends(h *tenure.Hold, cause error) {
	f.Helper()
	suite.Receive(f, "the hold to end", h.Context().Done())
	f.is(context.Cause(h.Context()), cause)
	f.is(h.Err(), cause)
}

// done waits for the end of c, and returns its error.
func (f *fixture) done(c *tenure.Claim) error {
	f.Helper()
	suite.Receive(f, "the claim to end", c.Done())
	return c.Err()
}

// closed stands for the end of a stream in a list of kinds.
const closed tenure.Kind = 0

// expect takes the next events, checks their kinds, and returns the last.
func (f *fixture) expect(events <-chan tenure.Event, kinds ...tenure.Kind) (ev tenure.Event) {
	f.Helper()
	for i, kind := range kinds {
		ev = suite.Receive(f, kind.String(), events)
		if ev.Kind != kind {
			f.Fatalf("event %d of %v is %v (%v)", i, kinds, ev.Kind, ev.Err)
		}
	}
	return ev
}

// cut returns once s knows that it is cut off.
func (f *fixture) cut(s *tenure.Session) {
	f.Helper()
	f.Cut(s)
	suite.Eventually(f, "the suspension", func() bool { return !s.Stats().Connected })
}

// heal returns once s has reconnected.
func (f *fixture) heal(s *tenure.Session) {
	f.Helper()
	f.Heal(s)
	suite.Eventually(f, "the reconnection", func() bool { return s.Stats().Connected })
}

// start runs call in the background, and returns a way to wait for its result.
func (f *fixture) start(call func() error) (wait func() error) {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return func() error {
		f.Helper()
		return suite.Receive(f, "a call to return", result)
	}
}

func (f *fixture) ok(err error) {
	f.Helper()
	if err != nil {
		f.Fatalf("unexpected error: %v", err)
	}
}

func (f *fixture) is(err error, targets ...error) {
	f.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			f.Fatalf("got the error %.300v, want %v", err, target)
		}
	}
}

func (f *fixture) says(err error, texts ...string) {
	f.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			f.Fatalf("got the error %.300v, want one that says %s", err, text)
		}
	}
}

func (f *fixture) rises(from, to *tenure.Hold) {
	f.Helper()
	if to.Token() <= from.Token() {
		f.Fatalf("the token went from %d to %d", from.Token(), to.Token())
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

// errOf drops a call's first result.
func errOf[T any](_ T, err error) error { return err }

func noWork(context.Context) error { return nil }
