//go:build unix

package supervise

import (
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
)

// CatchForChild catches the signals that are passed on to a program.
func CatchForChild() <-chan os.Signal {
	Catch(syscall.SIGPIPE) // a closed stderr must not end us
	return Catch(syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH)
}

// A child is a program and the process group that it leads. Only the goroutine
// that started it may use it.
type child struct {
	events chan os.Signal // SIGCHLD and job control signals, which the supervisor passes to handle

	// onStatus sets these when the program itself ends. Its group may live on.
	exited    bool
	signalled bool // a signal ended it
	status    int

	pid           int // also the ID of its process group
	terminal      terminal
	wantsTerminal bool // it stopped on TTIN or TTOU; gone resumes it once we can give it the terminal
	note          func(string)
}

func startChild(file string, args, env []string, note func(string)) (_ *child, err error) {
	// Linux sends the parent-death signal when the thread that forked ends.
	runtime.LockOSThread()
	c := &child{events: make(chan os.Signal, 16), note: note}
	// Job control must not stop us, since this process renews the lease.
	signal.Notify(c.events, syscall.SIGCHLD, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	tty, _ := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	c.terminal = terminal{file: tty, ttou: c.events}

	attr := &syscall.SysProcAttr{Setpgid: true}
	bindToParent(attr)
	// In a pipeline a pager may want the terminal, so there the child gets it
	// only when it turns out to need it.
	if c.terminal.heldBy(syscall.Getpgrp()) && IsTerminal(os.Stdin) && IsTerminal(os.Stdout) {
		c.terminal.saveModes()
		attr.Foreground, attr.Ctty = true, int(c.terminal.file.Fd())
	}
	c.pid, err = syscall.ForkExec(file, args, &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: attr})
	if err != nil {
		if attr.Foreground { // it took the terminal before exec failed
			c.terminal.giveTo(syscall.Getpgrp())
		}
		c.close()
		return nil, &exec.Error{Name: file, Err: err}
	}
	return c, nil
}

// signal sends sig to the whole group. An error would mean that the group is gone or
// out of our reach. Either way we can only wait for it, so errors are ignored.
func (c *child) signal(sig syscall.Signal) {
	_ = syscall.Kill(-c.pid, sig)
	if sig == syscall.SIGTERM || sig == syscall.SIGINT || sig == syscall.SIGHUP {
		_ = syscall.Kill(-c.pid, syscall.SIGCONT) // or a stopped process would not see it
	}
}

// forward passes on a signal that we caught. On Unix that is always a syscall.Signal.
func (c *child) forward(sig os.Signal) { c.signal(sig.(syscall.Signal)) }

// handle acts on a signal from events. SIGCHLD needs no action, since it only wakes
// the supervisor, which then calls gone.
func (c *child) handle(sig os.Signal) {
	switch sig {
	case syscall.SIGTSTP:
		c.note(noSuspend)
	case syscall.SIGTTIN, syscall.SIGTTOU: // a neighbour in our pipeline wants the terminal
		if c.reclaimTerminal() {
			_ = syscall.Kill(0, syscall.SIGCONT)
		}
	}
}

const noSuspend = "not suspending, since that would block or lose the lock"

// gone reaps what has ended, and reports whether the group is empty.
func (c *child) gone() bool {
	for {
		var status syscall.WaitStatus
		// Wait for any child, since we adopt the program's orphans; see bindToParent.
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		if pid == c.pid {
			c.onStatus(status)
		} else if pid <= 0 && !errors.Is(err, syscall.EINTR) {
			break
		}
	}
	if c.wantsTerminal && c.terminal.heldBy(syscall.Getpgrp()) {
		c.wantsTerminal = false
		c.terminal.saveModes()
		c.terminal.giveTo(c.pid)
		c.signal(syscall.SIGCONT)
	}
	return c.exited && errors.Is(syscall.Kill(-c.pid, 0), syscall.ESRCH)
}

// onStatus acts on what wait4 reported of the program.
func (c *child) onStatus(status syscall.WaitStatus) {
	switch {
	case status.Exited():
		c.exited, c.status = true, status.ExitStatus()
	case status.Signaled():
		c.exited, c.signalled, c.status = true, true, SignalStatus(status.Signal())
	case status.StopSignal() == syscall.SIGTSTP:
		c.signal(syscall.SIGCONT)
		c.note(noSuspend)
	case status.StopSignal() == syscall.SIGTTIN, status.StopSignal() == syscall.SIGTTOU:
		if c.wantsTerminal = true; !c.terminal.heldBy(syscall.Getpgrp()) {
			c.note("the command is stopped until it has the terminal; bring tenure to the foreground")
		}
	}
	if c.exited { // take the terminal back, so that Ctrl-C reaches us while we wait for the group
		c.wantsTerminal = false
		c.reclaimTerminal()
	}
}

// reclaimTerminal takes the terminal from the child, and reports whether the child had it.
func (c *child) reclaimTerminal() bool {
	held := c.terminal.heldBy(c.pid)
	if held {
		c.terminal.giveTo(syscall.Getpgrp())
	}
	return held
}

// close undoes startChild.
func (c *child) close() {
	// A shell resets the terminal's modes after a job is killed. Its job is this process,
	// which was not killed, so we reset them.
	if c.signalled && c.terminal.heldBy(syscall.Getpgrp()) {
		c.terminal.restoreModes()
	}
	_ = c.terminal.file.Close()
	signal.Stop(c.events)
	runtime.UnlockOSThread()
}
