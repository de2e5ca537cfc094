//go:build unix && !linux

package supervise

import (
	"os"
	"syscall"
)

const (
	getModes = syscall.TIOCGETA
	setModes = syscall.TIOCSETA
)

// bindToParent leaves it to the guard to end a child that outlives us.
func bindToParent(*syscall.SysProcAttr) {}

// onlyZombies need not look, since launchd or init reaps them at once.
func onlyZombies(int) bool { return false }

func executable() (string, error) { return os.Executable() }
