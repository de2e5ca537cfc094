//go:build unix

package cli

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// built is the binary that the running tests share. The last one removes it.
var built struct {
	sync.Mutex
	file  string
	users int
}

// withBinary makes a test parallel, once the command is built.
func withBinary(t *testing.T) {
	t.Helper()
	useBinary(t)
	t.Parallel()
}

func useBinary(t *testing.T) {
	t.Helper()
	built.Lock()
	defer built.Unlock()
	t.Cleanup(func() {
		built.Lock()
		defer built.Unlock()
		built.users--
		if built.users == 0 && built.file != "" {
			_ = os.RemoveAll(filepath.Dir(built.file))
		}
	})
	built.users++
	if built.users > 1 {
		return
	}
	dir, err := os.MkdirTemp("", "tenure-command")
	suite.Must(t, err)
	built.file = filepath.Join(dir, "tenure")
	suite.Go(t, ".", "build", "-o", built.file, "../../cmd/tenure")
}

// onBoth tests the binary against the in-process server and a real one.
func onBoth(t *testing.T, test func(*testing.T, *suite.Env)) {
	t.Helper()
	withBinary(t)
	suite.Both(t, test)
}

// output can be read while a process writes it.
type output struct {
	mu  sync.Mutex
	buf bytes.Buffer
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.buf.String()
}

// await waits for a pattern, and returns its last group.
func (o *output) await(t *testing.T, pattern string) string {
	t.Helper()
	re, found := regexp.MustCompile(pattern), []string(nil)
	defer func() {
		if found == nil {
			t.Logf("the output so far: %q", o)
		}
	}()
	suite.Eventually(t, "output that matches "+pattern, func() bool {
		found = re.FindStringSubmatch(o.String())
		return found != nil
	})
	return found[len(found)-1]
}

// A process is one run of the binary, with no terminal, as under cron.
type process struct {
	*exec.Cmd
	t        *testing.T
	in       io.WriteCloser
	out, err output
	done     chan struct{}
}

func prepare(t *testing.T, servers string, args ...string) *process {
	p := &process{Cmd: exec.Command(built.file, args...), t: t, done: make(chan struct{})}
	p.Env = []string{"PATH=" + os.Getenv("PATH"), serversVar + "=" + servers, suite.RaceOptions}
	p.Stdout, p.Stderr, p.WaitDelay = &p.out, &p.err, time.Second
	p.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return p
}

func (p *process) start() *process {
	p.t.Helper()
	if p.Stdin == nil {
		var err error
		p.in, err = p.StdinPipe()
		suite.Must(p.t, err)
	}
	// A guard outlives a tenure that is killed, and must be done before the test's server
	// gives up its port. It inherits this pipe, which therefore ends when the guard has.
	descendants, inherited, err := os.Pipe()
	suite.Must(p.t, err)
	defer inherited.Close()
	p.ExtraFiles = append(p.ExtraFiles, inherited)
	suite.Must(p.t, p.Start())
	go func() {
		defer close(p.done)
		_ = p.Wait() // the status is in ProcessState
	}()
	p.t.Cleanup(func() {
		_ = p.Process.Kill()
		<-p.done
		defer descendants.Close()
		_ = descendants.SetReadDeadline(time.Now().Add(suite.Patience))
		if _, err := io.Copy(io.Discard, descendants); err != nil {
			p.t.Errorf("%q left a process running: %v", p.Args[1:], err)
		}
	})
	return p
}

func start(t *testing.T, servers string, args ...string) *process {
	t.Helper()
	return prepare(t, servers, args...).start()
}

// exits waits for the end, and checks the code and what stderr mentions.
func (p *process) exits(code int, mentions ...string) *process {
	p.t.Helper()
	suite.Receive(p.t, "the end of "+strings.Join(p.Args[1:], " "), p.done)
	missing := slices.ContainsFunc(mentions, func(m string) bool { return !strings.Contains(p.err.String(), m) })
	if got := p.ProcessState.ExitCode(); got != code || missing {
		p.t.Fatalf("%q: exit code %d, want %d and a mention of %q\nstdout: %s\nstderr: %s", p.Args[1:], got, code, mentions, &p.out, &p.err)
	}
	return p
}

func (p *process) send(sig syscall.Signal) {
	p.t.Helper()
	suite.Must(p.t, p.Process.Signal(sig))
}

// Scripts for sh. Each prints its process group once it is ready for signals.
const (
	// obedient ends at TERM, or when it has read a line.
	obedient = `echo "group $$."; read line`
	// stubborn reports TERM and goes on, with a child that ignores it.
	stubborn = `trap '' TERM; sleep 600 & trap 'echo TERM' TERM; echo "group $$."; while :; do wait; done`
)

// group waits for a script to be ready.
func (p *process) group() int {
	p.t.Helper()
	group, err := strconv.Atoi(p.out.await(p.t, `group (\d+)\.`))
	suite.Must(p.t, err)
	return group
}

func empty(group int) bool { return errors.Is(syscall.Kill(-group, 0), syscall.ESRCH) }

// behindProxy returns an address for the server that the test can break.
func behindProxy(t *testing.T, env *suite.Env) (*proxy.Proxy, string) {
	t.Helper()
	p := proxy.New(nil)
	t.Cleanup(p.Close)
	addr, err := p.Listen(env.Addr())
	suite.Must(t, err)
	return p, addr
}

func acquire(t *testing.T, l *tenure.Lock) *tenure.Hold {
	t.Helper()
	hold, err := l.Acquire(t.Context())
	suite.Must(t, err)
	return hold
}

// queue returns once the claim's node exists.
func queue(t *testing.T, l *tenure.Lock) *tenure.Claim {
	t.Helper()
	before, err := l.Participants(t.Context())
	suite.Must(t, err)
	claim, err := l.Join(t.Context())
	suite.Must(t, err)
	suite.Eventually(t, "a place in line", func() bool {
		now, _ := l.Participants(t.Context())
		return len(now) > len(before)
	})
	return claim
}

func granted(t *testing.T, claim *tenure.Claim) *tenure.Hold {
	t.Helper()
	for {
		switch ev := suite.Receive(t, "a grant", claim.Events()); ev.Kind {
		case tenure.Granted:
			return ev.Hold
		case 0:
			t.Fatalf("the claim ended: %v", claim.Err())
		default:
		}
	}
}

func awaitContenders(t *testing.T, env *suite.Env, n int) {
	t.Helper()
	suite.Eventually(t, strconv.Itoa(n)+" contenders", func() bool { return len(env.Admin.Children(env.Path)) == n })
}

func writeFile(t *testing.T, text string, mode os.FileMode) string {
	t.Helper()
	// A fork meanwhile would keep the file open for writing, and so from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	name := filepath.Join(t.TempDir(), "file")
	suite.Must(t, os.WriteFile(name, []byte(text), mode))
	return name
}
