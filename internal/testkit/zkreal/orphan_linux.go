package zkreal

import (
	"os/exec"
	"syscall"
)

// dieWithParent has the kernel kill cmd if we end without cleaning up, as a test
// that panics or times out does.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
