package tenure

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"

	"github.com/tenure-go/tenure/internal/crash"
	"github.com/tenure-go/tenure/internal/driver"
	"github.com/tenure-go/tenure/internal/wire"
)

// WithSessionFile frees a crashed program's locks as soon as it is restarted. Without it
// they stay taken until its ZooKeeper session expires.
//
// The Session locks the file at path until it is closed, and keeps its ZooKeeper session's
// ID and password there, with mode 0600. The next [Connect] that gets the lock knows that
// the last process is gone, and closes that process's session before it returns. If another
// Session has the lock, Connect fails within a second. The directory must exist.
//
// A file that proves nothing is ignored with a warning: a copy, a damaged file, one from
// another machine, boot or list of servers, and one on a network file system.
//
// The file says nothing about a program's child processes, so do not use it if they could
// go on with the work. On systems other than Linux and macOS, Connect fails with
// [errors.ErrUnsupported].
func WithSessionFile(path string) Option {
	return func(c *sessionConfig) error {
		if c.sessionFile = path; path == "" {
			return invalid("WithSessionFile: the path is empty")
		}
		return nil
	}
}

// openFile locks the session file, if there is one, and has cfg record each new ZooKeeper
// session. It returns the session that a dead process left open, or zero.
func (s *Session) openFile(ctx context.Context, cfg *sessionConfig) (dead wire.Welcome, err error) {
	if cfg.sessionFile == "" {
		hooks := crash.HooksFrom(ctx)
		cfg.Opened = hooks.Opened
		return hooks.Dead, nil
	}
	warn := func(text string, err error) {
		if err != nil {
			s.log.log(slog.LevelWarn, text, slog.String("path", cfg.sessionFile), slog.Any("err", err))
		}
	}
	s.file, err = crash.Open(ctx, cfg.sessionFile, cfg.Servers)
	if errors.Is(err, crash.ErrNoProof) {
		warn("not using the session file", err)
		return wire.Welcome{}, nil
	}
	if err != nil {
		return wire.Welcome{}, fmt.Errorf("session file %q: %w", cfg.sessionFile, err)
	}
	warn("ignoring the session in the session file", s.file.Ignored)
	cfg.Opened = func(session wire.Welcome) { warn("cannot write the session file", s.file.Save(session)) }
	return s.file.Dead, nil
}

// closeDead closes the session of a dead process. It has to resume that session first, so an
// attempt that fails may prolong it. Connect therefore calls this only once the servers have
// accepted our credentials and the record has been replaced. Otherwise a program that
// kept failing and restarting could keep the dead session's locks taken for ever.
func (s *Session) closeDead(ctx context.Context, cfg driver.Config, dead wire.Welcome) {
	if dead.Session == 0 {
		return
	}
	id := slog.String("session", "0x"+strconv.FormatUint(uint64(dead.Session), 16))
	if err := driver.CloseSession(ctx, cfg, s.Stats().Server, dead); err != nil {
		s.log.log(slog.LevelWarn, "cannot close the last process's session; its locks stay taken until it expires", id, slog.Any("err", err))
	} else {
		s.log.log(slog.LevelInfo, "the last process's session is closed", id)
	}
}

// closeFile unlocks the session file. Unless the ZooKeeper session has ended, its record
// stays for the next Connect.
func (s *Session) closeFile(ended bool) {
	if s.file == nil {
		return
	}
	if ended {
		_ = s.file.Clear() // if the record stays, the next Connect only finds the session gone
	}
	s.file.Close()
}
