package supervise

import (
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	getModes = syscall.TCGETS
	setModes = syscall.TCSETS

	// guardProcessName is what the kernel calls a process that was started from executable.
	guardProcessName = "exe"
)

// bindToGuard has the kernel kill the program when the guard dies, and give the guard each
// orphan among the program's descendants. It reports whether the guard will get them.
func bindToGuard(attr *syscall.SysProcAttr) (adopts bool) {
	attr.Pdeathsig = syscall.SIGKILL
	return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == nil
}

// executable names this binary even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/" + guardProcessName, nil }
