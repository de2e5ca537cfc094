package supervise

import (
	"os"
	"os/signal"
	"slices"
	"syscall"
)

// EndSignals are the signals that end tenure while it runs no program.
var EndSignals = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}

// Catch returns a channel that gets EndSignals and any others that are given. A
// signal that this process was started to ignore, as under nohup, stays ignored,
// so that a child inherits that too.
func Catch(others ...os.Signal) <-chan os.Signal {
	caught := make(chan os.Signal, 16)
	for _, sig := range slices.DeleteFunc(slices.Concat(others, EndSignals), signal.Ignored) {
		signal.Notify(caught, sig)
	}
	return caught
}

// SignalStatus returns the exit status that a shell reports for a process that sig ended.
func SignalStatus(sig os.Signal) int {
	number, _ := sig.(syscall.Signal)
	return 128 + int(number)
}
