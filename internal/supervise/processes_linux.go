package supervise

import (
	"bytes"
	"errors"
	"os"
	"strconv"
	"strings"
)

// The fields of /proc/PID/stat, counted from the one after the name.
const (
	statState   = 0
	statParent  = 1
	statGroup   = 2
	statThreads = 17
	statStarted = 19
)

// listProcesses lists the processes that live. It looks for mark unless that is empty.
func listProcesses(mark string) ([]process, error) {
	self, _ := os.Readlink("/proc/self")
	if self != strconv.Itoa(os.Getpid()) {
		return nil, errors.New("/proc is not that of our PID namespace")
	}
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var all []process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		p, lives := readProcess(pid, mark)
		if lives {
			all = append(all, p)
		}
	}
	return all, nil
}

func readProcess(pid int, mark string) (p process, lives bool) {
	read := func(name string) []byte {
		data, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/" + name) // it may have ended, or be another user's
		return data
	}
	stat := string(read("stat"))
	// The name is in parentheses, and may have any character.
	from, to := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	fields := strings.Fields(stat[to+1:])
	if from < 0 || to < from || len(fields) <= statStarted {
		return process{}, false
	}
	// The state is only that of the first thread.
	if fields[statState] == "Z" && fields[statThreads] == "1" {
		return process{}, false
	}
	p = process{processID: processID{pid, fields[statStarted]}, name: stat[from+1 : to]}
	p.parent, _ = strconv.Atoi(fields[statParent])
	p.group, _ = strconv.Atoi(fields[statGroup])
	// These two files are read only if need be, since they block while the process is stuck
	// in a page fault.
	p.guard = p.name == guardProcessName && bytes.HasPrefix(read("cmdline"), []byte(guardName+"\x00"))
	p.marked = mark != "" && bytes.Contains(read("environ"), []byte(mark))
	return p, true
}
