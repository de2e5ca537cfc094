//go:build unix && !linux

package supervise

import (
	"os/exec"
	"runtime"
	"strconv"
	"strings"
)

// The words of a line from ps. The time of the start takes five.
const (
	psPID     = 0
	psParent  = 1
	psGroup   = 2
	psState   = 3
	psStarted = 4
	psName    = 9
)

// listProcesses lists the processes that live. It looks for mark unless that is empty. It runs
// ps, since each of these systems has its own interface to the kernel's table.
func listProcesses(mark string) ([]process, error) {
	withEnvironment := "-e"
	if runtime.GOOS == "darwin" {
		withEnvironment = "-E"
	}
	ps := exec.Command("/bin/ps", "-axww", withEnvironment,
		"-o", "pid=", "-o", "ppid=", "-o", "pgid=", "-o", "stat=", "-o", "lstart=", "-o", "ucomm=", "-o", "command=")
	ps.Env = []string{"LC_ALL=C"}
	out, err := ps.Output()
	if err != nil {
		return nil, err
	}
	var all []process
	for line := range strings.Lines(string(out)) {
		words := strings.Fields(line)
		if len(words) <= psName+1 || words[psState][0] == 'Z' {
			continue
		}
		pid, err := strconv.Atoi(words[psPID])
		if err != nil || pid == ps.Process.Pid {
			continue
		}
		p := process{
			processID: processID{pid, strings.Join(words[psStarted:psName], " ")}, name: words[psName],
			guard: words[psName+1] == guardName, marked: mark != "" && strings.Contains(line, mark),
		}
		p.parent, _ = strconv.Atoi(words[psParent])
		p.group, _ = strconv.Atoi(words[psGroup])
		all = append(all, p)
	}
	return all, nil
}
