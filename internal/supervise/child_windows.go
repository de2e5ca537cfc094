package supervise

import (
	"os"
	"os/exec"
	"syscall"
)

// CatchForChild catches the signals that must not end us while a program runs.
func CatchForChild() <-chan os.Signal { return Catch() }

// A child is one process. Windows has neither TERM nor process groups to send it
// to. So a child is stopped by terminating it, which leaves its own children running.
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
		return nil, &exec.Error{Name: file, Err: err}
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

func (c *child) close() {}

// IsTerminal reports whether f is a console.
func IsTerminal(f *os.File) bool {
	var mode uint32
	return syscall.GetConsoleMode(syscall.Handle(f.Fd()), &mode) == nil
}
