package tenure

import (
	"context"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/tenure-go/tenure/internal/core"
)

const (
	logBacklog = 256
	// Debug records may fill only this much of it, so they crowd out no warning.
	debugBacklog = 192
	// An outage is explained once it is no blip, and then now and again.
	firstComplaint = 3 * time.Second
	nextComplaint  = time.Minute
)

// logger runs the handler, which is user code, on a goroutine of its own. If
// the handler falls behind, records are dropped.
type logger struct {
	to      *slog.Logger // nil: warnings go to slog.Default
	records chan slog.Record
	done    chan struct{}
	quiet   atomic.Pointer[time.Time] // until when failed dials go unlogged
	session string                    // only the session goroutine uses it
}

func startLogger(to *slog.Logger) *logger {
	l := &logger{to: to, records: make(chan slog.Record, logBacklog), done: make(chan struct{})}
	l.hush(firstComplaint)
	go l.run()
	return l
}

// takesDebug reports whether a Debug record should be queued. The handler's
// level can change at any time, and asking for it runs user code, so only the
// logger's own goroutine does that.
func (l *logger) takesDebug() bool { return l.to != nil && len(l.records) < debugBacklog }

func (l *logger) run() {
	defer close(l.done)
	ctx := context.Background()
	for r := range l.records {
		to := l.to
		if to == nil {
			to = slog.Default()
		}
		if to.Enabled(ctx, r.Level) {
			_ = to.Handler().Handle(ctx, r) // there is nowhere to report it
		}
	}
}

// stop waits for the last records, but not for a handler that is stuck. No
// record may follow it.
func (l *logger) stop(wait time.Duration) {
	close(l.records)
	t := time.NewTimer(wait)
	defer t.Stop()
	select {
	case <-l.done:
	case <-t.C:
	}
}

func (l *logger) log(level slog.Level, text string, attrs ...slog.Attr) {
	if l.to == nil && level < slog.LevelWarn {
		return
	}
	r := slog.NewRecord(time.Now(), level, "tenure: "+text, 0)
	r.AddAttrs(attrs...)
	select {
	case l.records <- r:
	default:
	}
}

func (l *logger) hush(d time.Duration) {
	until := time.Now().Add(d)
	l.quiet.Store(&until)
}

func (l *logger) unreachable(err error) {
	if time.Now().After(*l.quiet.Load()) {
		l.hush(nextComplaint)
		l.log(slog.LevelWarn, "no server can be reached; still trying", slog.Any("err", err))
	}
}

// effect logs what is worth it. It runs on the session goroutine, before the
// effect is applied.
func (l *logger) effect(s *Session, e core.Effect) {
	session := slog.String("session", l.session)
	switch e := e.(type) {
	case core.Connected:
		l.session = "0x" + strconv.FormatUint(uint64(e.Session), 16) // as the server's log has it
		l.log(slog.LevelInfo, "connected", slog.String("session", l.session), slog.String("server", e.Server))
	case core.Suspended:
		l.hush(firstComplaint)
		l.log(slog.LevelWarn, "suspended", session, slog.Any("err", e.Err))
	case core.Lost:
		l.log(slog.LevelWarn, "session lost", session, slog.Any("err", e.Err))
	case core.Warning:
		attrs := []slog.Attr{session, slog.String("path", e.Path)}
		if e.Err != nil {
			attrs = append(attrs, slog.Any("err", e.Err))
		}
		l.log(slog.LevelWarn, e.Text, attrs...)
	case core.Granted:
		for i := 0; i < len(e.Nodes) && l.takesDebug(); i++ {
			path := s.loop.claims[e.Claim].recipes[i].path
			l.log(slog.LevelDebug, "granted", session, slog.String("path", path), slog.Int64("token", e.Nodes[i].Token))
		}
	case core.Ended:
		t := s.loop.terms[e.Term]
		for i := 0; i < len(t.nodes) && l.takesDebug(); i++ {
			path := t.claim.recipes[i].path
			l.log(slog.LevelDebug, "ended", session, slog.String("path", path), slog.Int64("token", t.nodes[i].Token), slog.Any("err", e.Cause))
		}
	}
}

// warn logs for a caller's goroutine. Once the session is closed it is silent.
func (s *Session) warn(text, path string, err error) {
	s.send(message{attach: func(lp *loop) { lp.apply(core.Warning{Text: text, Path: path, Err: err}) }})
}
