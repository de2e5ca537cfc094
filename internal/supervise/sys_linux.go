package supervise

import "syscall"

const (
	getModes = syscall.TCGETS
	setModes = syscall.TCSETS

	prSetChildSubreaper = 36
)

// bindToParent has the kernel kill the child when we die. It also makes us adopt the
// child's orphans, since in a container nobody else may reap them, and the child's
// group would then never be empty.
func bindToParent(attr *syscall.SysProcAttr) {
	attr.Pdeathsig = syscall.SIGKILL
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, prSetChildSubreaper, 1, 0) // if this fails, init adopts them
}

// executable names this binary even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }
