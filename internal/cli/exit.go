package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/supervise"
)

// Scripts rely on these exit codes. The first five lie in the range of sysexits.h, which
// few programs use. The others are the shell's, as is 128 plus a signal's number.
const (
	exitUsage       = 64
	exitUnreachable = 69
	exitFailure     = 70
	exitBusy        = 75
	exitLost        = 76
	exitCannotRun   = 126
	exitNotFound    = 127
)

// An exitError ends tenure with a code, and with a message unless that is empty.
type exitError struct {
	code    int
	message string
}

func (e *exitError) Error() string { return e.message }

func exitWith(code int) error { return &exitError{code: code} }

func failf(code int, format string, args ...any) error {
	return &exitError{code, fmt.Sprintf(format, args...)}
}

func usagef(format string, args ...any) error { return failf(exitUsage, format, args...) }

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, tenure.ErrInvalidPath), errors.Is(err, tenure.ErrInvalidOption):
		return exitUsage
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, tenure.ErrSuspended):
		return exitUnreachable
	}
	return exitFailure
}

// interruptible runs work, and returns its error. If one of supervise.EndSignals arrives
// first, it cancels work's context, waits for work to clean up, and returns that signal's
// exit code. Either way the context has ended when it returns.
func interruptible(signals <-chan os.Signal, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan error)
	go func() { done <- work(ctx) }()
	for {
		select {
		case err := <-done:
			return err
		case sig := <-signals:
			if slices.Contains(supervise.EndSignals, sig) {
				cancel()
				<-done //nolint:errcheck // the signal decides the exit code, whatever work returns
				return exitWith(supervise.SignalStatus(sig))
			}
		}
	}
}
