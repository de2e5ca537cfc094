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

// bindToGuard can do nothing on these systems, where init gets every orphan.
func bindToGuard(*syscall.SysProcAttr) (adopts bool) { return false }

func executable() (string, error) { return os.Executable() }
