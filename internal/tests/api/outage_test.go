package api

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
)

func TestACallThatRunsOutOfTimeDuringAnOutageSaysSo(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s, p := f.session(), f.Path
		member := f.enrol(s, "a", "1")
		f.cut(s)
		waiter, err := s.Mutex(p + "-lock").Join(f.ctx)
		f.ok(err)
		for name, call := range map[string]func(context.Context) error{
			"Acquire":      func(ctx context.Context) error { return errOf(s.Mutex(p).Acquire(ctx)) },
			"TryAcquire":   func(ctx context.Context) error { return errOf(s.Mutex(p).TryAcquire(ctx)) },
			"Do":           func(ctx context.Context) error { return s.Mutex(p).Do(ctx, noWork) },
			"Run":          func(ctx context.Context) error { return s.Election(p).Run(ctx, noWork) },
			"Await":        func(ctx context.Context) error { return errOf(waiter.Await(ctx)) },
			"Once":         func(ctx context.Context) error { return errOf(s.Once(p).Do(ctx, time.Now(), noWork)) },
			"Leader":       func(ctx context.Context) error { return errOf(s.Election(p).Leader(ctx)) },
			"Participants": func(ctx context.Context) error { return errOf(s.Mutex(p).Participants(ctx)) },
			"Transfer":     func(ctx context.Context) error { return s.Election(p).Transfer(ctx, "a") },
			"Children":     func(ctx context.Context) error { return errOf(s.Children(ctx, p)) },
			"Txn":          func(ctx context.Context) error { return s.Txn(ctx, put(p, "")) },
			"Members":      func(ctx context.Context) error { return errOf(s.Group(p).Members(ctx)) },
			"Update":       func(ctx context.Context) error { return member.Update(ctx, []byte("2")) },
		} {
			ctx, cancel := context.WithTimeout(f.ctx, time.Second)
			err := call(ctx)
			cancel()
			f.Logf("%s: %v", name, err)
			f.is(err, context.DeadlineExceeded, tenure.ErrSuspended)
			f.says(err, f.Addr(), proxy.ErrCut.Error())
		}

		f.heal(s)
		f.ok(errOf(waiter.Await(f.ctx)))
		ctx, cancel := context.WithTimeout(f.ctx, time.Second)
		defer cancel()
		if err := errOf(s.Mutex(p + "-lock").Acquire(ctx)); errors.Is(err, tenure.ErrSuspended) {
			f.Errorf("a wait in line on a healthy link gives %v", err)
		}
	})
}
