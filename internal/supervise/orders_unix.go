//go:build unix

package supervise

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// guardName is the name under which tenure's own binary acts as a guard. Its one argument is
// the descriptor of a socket, on which it gets orders and gives reports, both in gob's format.
const guardName = "tenure-guard"

// An instant is a reading of the system's monotonic clock, which two processes can share. An
// order that is delayed on its way therefore does not put a deadline off.
type instant time.Duration

func now() instant {
	var t unix.Timespec
	_ = unix.ClockGettime(monotonicClock, &t) // every system has this clock
	return instant(t.Nano())
}

func (i instant) add(d time.Duration) instant { return i + instant(d) }
func (i instant) until() time.Duration        { return time.Duration(i - now()) }

// An order tells the guard of whichever of its fields are set.
type order struct {
	Will    *Will
	Program *program // to be started; a guard gets at most one
	KillAt  instant  // when to kill the program's family, in place of the last such time
}

type program struct {
	File       string
	Args, Env  []string
	Mark       string // as in family
	Foreground bool   // it is to get the terminal
	StartBy    instant
}

type reportKind int

const (
	launched  reportKind = iota // the answer to a program, and so the first report
	changed                     // the program has stopped or ended
	fired                       // KillAt has come, and the guard is about to kill the family
	childless                   // the guard has no child left
)

// A report is what the guard tells the supervisor.
type report struct {
	Kind   reportKind
	Status syscall.WaitStatus // for changed

	// For launched, one of the first three is set.
	PID     int
	Errno   syscall.Errno
	TooLate bool
	Adopts  bool // the guard gets the orphans among the program's descendants
}
