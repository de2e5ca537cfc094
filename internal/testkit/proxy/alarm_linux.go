package proxy

import (
	"os"
	"syscall"
	"time"
	"unsafe"
)

// kernelTimer is a timerfd. An idle Go process on Linux waits for its timers in
// whole milliseconds, which could double a delay of one. A descriptor wakes it
// on time, and unlike nanosleep ties up no thread.
type kernelTimer struct {
	fd   uintptr
	file *os.File
}

// sleep waits for d, which must be positive.
func (k *kernelTimer) sleep(d time.Duration) error {
	if k.file == nil {
		const clockMonotonic = 1
		fd, _, errno := syscall.RawSyscall(syscall.SYS_TIMERFD_CREATE, clockMonotonic, syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
		if errno != 0 {
			return errno
		}
		k.fd, k.file = fd, os.NewFile(fd, "timerfd")
	}
	spec := struct{ interval, value syscall.Timespec }{value: syscall.NsecToTimespec(d.Nanoseconds())}
	if _, _, errno := syscall.RawSyscall6(syscall.SYS_TIMERFD_SETTIME, k.fd, 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0); errno != 0 {
		return errno
	}
	var expirations [8]byte
	_, err := k.file.Read(expirations[:])
	return err
}

func (k *kernelTimer) close() {
	if k.file != nil {
		_ = k.file.Close()
	}
}
