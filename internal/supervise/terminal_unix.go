//go:build unix

package supervise

import (
	"os"
	"os/signal"
	"syscall"
	"unsafe"
)

// A terminal is our controlling terminal.
type terminal struct {
	file  *os.File         // nil if there is none, as under cron; every call on it then fails
	modes *syscall.Termios // saved when a child first gets the terminal
	ttou  chan<- os.Signal // where SIGTTOU goes while it is not ignored
}

// heldBy reports whether a process group is in the foreground.
func (t *terminal) heldBy(group int) bool {
	var holder int32
	return ioctl(t.file, syscall.TIOCGPGRP, &holder) && int(holder) == group
}

func (t *terminal) giveTo(group int) {
	// A background process can do this only while it ignores SIGTTOU. That must be undone
	// afterwards, or the next child would inherit it.
	signal.Ignore(syscall.SIGTTOU)
	defer signal.Notify(t.ttou, syscall.SIGTTOU)
	ioctl(t.file, syscall.TIOCSPGRP, new(int32(group)))
}

func (t *terminal) saveModes() {
	modes := new(syscall.Termios)
	ok := ioctl(t.file, getModes, modes)
	if ok && t.modes == nil {
		t.modes = modes
	}
}

func (t *terminal) restoreModes() {
	if t.modes != nil {
		ioctl(t.file, setModes, t.modes)
	}
}

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return ioctl(f, getModes, new(syscall.Termios)) }

// ioctl reports success. Fd changes the blocking mode only of a file that we opened ourselves,
// and so never that of a standard file, which we share with other processes.
func ioctl[T int32 | syscall.Termios](f *os.File, request uintptr, arg *T) (ok bool) {
	_, _, errno := syscall.Syscall(syscall.SYS_IOCTL, f.Fd(), request, uintptr(unsafe.Pointer(arg)))
	return errno == 0
}
