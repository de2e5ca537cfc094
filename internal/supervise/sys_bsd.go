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

func executable() (string, error) { return os.Executable() }
