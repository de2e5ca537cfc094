//go:build !linux

package zkreal

import "os/exec"

// dieWithParent does nothing here: a test that panics leaves its servers running.
func dieWithParent(*exec.Cmd) {}
