package cli

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

// delayExit makes a thread stop on its way out, even after KILL, as one does that is stuck
// in the kernel. The functions that it returns wait for that stop, and end it.
func delayExit(t *testing.T, thread int) (awaitStop, release func()) {
	t.Helper()
	const seize = 0x4206   // PTRACE_SEIZE
	runtime.LockOSThread() // a tracer is a thread; this one ends with the test, and so lets go
	if _, _, errno := syscall.Syscall6(syscall.SYS_PTRACE, seize, uintptr(thread), 0, syscall.PTRACE_O_TRACEEXIT, 0, 0); errno != 0 {
		t.Fatalf("ptrace: %v", errno)
	}
	awaitStop = func() {
		suite.Eventually(t, "the thread to start its exit", func() bool {
			var status syscall.WaitStatus
			pid, _ := syscall.Wait4(thread, &status, syscall.WALL|syscall.WNOHANG, nil)
			if pid == thread && status.TrapCause() != syscall.PTRACE_EVENT_EXIT {
				_ = syscall.PtraceCont(thread, 0) // it stopped for some other signal
			}
			return pid == thread && status.TrapCause() == syscall.PTRACE_EVENT_EXIT
		})
	}
	return awaitStop, func() { suite.Must(t, syscall.PtraceDetach(thread)) }
}

func TestSuccessorWaitsForEveryThreadOfADescendant(t *testing.T) {
	withBinary(t)
	// If only a later thread lives on, the kernel shows the process as a zombie.
	for name, pick := range map[string]func(tid, pid int) bool{
		"first thread": func(tid, pid int) bool { return tid == pid },
		"later thread": func(tid, pid int) bool { return tid != pid },
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, env *suite.Env) {
				// This descendant has several threads.
				p := start(t, env.Addr(), "lock", lasting, env.Path, "sh", "-c", `setsid "$0" watch "$1" & echo "group $!."; wait`, built.file, env.Path)
				pid := p.group()
				p.out.await(t, "leads")
				threads := numbersIn(t, fmt.Sprintf("/proc/%d/task", pid))
				awaitStop, release := delayExit(t, threads[slices.IndexFunc(threads, func(tid int) bool { return pick(tid, pid) })])

				successor := queue(t, env.Connect(t).Mutex(env.Path))
				p.send(syscall.SIGKILL)
				awaitStop()
				time.Sleep(500 * time.Millisecond) // many times what a close takes
				if _, held := successor.Hold(); held {
					t.Error("the successor was granted while a descendant lived")
				}
				release()
				granted(t, successor)
			})
		})
	}
}

func numbersIn(t *testing.T, dir string) (numbers []int) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	suite.Must(t, err)
	for _, entry := range entries {
		n, err := strconv.Atoi(entry.Name())
		suite.Must(t, err)
		numbers = append(numbers, n)
	}
	return numbers
}

func TestGuardShowsNoCredentialInAProcessList(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		p := prepare(t, env.Addr(), "lock", env.Path, "sh", "-c", obedient)
		p.Env = append(p.Env, digestVar+"=ops:s3cret")
		guard := parentOf(t, p.start().group())
		args, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", guard))
		suite.Must(t, err)
		environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", guard))
		suite.Must(t, err)
		shown := string(args) + string(environment)
		if !regexp.MustCompile(`^tenure-guard\x00\d+\x00$`).MatchString(shown) {
			t.Errorf("the guard shows %q, want only its name and a number", shown)
		}
	})
}

func TestCommandInheritsOpenFilesAndIgnoredSignalsThroughTheGuard(t *testing.T) {
	withBinary(t)
	env := suite.InProcess(t, zkserver.Config{})
	const script = `trap '' HUP; exec 4</dev/null 7>&1
		"$0" lock "$1" sh -c "$2"; sh -c "$2"`
	p := prepare(t, env.Addr(), "-c", script, built.file, env.Path, `ls /proc/$$/fd; grep '^Sig[IB]' /proc/self/status; echo end`)
	p.Path, p.Args[0] = "/bin/sh", "sh"
	runs := strings.Split(p.start().exits(0).out.String(), "end\n")
	if len(runs) != 3 || runs[0] != runs[1] || !strings.Contains(runs[0], "\n7\n") {
		t.Errorf("want the same with tenure as without, got %q", runs)
	}
}
