//go:build unix

package supervise

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// guardName is the name under which tenure's own binary acts as a guard.
const guardName = "tenure-guard"

// A guard is a second process that kills a child's group when we cannot, because
// we were killed or stopped. The kernel's parent-death signal would reach neither
// the child's own children nor a child whose parent is only stopped.
type guard struct {
	cmd    *exec.Cmd
	orders *os.File     // the guard's stdin; it kills the group when this closes or an order runs out
	report bytes.Buffer // the guard's stdout, which is empty unless it killed the group
}

func startGuard() (*guard, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	g := &guard{orders: ours}
	g.cmd = &exec.Cmd{
		Path: self, Args: []string{guardName}, Env: []string{}, Stdin: theirs, Stdout: &g.report,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // so that signals to our group miss it
	}
	if err := g.cmd.Start(); err != nil {
		_ = ours.Close()
		return nil, err
	}
	return g, nil
}

// arm orders the guard to kill group after d, in place of the last order. The write
// never waits: if the guard is gone or stuck, we go on without it.
func (g *guard) arm(group int, d time.Duration) {
	if conn, err := g.orders.SyscallConn(); err == nil {
		_ = conn.Write(func(fd uintptr) (done bool) {
			_, _ = syscall.Write(int(fd), fmt.Appendln(nil, group, int64(d)))
			return true
		})
	}
}

// stop ends the guard, and reports whether it has killed the group.
func (g *guard) stop() (fired bool) {
	_ = g.cmd.Process.Kill() // before the pipe closes, which would fire it
	_ = g.cmd.Wait()
	_ = g.orders.Close()
	return g.report.Len() > 0
}

// ServeIfGuard acts as the guard and exits, if this process was started as one.
// Otherwise it returns at once.
func ServeIfGuard() {
	if len(os.Args) != 1 || os.Args[0] != guardName {
		return
	}
	signal.Ignore(append([]os.Signal{syscall.SIGPIPE}, EndSignals...)...)
	// Read deadlines work only on a non-blocking file.
	_ = syscall.SetNonblock(syscall.Stdin, true)
	pipe := os.NewFile(uintptr(syscall.Stdin), "orders")
	var group int
	for orders := bufio.NewReader(pipe); ; {
		var d time.Duration
		if _, err := fmt.Fscanln(orders, &group, &d); err != nil {
			break // the deadline has passed, or the supervisor has died
		}
		_ = pipe.SetReadDeadline(time.Now().Add(d))
	}
	if group > 1 {
		fmt.Println("fired") // first, so that whoever sees the group dead can learn why
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
	os.Exit(0)
}
