//go:build unix

package supervise

import (
	"errors"
	"fmt"
	"syscall"
)

// A processID names one process, even after its PID has been given to another.
type processID struct {
	pid     int
	started string
}

// A process is one that lives, as listProcesses found it.
type process struct {
	processID
	parent, group int
	name          string
	marked        bool // its environment has the family's mark
	guard         bool // it is some tenure's guard
	nested        bool // it is below the guard of a tenure that the program runs; set by family.living
}

// A family is a program and all its descendants, including those that have left its process
// group, as timeout(1) and daemons do.
//
// On Linux the guard adopts every orphan, so the family is exactly the processes below it.
// Elsewhere, or once the guard is dead, an orphan goes to init. It is then known by the group,
// by the mark, or from an earlier look.
type family struct {
	guard   int    // zero once it is dead
	group   int    // zero once it is empty, since its number may then be used again
	mark    string // a NAME=value that only this run's processes inherit
	adopted bool   // the guard lives, and gets the orphans
	seen    map[processID]bool
}

// living lists the family. It leaves out the guards of any tenure that the program runs, since
// those free their own locks and then end.
func (f *family) living() ([]process, error) {
	mark := f.mark
	if f.adopted {
		mark = ""
	}
	all, err := listProcesses(mark)
	if err != nil {
		return nil, err
	}
	children := map[int][]process{}
	for _, p := range all {
		children[p.parent] = append(children[p.parent], p)
	}
	var members []process
	seen := map[processID]bool{}
	var visit func(p process, nested bool)
	visit = func(p process, nested bool) {
		if seen[p.processID] {
			return
		}
		seen[p.processID], p.nested = true, nested
		if !p.guard {
			members = append(members, p)
		}
		for _, child := range children[p.pid] {
			visit(child, nested || p.guard)
		}
	}
	if f.guard != 0 {
		for _, p := range children[f.guard] {
			visit(p, false)
		}
	}
	for _, p := range all {
		if p.marked || f.inGroup(p) || f.seen[p.processID] {
			visit(p, false)
		}
	}
	f.seen = seen
	return members, nil
}

func (f *family) inGroup(p process) bool { return f.group != 0 && p.group == f.group }

// signalGroup sends sig to the program's process group, and reports whether that has any process.
func (f *family) signalGroup(sig syscall.Signal) bool {
	if f.group == 0 {
		return false
	}
	err := syscall.Kill(-f.group, sig)
	if errors.Is(err, syscall.ESRCH) {
		f.group = 0
	}
	return f.group != 0
}

// signal sends sig to the whole family. An error would mean that a process is gone or out of
// our reach. Either way we can only wait for it, so errors are ignored.
func (f *family) signal(sig syscall.Signal) {
	if sig == syscall.SIGKILL {
		// The look may be slow, and must come first, while the parents still live.
		f.signalGroup(syscall.SIGSTOP)
	}
	members, _ := f.living()
	for _, p := range members {
		// A nested tenure passes the signal on, and many programs take a second one as an
		// order to quit at once.
		if !f.inGroup(p) && (!p.nested || sig == syscall.SIGKILL) {
			_ = syscall.Kill(p.pid, sig)
			_ = syscall.Kill(p.pid, syscall.SIGCONT) // or a stopped process would not see it
		}
	}
	f.signalGroup(sig)
	f.signalGroup(syscall.SIGCONT)
}

// looksDead reports whether no member can be found. It is for a family that is not adopted.
func (f *family) looksDead() bool {
	// A process can fork and exit during one look, and so hide its child from that look.
	for range 2 {
		members, err := f.living()
		if err != nil {
			return !f.signalGroup(0)
		}
		if len(members) > 0 {
			return false
		}
	}
	return true
}

// describe names the living members for a message: all of them, or only those in the group.
func (f *family) describe(all bool) string {
	members, _ := f.living()
	var names []string
	for _, p := range members {
		if all || f.inGroup(p) {
			names = append(names, fmt.Sprintf("process %d (%s)", p.pid, p.name))
		}
	}
	switch len(names) {
	case 0:
		return ""
	case 1:
		return names[0]
	}
	return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
}
