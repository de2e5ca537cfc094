package proxy

import (
	"context"
	"time"
)

// alarm times one lane's delays.
type alarm struct {
	precise bool // use the kernel's timer, which synctest's clock would not drive
	kernel  kernelTimer
}

// sleep returns after d, or soon after ctx ends or wake is closed.
func (a *alarm) sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	due := time.Now().Add(d)
	if a.precise {
		// Only the last stretch, which nothing can cut short.
		const stretch = 5 * time.Millisecond
		sleep(ctx, d-stretch, wake)
		if rest := time.Until(due); rest > 0 && rest <= stretch && ctx.Err() == nil {
			a.precise = a.kernel.sleep(rest) == nil
		}
	}
	sleep(ctx, time.Until(due), wake)
}

func (a *alarm) close() { a.kernel.close() }

func sleep(ctx context.Context, d time.Duration, wake <-chan struct{}) {
	if d <= 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-ctx.Done():
	case <-wake:
	}
}
