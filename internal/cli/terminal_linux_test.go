package cli

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"
	"unsafe"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

// inTerminal runs a script on a new terminal, as a job of a shell with job
// control. In the script, tenure is "$0" and a lock's path is "$1".
func inTerminal(t *testing.T, env *suite.Env, script string) (screen *output, keys io.Writer) {
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	suite.Must(t, err)
	var locked, number int32
	conn, err := master.SyscallConn() // unlike Fd, this lets Close interrupt a read
	suite.Must(t, err)
	suite.Must(t, conn.Control(func(fd uintptr) {
		for request, arg := range map[uintptr]*int32{syscall.TIOCSPTLCK: &locked, syscall.TIOCGPTN: &number} {
			if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(arg))); errno != 0 {
				t.Errorf("cannot set up a terminal: %v", errno)
			}
		}
	}))
	slave, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	suite.Must(t, err)
	defer slave.Close()

	p := prepare(t, env.Addr(), "-mc", `sh -c "$SCRIPT" "$0" "$1"; echo "job ended"`, built.file, env.Path)
	p.Path, p.Args[0], p.Env = "/bin/sh", "sh", append(p.Env, "SCRIPT="+script)
	p.Stdin, p.Stdout, p.Stderr, p.SysProcAttr.Setctty = slave, slave, slave, true
	p.start()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(&p.out, master) // it ends with an error once either side closes
	}()
	t.Cleanup(func() {
		_ = master.Close()
		<-copied
	})
	return &p.out, master
}

func TestCommandHasTheTerminalAndGivesItBack(t *testing.T) {
	withBinary(t)
	env := suite.InProcess(t, zkserver.Config{})
	rival := acquire(t, env.Connect(t).Mutex(env.Path, tenure.WithID("rival")))
	screen, keys := inTerminal(t, env, `
		"$0" lock "$1" sh -c 'stty -echo; echo ready; while read line; do echo "got $line"; done'
		echo "status $?"; read line; echo "after $line"`)
	screen.await(t, "waiting for .*, held by rival")
	suite.Must(t, rival.Release())
	for _, step := range [][2]string{
		{"", "ready"}, {"one\n", "got one"}, {"\x1a", "not suspending"}, {"two\n", "got two"}, {"\x03", "status 130"},
		{"three\n", `three\s+after three`}, // echoed again
	} {
		fmt.Fprint(keys, step[0])
		screen.await(t, step[1])
	}
}

func TestPipelineSharesTheTerminal(t *testing.T) {
	withBinary(t)
	env := suite.InProcess(t, zkserver.Config{})
	// The command reads the terminal, and then its neighbour does while it still runs.
	screen, keys := inTerminal(t, env, `trap : TTIN INT
		"$0" lock "$1" sh -c 'read line; echo "$line"; exec sleep 600' |
			{ read piped; echo "piped $piped"; read line </dev/tty; echo "neighbour $line"; }`)
	fmt.Fprint(keys, "one\n")
	screen.await(t, "piped one")
	fmt.Fprint(keys, "two\n")
	screen.await(t, "neighbour two")
	fmt.Fprint(keys, "\x03")
	screen.await(t, "job ended")
	awaitContenders(t, env, 0)
}
