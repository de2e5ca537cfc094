//go:build !linux

package proxy

import (
	"errors"
	"time"
)

// kernelTimer is only for Linux. Elsewhere Go's own timers do the work.
type kernelTimer struct{}

func (*kernelTimer) sleep(time.Duration) error { return errors.ErrUnsupported }

func (*kernelTimer) close() {}
