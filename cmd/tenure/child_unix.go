//go:build unix

package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

// catchForChild catches the signals that are passed on to a child.
func catchForChild() <-chan os.Signal {
	catch(syscall.SIGPIPE) // a closed stderr must not end us
	return catch(append([]os.Signal{syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH}, endSignals...)...)
}

// A child is a program and the process group that it leads. Only the goroutine
// that started it may use it.
type child struct {
	events chan os.Signal // for handle

	exited    bool // the program has; its group may live on
	signalled bool // by a signal
	status    int

	pid      int
	guard    *guard
	terminal *terminal
	starved  bool // it is stopped until it gets the terminal
	note     func(string)
}

func startChild(file string, args, env []string, note func(string)) (*child, error) {
	g, err := startGuard()
	if err != nil {
		return nil, fmt.Errorf("cannot start the guard process: %w", err)
	}
	// Linux sends the parent-death signal when the thread that forked ends.
	runtime.LockOSThread()
	c := &child{events: make(chan os.Signal, 16), guard: g, note: note}
	// Job control must not stop us, since we keep the lease.
	signal.Notify(c.events, syscall.SIGCHLD, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	c.terminal = openTerminal(c.events)

	attr := &syscall.SysProcAttr{Setpgid: true}
	bindToParent(attr)
	// In a pipeline a pager may want the terminal, so there the child gets it
	// only when it turns out to need it.
	if c.terminal.heldBy(syscall.Getpgrp()) && isTerminal(os.Stdin) && isTerminal(os.Stdout) {
		c.terminal.saveModes()
		attr.Foreground, attr.Ctty = true, int(c.terminal.file.Fd())
	}
	c.pid, err = syscall.ForkExec(file, args, &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: attr})
	if err != nil {
		if attr.Foreground { // it took the terminal before exec failed
			c.terminal.giveTo(syscall.Getpgrp())
		}
		c.close()
		return nil, cannotRun(file, err)
	}
	return c, nil
}

// allow has the guard kill the group after d, unless it is called again first.
func (c *child) allow(d time.Duration) { c.guard.arm(c.pid, d) }

// signal goes to the whole group. An error means that the group is gone or out
// of our reach, and either way all we can do is wait for it.
func (c *child) signal(sig syscall.Signal) {
	_ = syscall.Kill(-c.pid, sig)
	if sig == syscall.SIGTERM || sig == syscall.SIGINT || sig == syscall.SIGHUP {
		_ = syscall.Kill(-c.pid, syscall.SIGCONT) // or a stopped process would not see it
	}
}

func (c *child) forward(sig os.Signal) {
	if number, ok := sig.(syscall.Signal); ok {
		c.signal(number)
	}
}

// handle acts on a signal from events. SIGCHLD only prompts a call of gone.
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
		// Any child, since orphans come to us too; see bindToParent.
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		if pid == c.pid {
			c.changed(status)
		} else if pid <= 0 && !errors.Is(err, syscall.EINTR) {
			break
		}
	}
	if c.starved && c.terminal.heldBy(syscall.Getpgrp()) {
		c.starved = false
		c.terminal.saveModes()
		c.terminal.giveTo(c.pid)
		c.signal(syscall.SIGCONT)
	}
	return c.exited && errors.Is(syscall.Kill(-c.pid, 0), syscall.ESRCH)
}

func (c *child) changed(status syscall.WaitStatus) {
	switch {
	case status.Exited():
		c.exited, c.status = true, status.ExitStatus()
	case status.Signaled():
		c.exited, c.signalled, c.status = true, true, signalCode(status.Signal())
	case status.StopSignal() == syscall.SIGTSTP:
		c.signal(syscall.SIGCONT)
		c.note(noSuspend)
	case status.StopSignal() == syscall.SIGTTIN, status.StopSignal() == syscall.SIGTTOU:
		if c.starved = true; !c.terminal.heldBy(syscall.Getpgrp()) {
			c.note("the command is stopped until it has the terminal; bring tenure to the foreground")
		}
	}
	if c.exited { // so that Ctrl-C reaches us while we wait for the rest
		c.starved = false
		c.reclaimTerminal()
	}
}

func (c *child) reclaimTerminal() bool {
	held := c.terminal.heldBy(c.pid)
	if held {
		c.terminal.giveTo(syscall.Getpgrp())
	}
	return held
}

// close reports whether the guard had to kill the group.
func (c *child) close() (overdue bool) {
	// A shell undoes what a killed program did to the terminal, but it sees only us.
	if c.signalled && c.terminal.heldBy(syscall.Getpgrp()) {
		c.terminal.restoreModes()
	}
	c.terminal.close()
	signal.Stop(c.events)
	runtime.UnlockOSThread()
	return c.guard.stop()
}
