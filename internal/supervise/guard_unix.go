//go:build unix

package supervise

import (
	"encoding/gob"
	"errors"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"
)

// orderWait bounds the wait for a guard to read an order that is larger than a socket's buffer.
const orderWait = 5 * time.Second

// A Guard keeps a second process that acts when we cannot. If we are killed or stopped, it
// kills our program and all its descendants. If we are killed, it then closes our ZooKeeper
// session, so that the next in line need not wait for that to expire.
//
// That process starts the program. Only an ancestor can adopt the program's orphans, and it
// has to be one that outlives us. It also means that the guard always knows whether there is
// a program. One process guards one wait and the run that follows, and is then replaced.
//
// The zero value is ready, and is safe for concurrent use.
type Guard struct {
	mu       sync.Mutex
	will     Will
	process  *guardProcess // nil unless a wait or a run is being guarded
	hasChild bool
}

// SetWill replaces the will. It returns once the guard is sure to get it.
func (g *Guard) SetWill(will Will) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.will = will
	if g.process != nil {
		g.process.send(order{Will: &will})
	}
}

// BeginWait guards our place in line, until the run that follows has ended or Close is called.
func (g *Guard) BeginWait() {
	g.mu.Lock()
	defer g.mu.Unlock()
	_ = g.start() // without a guard, the session still expires
}

// Close ends the guard of a wait. It leaves that of a child, which a panic may leave running.
func (g *Guard) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.hasChild {
		g.stop()
	}
}

// start makes sure that there is a process.
func (g *Guard) start() (err error) {
	if g.process != nil {
		g.process.reap()
		if !g.process.reaped {
			return nil
		}
		g.stop()
	}
	g.process, err = startGuard()
	if err == nil {
		g.process.send(order{Will: &g.will})
	}
	return err
}

func (g *Guard) stop() {
	if g.process != nil {
		g.process.stop()
		g.process = nil
	}
}

// beginChild returns the process that is to start the program.
func (g *Guard) beginChild() (*guardProcess, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	err := g.start()
	g.hasChild = err == nil
	return g.process, err
}

// endChild undoes beginChild.
func (g *Guard) endChild() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.hasChild = false
	g.stop()
}

// A guardProcess is our end of a process that runs [ServeIfGuard]. Any goroutine may call send.
// The rest is for the one that runs the job.
type guardProcess struct {
	pid     int
	reaped  bool
	socket  *os.File     // the guard takes its closing for our death
	reports chan report  // closed once the guard is dead
	killAt  chan instant // has the time that is still to be sent, if there is one
	stopped chan struct{}

	mu      sync.Mutex
	orders  *gob.Encoder
	garbled bool // an order was cut short, so no other can follow
}

func startGuard() (*guardProcess, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	// The guard inherits its end under a number that is free here. Any fixed number could be
	// one that we were given for the program, as by "3>file".
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	defer syscall.Close(ends[1]) //nolint:errcheck // nothing was written to it
	socket := openSocket(ends[0])
	pid, err := syscall.ForkExec(self, []string{guardName, strconv.Itoa(ends[1])}, &syscall.ProcAttr{
		Files: []uintptr{0, 1, 2},
		Sys:   &syscall.SysProcAttr{Setpgid: true}, // so that signals to our group miss it
	})
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return &guardProcess{
		pid: pid, socket: socket, orders: gob.NewEncoder(socket),
		reports: make(chan report, 16), killAt: make(chan instant, 1), stopped: make(chan struct{}),
	}, nil
}

// openSocket returns a file that no child inherits, and on which deadlines work.
func openSocket(fd int) *os.File {
	syscall.CloseOnExec(fd)
	_ = syscall.SetNonblock(fd, true) // it fails only for a bad descriptor, as the first use then does
	return os.NewFile(uintptr(fd), "guard")
}

// send has no error, since a guard that is dead is noticed by its reports, and one that gets no
// more orders kills the program.
func (p *guardProcess) send(o order) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.garbled {
		_ = p.socket.SetWriteDeadline(time.Now().Add(orderWait))
		p.garbled = p.orders.Encode(o) != nil
	}
}

// launch has the guard start prog, and returns its answer. Each later report also sends
// SIGCHLD to wake, as the change in a child of our own would.
func (p *guardProcess) launch(prog program, killAt instant, wake chan<- os.Signal) (begun report, answered bool) {
	p.send(order{Program: &prog, KillAt: killAt})
	p.mu.Lock()
	if p.garbled {
		_ = syscall.Kill(p.pid, syscall.SIGKILL) // it would never answer
	}
	p.mu.Unlock()
	go p.readReports(wake)
	go p.sendDeadlines()
	begun, answered = <-p.reports
	return begun, answered
}

func (p *guardProcess) readReports(wake chan<- os.Signal) {
	defer close(p.reports)
	decoder := gob.NewDecoder(p.socket)
	for {
		var r report
		err := decoder.Decode(&r)
		if err != nil {
			return
		}
		select {
		case p.reports <- r:
		case <-p.stopped:
		}
		select {
		case wake <- syscall.SIGCHLD:
		default:
		}
	}
}

// arm never waits, since the supervisor must watch the lease even if the guard is stuck.
func (p *guardProcess) arm(at instant) {
	select {
	case <-p.killAt:
	default:
	}
	p.killAt <- at
}

func (p *guardProcess) sendDeadlines() {
	for {
		select {
		case at := <-p.killAt:
			p.send(order{KillAt: at})
		case <-p.stopped:
			return
		}
	}
}

// reap notes whether the guard has died, and continues it if it was stopped. It waits for any
// child, since as the first process of a container we get that container's orphans.
func (p *guardProcess) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG|syscall.WUNTRACED, nil)
		switch {
		case pid == p.pid && (status.Exited() || status.Signaled()):
			p.reaped = true
		case pid == p.pid:
			_ = syscall.Kill(pid, syscall.SIGCONT)
		case pid <= 0 && !errors.Is(err, syscall.EINTR):
			return
		}
	}
}

// stop ends the guard before it closes the socket, which the guard would take for our death.
func (p *guardProcess) stop() {
	for !p.reaped {
		_ = syscall.Kill(p.pid, syscall.SIGKILL)
		_, err := syscall.Wait4(p.pid, nil, 0, nil)
		p.reaped = !errors.Is(err, syscall.EINTR)
	}
	close(p.stopped)
	_ = p.socket.Close()
}
