//go:build unix

package supervise

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

const (
	// guardName is the name under which tenure's own binary acts as a guard.
	guardName = "tenure-guard"
	// Its one argument says whether we may have a child.
	forWaiter, forGroup = "waiter", "group"

	// willWait bounds the wait for a guard to read a will that is larger than a pipe.
	willWait = 5 * time.Second
)

// A Guard keeps a second process that acts when we cannot. If we are killed or stopped, it
// kills our child's group. The kernel's parent-death signal would reach neither the child's
// own children nor a child whose parent is only stopped. If we are killed, it then closes
// our ZooKeeper session, so that the next in line need not wait for that to expire.
//
// One process guards one wait or one child, and is replaced when that is over. So no lost
// or late order can leave it believing that there is no child when there is one.
//
// The zero value is ready, and is safe for concurrent use.
type Guard struct {
	mu       sync.Mutex
	will     Will
	waiter   *guardProcess // nil unless a wait is being guarded
	hasChild bool
}

// SetWill replaces the will, as is needed for each new ZooKeeper session. A child's guard
// keeps the will that it has, since that names the session in which the child holds.
func (g *Guard) SetWill(will Will) {
	g.mu.Lock()
	g.will = will
	g.stopWaiter()
	g.mu.Unlock()
	g.BeginWait()
}

// BeginWait guards our place in line until a child starts or Close is called.
func (g *Guard) BeginWait() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.waiter == nil && !g.hasChild {
		g.waiter, _ = startGuard(forWaiter, g.will) // without one, the session still expires
	}
}

// Close ends the guard of a wait. It leaves that of a child, which a panic may leave running.
func (g *Guard) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stopWaiter()
}

func (g *Guard) stopWaiter() {
	if g.waiter != nil {
		g.waiter.stop()
		g.waiter = nil
	}
}

// beginChild returns the guard for a child that is about to start.
func (g *Guard) beginChild() (*guardProcess, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.stopWaiter()
	p, err := startGuard(forGroup, g.will)
	g.hasChild = err == nil
	return p, err
}

// endChild undoes beginChild, and reports whether p has killed the group.
func (g *Guard) endChild(p *guardProcess) (fired bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hasChild = false
	return p.stop()
}

// A guardProcess is our end of a process that runs [ServeIfGuard].
type guardProcess struct {
	cmd    *exec.Cmd
	orders *os.File     // the guard's stdin; it kills the group when this closes or an order runs out
	report bytes.Buffer // the guard's stdout, which is empty unless it killed the group
}

func startGuard(role string, will Will) (*guardProcess, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	p := &guardProcess{orders: ours}
	p.cmd = &exec.Cmd{
		Path: self, Args: []string{guardName, role}, Env: []string{}, Stdin: theirs, Stdout: &p.report,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true}, // so that signals to our group miss it
	}
	err = p.cmd.Start()
	_ = theirs.Close()
	if err != nil {
		_ = ours.Close()
		return nil, err
	}
	_ = ours.SetWriteDeadline(time.Now().Add(willWait))
	if err := gob.NewEncoder(ours).Encode(will); err != nil {
		p.stop()
		return nil, err
	}
	_ = ours.SetWriteDeadline(time.Time{})
	return p, nil
}

// arm orders the guard to kill c's group after d, in place of the last order. The write
// never waits: if the guard is gone or stuck, we go on without it.
func (p *guardProcess) arm(c *child, d time.Duration) {
	if conn, err := p.orders.SyscallConn(); err == nil {
		_ = conn.Write(func(fd uintptr) (done bool) {
			_, _ = syscall.Write(int(fd), fmt.Appendln(nil, c.pid, int64(d)))
			return true
		})
	}
}

// stop ends the guard, and reports whether it has killed the group.
func (p *guardProcess) stop() (fired bool) {
	_ = p.cmd.Process.Kill() // before the pipe closes, which would fire it
	_ = p.cmd.Wait()
	_ = p.orders.Close()
	return p.report.Len() > 0
}
