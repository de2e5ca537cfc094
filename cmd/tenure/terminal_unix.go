//go:build unix

package main

import (
	"os"
	"os/signal"
	"syscall"
	"unsafe"
)

// A terminal is our controlling terminal. If there is none, nobody holds it.
type terminal struct {
	file  *os.File
	modes *syscall.Termios // as they were when a child first got it
	ttou  chan<- os.Signal // where SIGTTOU goes
}

func openTerminal(ttou chan<- os.Signal) *terminal {
	file, _ := os.OpenFile("/dev/tty", os.O_RDWR, 0) // nil under cron
	return &terminal{file: file, ttou: ttou}
}

func (t *terminal) close() {
	if t.file != nil {
		_ = t.file.Close()
	}
}

// heldBy reports whether a process group is in the foreground.
func (t *terminal) heldBy(group int) bool {
	var holder int32
	return t.file != nil && ioctl(t.file, syscall.TIOCGPGRP, &holder) && int(holder) == group
}

func (t *terminal) giveTo(group int) {
	// From the background this needs SIGTTOU ignored, but a child must not inherit that.
	signal.Ignore(syscall.SIGTTOU)
	defer signal.Notify(t.ttou, syscall.SIGTTOU)
	ioctl(t.file, syscall.TIOCSPGRP, new(int32(group)))
}

func (t *terminal) saveModes() {
	if modes := new(syscall.Termios); t.modes == nil && ioctl(t.file, getModes, modes) {
		t.modes = modes
	}
}

func (t *terminal) restoreModes() {
	if t.modes != nil {
		ioctl(t.file, setModes, t.modes)
	}
}

func isTerminal(f *os.File) bool { return ioctl(f, getModes, new(syscall.Termios)) }

// ioctl reports success. Unlike f.Fd, it leaves f's blocking mode as it is.
func ioctl[T int32 | syscall.Termios](f *os.File, request uintptr, arg *T) (ok bool) {
	conn, err := f.SyscallConn()
	if err != nil {
		return false
	}
	err = conn.Control(func(fd uintptr) {
		_, _, errno := syscall.Syscall(syscall.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(arg)))
		ok = errno == 0
	})
	return ok && err == nil
}
