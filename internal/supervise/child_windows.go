package supervise

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/windows"
)

// CatchForChild catches the signals that must not end us while a program runs.
func CatchForChild() <-chan os.Signal { return Catch() }

// A child is a program, and a job object that holds it and all its descendants. Windows has
// no TERM, so a child is stopped by terminating the job.
type child struct {
	events chan os.Signal // gets one value when the program has ended
	state

	cmd *exec.Cmd
	job jobObject
}

func startChild(j *Job, _ deadlines, _ func(string)) (*child, error) {
	job, err := newJobObject()
	if err != nil {
		return nil, fmt.Errorf("cannot make a job object: %w", err)
	}
	cmd := &exec.Cmd{
		Path: j.File, Args: j.Args, Env: j.Env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		// It must not start a process before it is in the job.
		SysProcAttr: &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED},
	}
	err = cmd.Start()
	if err != nil {
		job.close()
		return nil, &exec.Error{Name: j.File, Err: err}
	}
	err = job.addAndResume(uint32(cmd.Process.Pid))
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		job.close()
		return nil, fmt.Errorf("cannot run the command in a job object: %w", err)
	}
	c := &child{events: make(chan os.Signal, 1), cmd: cmd, job: job}
	go func() {
		_ = cmd.Wait() // the status is in ProcessState
		c.events <- nil
	}()
	return c, nil
}

func (c *child) arm(instant) {}

func (c *child) signal(syscall.Signal) { c.job.terminate() }

// forward has nothing to do, since the console tells every process on it.
func (c *child) forward(os.Signal) {}

func (c *child) handle(os.Signal) { c.exited, c.status = true, c.cmd.ProcessState.ExitCode() }

func (c *child) update() {}

// gone reports whether the program has ended, and with all also whether its descendants have.
func (c *child) gone(all bool) bool { return c.exited && (!all || c.job.empty()) }

func (c *child) remaining(bool) string { return "" }

// close lets go of any descendants that are left.
func (c *child) close() { c.job.close() }

// IsTerminal reports whether f is a console.
func IsTerminal(f *os.File) bool {
	var mode uint32
	return syscall.GetConsoleMode(syscall.Handle(f.Fd()), &mode) == nil
}
