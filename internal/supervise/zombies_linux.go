package supervise

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"
	"syscall"
)

// onlyZombies reports whether all that is left of a group has died and waits to be reaped.
// Our death passes that job to init, which in a container may do it late or never.
func onlyZombies(group int) bool {
	entries, err := os.ReadDir("/proc")
	if err != nil || !procShowsAll() {
		return false
	}
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if its, err := syscall.Getpgid(pid); errors.Is(err, syscall.ESRCH) || err == nil && its != group {
			continue
		}
		if !isZombie(entry.Name()) {
			return false
		}
	}
	return true
}

// procShowsAll reports whether /proc is that of our PID namespace, and hides no process.
func procShowsAll() bool {
	self, _ := os.Readlink("/proc/self")
	mounts, err := os.ReadFile("/proc/self/mounts")
	return self == strconv.Itoa(os.Getpid()) && err == nil && !bytes.Contains(mounts, []byte("hidepid="))
}

// isZombie also counts threads, since the state is only that of the first one.
func isZombie(pid string) bool {
	status, _ := os.ReadFile("/proc/" + pid + "/status")
	return strings.Contains(string(status), "\nState:\tZ") && strings.Contains(string(status), "\nThreads:\t1\n")
}
