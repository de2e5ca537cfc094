package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/tenure-go/tenure"
)

// Scripts rely on these. They lie in the range of sysexits.h, which few programs
// use, and from 126 on they are the shell's.
const (
	exitUsage       = 64
	exitUnreachable = 69
	exitFailure     = 70
	exitBusy        = 75
	exitLost        = 76
	exitCannotRun   = 126
	exitNotFound    = 127
	exitSignal      = 128 // plus the signal's number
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

// catch leaves alone what tenure was started to ignore, as under nohup, so that
// a child inherits that too.
func catch(signals ...os.Signal) chan os.Signal {
	caught := make(chan os.Signal, 16)
	for _, sig := range signals {
		if !signal.Ignored(sig) {
			signal.Notify(caught, sig)
		}
	}
	return caught
}

// interruptible runs work with a context that ends at the first of endSignals to
// arrive. It then lets work clean up, and returns that signal's exit code.
func interruptible(signals <-chan os.Signal, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		err = work(ctx)
	}()
	for {
		select {
		case <-done:
			return err
		case sig := <-signals:
			if slices.Contains(endSignals, sig) {
				cancel()
				<-done
				return exitWith(signalCode(sig))
			}
		}
	}
}

var endSignals = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}

func signalCode(sig os.Signal) int {
	number, _ := sig.(syscall.Signal)
	return exitSignal + int(number)
}
