//go:build unix

package supervise

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// CatchForChild catches the signals that are passed on to a program.
func CatchForChild() <-chan os.Signal {
	Catch(syscall.SIGPIPE) // a closed stderr must not end us
	return Catch(syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH)
}

// A child is a program that the guard has started for us, and its descendants. Only one
// goroutine may use it.
type child struct {
	events chan os.Signal // SIGCHLD and job control signals, which the supervisor passes to handle
	state

	pid           int // also the ID of its process group
	family        family
	childless     bool // the guard has no child left
	guard         *Guard
	parent        *guardProcess
	terminal      terminal
	wantsTerminal bool // it stopped on TTIN or TTOU; update resumes it once we can give it the terminal
	note          func(string)
}

// startChild starts the job's program, unless the time for TERM comes first.
func startChild(job *Job, due deadlines, note func(string)) (*child, error) {
	c := &child{events: make(chan os.Signal, 16), guard: job.Guard, note: note}
	// Job control must not stop us, since this process renews the lease.
	signal.Notify(c.events, syscall.SIGCHLD, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	tty, _ := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	c.terminal = terminal{file: tty, ttou: c.events}

	prog := program{File: job.File, Args: job.Args, Env: job.Env, Mark: job.Mark, StartBy: due.term}
	// In a pipeline a pager may want the terminal, so there the child gets it
	// only when it turns out to need it.
	if c.terminal.heldBy(syscall.Getpgrp()) && IsTerminal(os.Stdin) && IsTerminal(os.Stdout) {
		c.terminal.saveModes()
		prog.Foreground = true
	}
	var err error
	c.parent, err = c.guard.beginChild()
	if err != nil {
		c.close()
		return nil, fmt.Errorf("cannot start the guard process: %w", err)
	}
	begun, answered := c.parent.launch(prog, due.guard, c.events)
	c.pid = begun.PID
	c.family = family{guard: c.parent.pid, group: c.pid, mark: prog.Mark, adopted: begun.Adopts}
	switch {
	case !answered: // it may have started the program, so this counts as a run that is lost
		c.onGuardDeath()
		return c, nil
	case begun.TooLate:
		err = ErrTooLate
	case begun.Errno != 0:
		err = &exec.Error{Name: job.File, Err: begun.Errno}
	default:
		return c, nil
	}
	if prog.Foreground { // it took the terminal before exec failed
		c.terminal.giveTo(syscall.Getpgrp())
	}
	c.close()
	return nil, err
}

// arm has the guard kill the family at a time, in place of the last that it was given.
func (c *child) arm(at instant) { c.parent.arm(at) }

// signal sends sig to the program and all its descendants.
func (c *child) signal(sig syscall.Signal) { c.family.signal(sig) }

// forward passes on a signal that we caught. On Unix that is always a syscall.Signal. One that
// is no order to stop goes only to the group, since it could end an agent that is to stay.
func (c *child) forward(sig os.Signal) {
	switch sig {
	case syscall.SIGINT, syscall.SIGTERM:
		c.signal(sig.(syscall.Signal))
	case syscall.SIGHUP:
		c.family.signalGroup(syscall.SIGHUP)
		c.family.signalGroup(syscall.SIGCONT) // or a stopped process would not see it
	default:
		c.family.signalGroup(sig.(syscall.Signal))
	}
}

// handle acts on a signal from events. SIGCHLD needs no action, since it only wakes
// the supervisor, which then calls update.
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

// update takes in what the guard has reported.
func (c *child) update() {
	c.parent.reap()
	for more := c.family.guard != 0; more; {
		select {
		case r, alive := <-c.parent.reports:
			more = alive
			if alive {
				c.onReport(r)
			} else {
				c.onGuardDeath()
			}
		default:
			more = false
		}
	}
	if c.wantsTerminal && c.terminal.heldBy(syscall.Getpgrp()) {
		c.wantsTerminal = false
		c.terminal.saveModes()
		c.terminal.giveTo(c.pid)
		c.family.signalGroup(syscall.SIGCONT)
	}
}

func (c *child) onReport(r report) {
	switch r.Kind {
	case changed:
		c.onStatus(r.Status)
	case fired:
		c.lost = errPaused
	case childless:
		c.childless = true
	case launched: // startChild has taken it
	}
}

// onGuardDeath gives the run up, since nobody would end it if we were killed too.
func (c *child) onGuardDeath() {
	c.family.guard, c.family.adopted = 0, false
	c.lost = cmp.Or(c.lost, errNoGuard)
	if !c.exited {
		c.onStatus(syscall.WaitStatus(syscall.SIGKILL)) // which it is about to get
	}
}

// gone reports whether the program has ended, and so have all its descendants or only those in
// its group.
func (c *child) gone(all bool) bool {
	switch {
	case !c.exited:
		return false
	case !all:
		return !c.family.signalGroup(0)
	case c.family.adopted:
		return c.childless
	}
	return c.family.looksDead()
}

// remaining names the processes for which gone waits. It is empty if they cannot be seen.
func (c *child) remaining(all bool) string { return c.family.describe(all) }

// onStatus acts on what wait4 reported of the program.
func (c *child) onStatus(status syscall.WaitStatus) {
	switch {
	case status.Exited():
		c.exited, c.status = true, status.ExitStatus()
	case status.Signaled():
		c.exited, c.signalled, c.status = true, true, SignalStatus(status.Signal())
	case status.StopSignal() == syscall.SIGTSTP:
		c.family.signalGroup(syscall.SIGCONT)
		c.note(noSuspend)
	case status.StopSignal() == syscall.SIGTTIN, status.StopSignal() == syscall.SIGTTOU:
		c.wantsTerminal = true
		if !c.terminal.heldBy(syscall.Getpgrp()) {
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

// close undoes startChild, and lets go of any descendants that are left.
func (c *child) close() {
	// A shell resets the terminal's modes after a job is killed. Its job is this process,
	// which was not killed, so we reset them.
	if c.signalled && c.terminal.heldBy(syscall.Getpgrp()) {
		c.terminal.restoreModes()
	}
	_ = c.terminal.file.Close()
	signal.Stop(c.events)
	c.guard.endChild()
}
