//go:build unix

package zkreal

import "syscall"

func (p *process) setPaused(paused bool) error {
	if paused {
		return p.cmd.Process.Signal(syscall.SIGSTOP)
	}
	return p.cmd.Process.Signal(syscall.SIGCONT)
}
