package main

import "syscall"

const (
	getModes = syscall.TCGETS
	setModes = syscall.TCSETS

	prSetChildSubreaper = 36
)

// bindToParent has the child die with us. It also has its orphans come to us,
// since in a container nobody else may reap them, and its group would never empty.
func bindToParent(attr *syscall.SysProcAttr) {
	attr.Pdeathsig = syscall.SIGKILL
	_, _, _ = syscall.RawSyscall(syscall.SYS_PRCTL, prSetChildSubreaper, 1, 0) // else they go to init
}

// executable names this binary even after an upgrade has replaced its file.
func executable() (string, error) { return "/proc/self/exe", nil }
