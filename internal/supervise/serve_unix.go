//go:build unix

package supervise

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"
)

const (
	// A group that outlives KILL for deathWait is left alone, and so is the session.
	deathWait    = time.Minute
	maxDeathPoll = 100 * time.Millisecond
)

// ServeIfGuard acts as a [Guard]'s process and exits, if this process was started as one.
// Otherwise it returns at once. It calls execute only once the process that started it
// has died, and so has every process in the group of that one's child.
func ServeIfGuard(execute func(Will)) {
	if len(os.Args) == 0 || os.Args[0] != guardName {
		return
	}
	signal.Ignore(append([]os.Signal{syscall.SIGPIPE}, EndSignals...)...)
	// Read deadlines work only on a non-blocking file.
	_ = syscall.SetNonblock(syscall.Stdin, true)
	pipe := os.NewFile(uintptr(syscall.Stdin), "orders")
	orders := bufio.NewReader(pipe)

	// An earlier release, whose binary this one has replaced, gives no role and no will.
	var will Will
	hasWill := len(os.Args) > 1 && gob.NewDecoder(orders).Decode(&will) == nil

	group, died := follow(pipe, orders)
	if group > 1 {
		fmt.Println("fired") // first, so that whoever sees the group dead can learn why
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
	// A group's guard that got no order cannot tell whether the child had started.
	if hasWill && died && (os.Args[1] == forWaiter || group > 1 && awaitDeath(group)) {
		execute(will)
	}
	os.Exit(0)
}

// follow reads orders until one runs out or the supervisor dies. It returns the group
// that they name, or zero if none came.
func follow(pipe *os.File, orders *bufio.Reader) (group int, died bool) {
	for {
		line, err := orders.ReadString('\n')
		var d time.Duration
		if err == nil {
			_, err = fmt.Sscanln(line, &group, &d)
		}
		if err != nil {
			return group, line == "" && errors.Is(err, io.EOF)
		}
		_ = pipe.SetReadDeadline(time.Now().Add(d))
	}
}

// awaitDeath reports whether every process of a group has died. KILL does not end one at
// once if it is busy in the kernel, nor at all if it runs as another user.
func awaitDeath(group int) bool {
	// A process can fork and exit during one look at the group, and so hide its child
	// from that look. The next one finds it.
	deadLooks := 0
	for start, pause := time.Now(), time.Millisecond; time.Since(start) < deathWait; pause = min(2*pause, maxDeathPoll) {
		time.Sleep(pause)
		if errors.Is(syscall.Kill(-group, 0), syscall.ESRCH) {
			return true
		}
		if deadLooks++; !onlyZombies(group) {
			deadLooks = 0
		}
		if deadLooks == 2 {
			return true
		}
	}
	return false
}
