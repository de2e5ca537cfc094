package supervise

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/windows"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

// roleVar makes the test binary play one of the processes of a job.
const roleVar = "TENURE_TEST_ROLE"

func TestMain(m *testing.M) {
	role := strings.Fields(os.Getenv(roleVar))
	if len(role) == 0 {
		suite.Main(m)
		return
	}
	err := play(role)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func as(role string) *exec.Cmd {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), roleVar+"="+role)
	return cmd
}

// play runs a supervisor, whose program starts a worker by way of a process that exits at once.
func play(role []string) error {
	switch role[0] {
	case "supervisor":
		return supervise(role[1], role[2], role[3] == "service")
	case "program":
		middle := as("middle")
		middle.Stdout = os.Stdout
		err := middle.Run()
		_, _ = bufio.NewReader(os.Stdin).ReadString('\n')
		return err
	case "middle":
		worker := as("worker")
		worker.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP}
		err := worker.Start()
		if err == nil {
			fmt.Println(worker.Process.Pid)
		}
		return err
	}
	time.Sleep(time.Hour)
	return nil
}

func supervise(servers, path string, service bool) error {
	ctx := context.Background()
	s, err := tenure.Connect(ctx, servers, tenure.WithSessionTimeout(4*time.Second))
	if err != nil {
		return err
	}
	defer s.Close()
	hold, err := s.Mutex(path).Acquire(ctx)
	if err != nil {
		return err
	}
	job := Job{
		File: os.Args[0], Args: os.Args[:1], Env: as("program").Environ(), Service: service,
		Session: s, Guard: new(Guard), Say: func(string, ...any) {},
	}
	_, err = Run(job, hold)
	return err
}

func TestJobObjectEndsDescendantsUnlessALockEndsNormally(t *testing.T) {
	for _, c := range []struct {
		name, kind string
		survives   bool
	}{
		{"revoked", "lock", false}, {"killed", "lock", false}, {"ends", "service", false}, {"ends", "lock", true},
	} {
		t.Run(c.kind+" "+c.name, func(t *testing.T) {
			env := suite.InProcess(t, zkserver.Config{})
			supervisor := as("supervisor " + env.Addr() + " " + env.Path + " " + c.kind)
			in, err := supervisor.StdinPipe()
			suite.Must(t, err)
			out, err := supervisor.StdoutPipe()
			suite.Must(t, err)
			suite.Must(t, supervisor.Start())
			t.Cleanup(func() {
				_ = supervisor.Process.Kill()
				_ = supervisor.Wait()
			})
			var pid uint32
			_, err = fmt.Fscanln(out, &pid)
			suite.Must(t, err)
			worker, err := windows.OpenProcess(windows.SYNCHRONIZE|windows.PROCESS_TERMINATE, false, pid)
			suite.Must(t, err)
			defer windows.CloseHandle(worker)
			defer windows.TerminateProcess(worker, 1)

			s := env.Connect(t)
			switch c.name {
			case "revoked":
				suite.Must(t, s.Revoke(t.Context(), env.Path+"/"+env.Admin.Children(env.Path)[0]))
			case "killed":
				suite.Must(t, supervisor.Process.Kill())
			case "ends":
				fmt.Fprintln(in)
			}
			_, err = s.Mutex(env.Path, tenure.WithMaxWait(suite.Patience)).Acquire(t.Context())
			suite.Must(t, err)
			if c.survives {
				suite.Must(t, supervisor.Wait())
			}
			event, err := windows.WaitForSingleObject(worker, 0)
			suite.Must(t, err)
			alive := event != windows.WAIT_OBJECT_0
			if alive != c.survives {
				t.Errorf("whether the worker lived at the successor's grant: got %v, want %v", alive, c.survives)
			}
		})
	}
}
