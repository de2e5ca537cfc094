// Package logger writes a session's log. It runs the handler, which is user code, on a goroutine
// of its own, and drops records if the handler falls behind.
package logger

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
	// Debug records may fill only this much of the backlog, which leaves room for warnings.
	debugBacklog = 192
	// Failed dials are logged once an outage has lasted a few seconds, and then each minute.
	firstComplaint = 3 * time.Second
	nextComplaint  = time.Minute
)

// Logger is the log of one session.
type Logger struct {
	to      *slog.Logger // if nil, only warnings are logged, to slog.Default
	records chan slog.Record
	done    chan struct{}
	quiet   atomic.Pointer[time.Time] // until when failed dials go unlogged
	session string                    // only the session goroutine uses it
}

// Start returns a Logger that logs to the given one, which may be nil.
func Start(to *slog.Logger) *Logger {
	l := &Logger{to: to, records: make(chan slog.Record, logBacklog), done: make(chan struct{})}
	l.hush(firstComplaint)
	go l.run()
	return l
}

// takesDebug reports whether a Debug record should be queued. The handler's
// level can change at any time, and asking for it runs user code, so only the
// logger's own goroutine does that.
func (l *Logger) takesDebug() bool { return l.to != nil && len(l.records) < debugBacklog }

func (l *Logger) run() {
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

// Stop waits for the last records, but not for a handler that is stuck. No
// record may follow it.
func (l *Logger) Stop(wait time.Duration) {
	close(l.records)
	t := time.NewTimer(wait)
	defer t.Stop()
	select {
	case <-l.done:
	case <-t.C:
	}
}

// Log queues a record, and never blocks.
func (l *Logger) Log(level slog.Level, text string, attrs ...slog.Attr) {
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

func (l *Logger) hush(d time.Duration) {
	until := time.Now().Add(d)
	l.quiet.Store(&until)
}

// Unreachable hears of each round of failed dials, and logs only a few of them.
func (l *Logger) Unreachable(err error) {
	if time.Now().After(*l.quiet.Load()) {
		l.hush(nextComplaint)
		l.Log(slog.LevelWarn, "no server can be reached; still trying", slog.Any("err", err))
	}
}

// OnEffect logs what the state machine has done. It runs on the session goroutine.
func (l *Logger) OnEffect(e core.Effect) {
	session := slog.String("session", l.session)
	switch e := e.(type) {
	case core.Connected:
		l.session = "0x" + strconv.FormatUint(uint64(e.Session), 16) // as the server's log has it
		l.Log(slog.LevelInfo, "connected", slog.String("session", l.session), slog.String("server", e.Server))
	case core.Suspended:
		l.hush(firstComplaint)
		l.Log(slog.LevelWarn, "suspended", session, slog.Any("err", e.Err))
	case core.Lost:
		l.Log(slog.LevelWarn, "session lost", session, slog.Any("err", e.Err))
	case core.HealthChanged:
		if e.Ailing {
			l.Log(slog.LevelWarn, "the link is ailing, so holds may not start or last", session)
		} else {
			l.Log(slog.LevelInfo, "the link has recovered", session)
		}
	case core.Warning:
		attrs := []slog.Attr{session, slog.String("path", e.Path)}
		if e.Err != nil {
			attrs = append(attrs, slog.Any("err", e.Err))
		}
		l.Log(slog.LevelWarn, e.Text, attrs...)
	case core.Granted:
		l.logNodes("granted", e.Nodes)
	case core.Ended:
		l.logNodes("ended", e.Nodes, slog.Any("err", e.Cause))
	}
}

// logNodes logs a Debug record for each node.
func (l *Logger) logNodes(text string, nodes []core.Held, more ...slog.Attr) {
	for i := 0; i < len(nodes) && l.takesDebug(); i++ {
		attrs := []slog.Attr{slog.String("session", l.session), slog.String("path", nodes[i].Path), slog.Int64("token", nodes[i].Token)}
		l.Log(slog.LevelDebug, text, append(attrs, more...)...)
	}
}
