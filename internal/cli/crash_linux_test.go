package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/suite"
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

func TestSuccessorWaitsForEveryThreadOfTheGroupButNotForZombies(t *testing.T) {
	withBinary(t)
	// If only a later thread lives on, the kernel shows the process as a zombie.
	for name, pick := range map[string]func(tid, pid int) bool{
		"first thread": func(tid, pid int) bool { return tid == pid },
		"later thread": func(tid, pid int) bool { return tid != pid },
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, env *suite.Env) {
				p := prepare(t, env.Addr(), "lock", lasting, env.Path, "sh", "-c", stubborn)
				p.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // in our session, so that our child can join the group
				group := p.start().group()
				p.awaitGuarded()

				// This member of the group has several threads, and nobody reaps it until the end.
				member := prepare(t, env.Addr(), "watch", env.Path)
				member.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: group}
				suite.Must(t, member.Start())
				t.Cleanup(func() {
					_ = member.Process.Kill()
					_ = member.Wait()
				})
				member.out.await(t, "leads")
				pid := member.Process.Pid
				threads := numbersIn(t, fmt.Sprintf("/proc/%d/task", pid))
				awaitStop, release := delayExit(t, threads[slices.IndexFunc(threads, func(tid int) bool { return pick(tid, pid) })])

				successor := queue(t, env.Connect(t).Mutex(env.Path))
				p.send(syscall.SIGKILL)
				awaitStop()
				time.Sleep(500 * time.Millisecond) // many times what a close takes
				if _, held := successor.Hold(); held {
					t.Error("the successor was granted while a process of the group lived")
				}
				release()
				if granted(t, successor); empty(group) {
					t.Error("want a zombie left in the group")
				}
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
		group := p.start().group()
		lists, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.Process.Pid))
		suite.Must(t, err)
		var shown []string
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			for pid := range strings.FieldsSeq(string(children)) {
				if pid != strconv.Itoa(group) {
					args, _ := os.ReadFile("/proc/" + pid + "/cmdline")
					environment, _ := os.ReadFile("/proc/" + pid + "/environ")
					shown = append(shown, string(args)+string(environment))
				}
			}
		}
		if want := []string{"tenure-guard\x00group\x00"}; !slices.Equal(shown, want) {
			t.Errorf("beside the command, tenure's children show %q, want %q", shown, want)
		}
	})
}
