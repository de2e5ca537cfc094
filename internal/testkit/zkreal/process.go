package zkreal

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

// process is one run of a server's JVM.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

func startProcess(dir, java string, args []string) (*process, error) {
	log, err := os.OpenFile(filepath.Join(dir, logFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }() // the child has its own copy

	p := &process{cmd: exec.Command(java, args...), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = dir, log, log
	dieWithParent(p.cmd)
	started := make(chan error)
	go func() {
		// To Linux the parent is the thread that forked, so it must outlive the child.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // exitError tells how it went
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// exitError returns nil while the process runs.
func (p *process) exitError() error {
	select {
	case <-p.exited:
		return fmt.Errorf("%s ended: %v", filepath.Base(p.cmd.Path), p.cmd.ProcessState)
	default:
		return nil
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has already ended
	<-p.exited
}
