package main

import (
	"os"
	"os/exec"
	"syscall"
	"time"
)

func catchForChild() <-chan os.Signal { return catch(endSignals...) }

// A child is one process. Windows has neither TERM nor process groups to send it
// to, so a child is stopped by terminating it, and its own children are not.
type child struct {
	events chan os.Signal // closed when it has ended

	exited    bool
	signalled bool
	status    int

	cmd *exec.Cmd
}

func startChild(file string, args, env []string, _ func(string)) (*child, error) {
	cmd := &exec.Cmd{Path: file, Args: args, Env: env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	if err := cmd.Start(); err != nil {
		return nil, cannotRun(file, err)
	}
	c := &child{events: make(chan os.Signal), cmd: cmd}
	go func() {
		defer close(c.events)
		_ = cmd.Wait() // the status is in ProcessState
	}()
	return c, nil
}

func (c *child) signal(syscall.Signal) { _ = c.cmd.Process.Kill() }

// forward has nothing to do, since the console tells every process on it.
func (c *child) forward(os.Signal) {}

func (c *child) handle(os.Signal) { c.exited, c.status = true, c.cmd.ProcessState.ExitCode() }

func (c *child) gone() bool { return c.exited }

// There is no guard process here.

func (c *child) allow(time.Duration)   {}
func (c *child) close() (overdue bool) { return false }
func serveIfGuard()                    {}

func isTerminal(f *os.File) bool {
	var mode uint32
	return syscall.GetConsoleMode(syscall.Handle(f.Fd()), &mode) == nil
}
