//go:build unix

package supervise

import (
	"encoding/gob"
	"errors"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// A family that outlives KILL for deathWait is left alone, and so is the session.
	deathWait    = time.Minute
	maxDeathPoll = 100 * time.Millisecond
)

// ServeIfGuard acts as a [Guard]'s process and exits, if this process was started as one.
// Otherwise it returns at once. It calls execute only once the process that started it
// has died, and so have that one's program and all its descendants.
func ServeIfGuard(execute func(Will)) {
	if len(os.Args) != 2 || os.Args[0] != guardName {
		return
	}
	fd, err := strconv.Atoi(os.Args[1])
	if err != nil {
		os.Exit(1)
	}
	// These are caught and dropped. If they were ignored, the program would inherit that.
	Catch(syscall.SIGPIPE, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU)
	runtime.LockOSThread() // Linux sends the parent-death signal when the thread that forked ends

	socket := openSocket(fd)
	s := server{reports: gob.NewEncoder(socket)}
	s.follow(readOrders(socket))
	closeStandardFiles()
	dead := s.killFamily()
	if dead && s.will != nil {
		execute(*s.will)
	}
	os.Exit(0)
}

// readOrders returns a channel that is closed when the supervisor has died.
func readOrders(socket *os.File) <-chan order {
	orders := make(chan order)
	go func() {
		defer close(orders)
		decoder := gob.NewDecoder(socket)
		for {
			var o order
			err := decoder.Decode(&o)
			if err != nil {
				_, _ = io.Copy(io.Discard, socket) // a bad order is no sign of death
				return
			}
			orders <- o
		}
	}()
	return orders
}

// A server is the state of the guard's process.
type server struct {
	reports   *gob.Encoder
	will      *Will
	pid       int     // of the program, until it has ended
	family    *family // nil unless the program has started
	childless bool
}

// follow carries out orders until the supervisor dies.
func (s *server) follow(orders <-chan order) {
	children := make(chan os.Signal, 1)
	signal.Notify(children, syscall.SIGCHLD)
	var due <-chan time.Time
	for {
		select {
		case o, alive := <-orders:
			if !alive {
				return
			}
			if o.Will != nil {
				s.will = o.Will
			}
			if o.Program != nil {
				s.report(s.launch(o.Program))
				closeStandardFiles()
			}
			if o.KillAt != 0 {
				due = time.After(o.KillAt.until())
			}
		case <-children:
			s.reap()
		case <-due:
			s.report(report{Kind: fired}) // first, so that whoever sees the family dead can learn why
			s.killFamily()
		}
	}
}

// report has no error, since the end of the orders shows that the supervisor is dead.
func (s *server) report(r report) { _ = s.reports.Encode(r) }

func (s *server) launch(prog *program) report {
	attr := &syscall.SysProcAttr{Setpgid: true}
	adopts := bindToGuard(attr)
	if prog.Foreground {
		tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
		if err == nil {
			defer tty.Close()
			attr.Foreground, attr.Ctty = true, int(tty.Fd())
		}
	}
	if prog.StartBy.until() <= 0 {
		return report{Kind: launched, TooLate: true}
	}
	pid, err := syscall.ForkExec(prog.File, prog.Args, &syscall.ProcAttr{Env: prog.Env, Files: []uintptr{0, 1, 2}, Sys: attr})
	if err != nil {
		errno := syscall.EINVAL
		errors.As(err, &errno)
		return report{Kind: launched, Errno: errno}
	}
	s.pid, s.family = pid, &family{guard: os.Getpid(), group: pid, mark: prog.Mark, adopted: adopts}
	return report{Kind: launched, PID: pid, Adopts: adopts}
}

// closeStandardFiles keeps the guard from holding up whoever waits for the end of a pipe.
func closeStandardFiles() {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer null.Close()
	for fd := range 3 {
		_ = unix.Dup2(int(null.Fd()), fd)
	}
}

// reap reports what has become of the program, and reaps its orphans.
func (s *server) reap() {
	for s.family != nil && !s.childless {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		switch {
		case errors.Is(err, syscall.ECHILD):
			s.childless = true
			s.report(report{Kind: childless})
		case pid == 0:
			s.family.signalGroup(0) // to notice if it is empty
			return
		case pid == s.pid:
			if status.Exited() || status.Signaled() {
				s.pid = 0
			}
			s.report(report{Kind: changed, Status: status})
		}
	}
}

// killFamily reports whether the program and all its descendants have died. KILL does not end
// a process at once if it is busy in the kernel, nor at all if it runs as another user.
func (s *server) killFamily() (dead bool) {
	start := time.Now()
	for pause := time.Millisecond; !s.familyIsDead(); pause = min(2*pause, maxDeathPoll) {
		if time.Since(start) > deathWait {
			return false
		}
		s.family.signal(syscall.SIGKILL) // again each time, for any that forked during the last look
		time.Sleep(pause)
		s.reap()
	}
	return true
}

func (s *server) familyIsDead() bool {
	return s.family == nil || s.childless && (s.family.adopted || s.family.looksDead())
}
