package api

import (
	"context"
	"encoding/base64"
	"fmt"
	"log"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

// logBook keeps what a session logs, at every level.
type logBook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBook) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBook) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *logBook) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(b, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func (b *logBook) option() tenure.Option { return tenure.WithLogger(b.logger()) }

func (b *logBook) count(text string) int { return strings.Count(b.String(), text) }

func (b *logBook) await(f *fixture, text string) {
	f.Helper()
	for start := time.Now(); b.count(text) == 0; time.Sleep(time.Millisecond) {
		if time.Since(start) > suite.Patience {
			f.Fatalf("the log lacks %s:\n%s", text, b)
		}
	}
}

func TestLogHasSteadyKeysAndNoCredential(t *testing.T) {
	inBubble(t, func(f *fixture) {
		const password = "hunter2"
		book := new(logBook)
		s := f.session(book.option(), tenure.WithDigestAuth("app", password))
		session := fmt.Sprintf("session=%#x", uint64(s.Stats().SessionID))
		h := f.acquire(f.ctx, s.Mutex(f.Path))
		f.Cut(s)
		pass(2 * bubbleTimeout)
		f.ok(s.Close())

		hold := fmt.Sprintf("%s path=%s token=%d", session, f.Path, h.Token())
		for _, line := range []string{
			`level=INFO msg="tenure: connected" ` + session + " server=" + f.Addr(),
			`level=DEBUG msg="tenure: granted" ` + hold,
			`level=DEBUG msg="tenure: ended" ` + hold + ` err="tenure: session suspended"`,
			`level=WARN msg="tenure: suspended" ` + session + " err=",
			`level=WARN msg="tenure: session lost" ` + session + " err=",
			`level=WARN msg="tenure: no server can be reached; still trying" err="` + f.Addr(),
		} {
			if book.count(line) != 1 {
				f.Errorf("want this once: %s\nin:\n%s", line, book)
			}
		}
		equal(f, "passwords logged", book.count(password)+book.count(base64.StdEncoding.EncodeToString([]byte("app:"+password))), 0)
	})
}

// It is not parallel, since it replaces the default logger.
func TestDefaultLogHasOnlyWarnings(t *testing.T) {
	defer log.SetFlags(log.Flags()) // SetDefault also redirects package log
	defer log.SetOutput(log.Writer())
	defer slog.SetDefault(slog.Default())
	book := new(logBook)
	slog.SetDefault(book.logger())

	f := newFixture(t, suite.InProcess(t, zkserver.Config{}))
	s := f.Connect(f)
	f.ok(s.Mutex(f.Path).Do(f.ctx, noWork))
	f.cut(s)
	book.await(f, "tenure: suspended")
	equal(f, "records below a warning", book.count("level=INFO")+book.count("level=DEBUG"), 0)
}

func TestLogFollowsAChangeOfLevel(t *testing.T) {
	inBubble(t, func(f *fixture) {
		book, level := new(logBook), new(slog.LevelVar)
		lock := f.session(tenure.WithLogger(slog.New(slog.NewTextHandler(book, &slog.HandlerOptions{Level: level})))).Mutex(f.Path)
		for _, step := range []struct {
			level  slog.Level
			grants int // logged so far
		}{{slog.LevelInfo, 0}, {slog.LevelDebug, 1}, {slog.LevelInfo, 1}} {
			pass(time.Second)
			level.Set(step.level)
			f.ok(lock.Do(f.ctx, noWork))
			pass(time.Second)
			equal(f, "grants logged", book.count("tenure: granted"), step.grants)
		}
	})
}

// stuckHandler does not even say what it wants until its channel is closed.
type stuckHandler struct {
	slog.Handler
	until <-chan struct{}
}

func (h stuckHandler) Enabled(context.Context, slog.Level) bool {
	<-h.until
	return true
}

func (f *fixture) stuckLog() tenure.Option {
	return tenure.WithLogger(slog.New(stuckHandler{slog.DiscardHandler, f.Context().Done()}))
}

func TestStuckLogHandlerBlocksNoSession(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session(f.stuckLog())
		lock := s.Mutex(f.Path)
		for range 150 { // more records than any backlog holds
			f.ok(lock.Do(f.ctx, noWork))
		}
		h := f.acquire(f.ctx, lock)
		f.Expire(s)
		f.ends(h, tenure.ErrSuspended)
		f.ok(lock.Do(f.ctx, noWork))
		f.ok(f.start(s.Close)())
	})
}

func TestDebugRecordsCrowdOutNoWarning(t *testing.T) {
	inBubble(t, func(f *fixture) {
		book := new(logBook)
		stuck, unstick := f.scope()
		s := f.session(tenure.WithLogger(slog.New(stuckHandler{book.logger().Handler(), stuck.Done()})))
		for range 150 { // more records than any backlog holds
			f.ok(s.Mutex(f.Path).Do(f.ctx, noWork))
		}
		f.cut(s)
		pass(time.Millisecond)
		unstick()
		book.await(f, "tenure: suspended")
	})
}

func TestStuckLogHandlerBlocksNoTerm(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s, terms := f.session(f.stuckLog()), 0
		run := f.start(func() error {
			return s.Election(f.Path).Run(f.ctx, func(ctx context.Context) error {
				terms++
				if terms == 1 {
					f.Proxy(s).Disconnect()
					<-ctx.Done()
				}
				return errWork // logged after the first term, and returned in the second
			})
		})
		f.is(run(), errWork)
	})
}

func TestMixedRecipesExcludeEachOtherAndWarnOnce(t *testing.T) {
	onBoth(t, func(f *fixture) {
		const warning = "different recipes share a path"
		book := new(logBook)
		s := f.session(book.option())
		rw := f.session().RWMutex(f.Path)
		h := f.acquire(f.ctx, rw.Writer())
		first, second := f.queue(f.ctx, s.Mutex(f.Path)), f.queue(f.ctx, s.Mutex(f.Path))
		book.await(f, warning)
		f.waits(s, first)
		f.ok(h.Release())
		f.ok(f.granted(first).Release())
		f.ok(f.granted(second).Release())

		own := s.RWMutex(f.Path + "/rw") // readers beside writers are no mixture
		f.acquire(f.ctx, own.Writer())
		f.waits(s, f.queue(f.ctx, own.Reader()))
		f.ok(s.Close())
		equal(f, "warnings", book.count(warning), 1)
	})
}
