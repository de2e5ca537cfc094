package cli

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

// scattering is a script whose workers leave its process group in each of the usual ways. They
// report TERM and go on. The last is a daemon, which forks twice and keeps only $KEEP of the
// environment. Each ends with tenure's stdin, so that a test which fails leaves none behind.
const scattering = `exec 3>"$LIFELINE" 4<&0
	worker='trap "echo $0 got TERM" TERM; echo "$0 is ready"; (trap "" TERM; read line <&4) & until wait; do :; done'
	timeout 600 sh -c "$worker" timed &
	setsid sh -c "$worker" detached &
	(env -i $KEEP setsid sh -c "$worker" daemon &)
	echo "group $$."; wait`

var workers = []string{"timed", "detached", "daemon"}

func (p *process) awaitWorkers(state string) {
	p.t.Helper()
	for _, name := range workers {
		p.out.await(p.t, name+" "+state)
	}
}

// parentOf returns the guard, given the process that it started.
func parentOf(t *testing.T, pid int) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	suite.Must(t, err)
	_, rest, _ := strings.Cut(string(status), "\nPPid:")
	parent, err := strconv.Atoi(strings.Fields(rest)[0])
	suite.Must(t, err)
	return parent
}

func TestEveryDescendantIsDeadBeforeTheSuccessorIsGranted(t *testing.T) {
	withBinary(t)
	type scene struct {
		*process
		env     *suite.Env
		network *proxy.Proxy
	}
	for name, c := range map[string]struct {
		verb, timeout string
		warned        bool // the workers get TERM first
		stop          func(scene)
	}{
		"TERM":       {"lock", expiring, true, func(s scene) { s.send(syscall.SIGTERM) }},
		"transfer":   {"elect", expiring, true, func(s scene) { start(s.t, s.env.Addr(), "transfer", s.env.Path, "next").exits(0) }},
		"outage":     {"lock", expiring, true, func(s scene) { s.network.Cut() }},
		"CMD's end":  {"elect", expiring, true, func(s scene) { suite.Must(s.t, syscall.Kill(s.group(), syscall.SIGKILL)) }},
		"KILL":       {"elect", lasting, false, func(s scene) { s.send(syscall.SIGKILL) }},
		"KILL group": {"lock", lasting, false, func(s scene) { suite.Must(s.t, syscall.Kill(-s.Process.Pid, syscall.SIGKILL)) }},
		"STOP":       {"lock", expiring, false, func(s scene) { s.send(syscall.SIGSTOP) }},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, env *suite.Env) {
				network, addr := behindProxy(t, env)
				p := prepare(t, addr, c.verb, c.timeout, env.Path, "sh", "-c", scattering)
				alive := lifeline(t, p)
				p.awaitWorkers("is ready")
				successor := queue(t, env.Connect(t).Mutex(env.Path, tenure.WithID("next")))
				c.stop(scene{p, env, network})
				granted(t, successor)
				if alive() {
					t.Fatal("a descendant was alive at the successor's grant")
				}
				if c.warned {
					p.awaitWorkers("got TERM")
				}
			})
		})
	}
}

// With no guard to adopt them, tenure has to find the descendants as it does on macOS.
func TestDescendantsDieWithTheirGuard(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		script := `KEEP="TENURE_HELD=$TENURE_HELD"; ` + scattering
		p := prepare(t, env.Addr(), "lock", lasting, env.Path, "sh", "-c", script)
		alive := lifeline(t, p)
		p.awaitWorkers("is ready")
		successor := queue(t, env.Connect(t).Mutex(env.Path))
		suite.Must(t, syscall.Kill(parentOf(t, p.group()), syscall.SIGKILL))
		granted(t, successor)
		if alive() {
			t.Error("a descendant was alive at the successor's grant")
		}
		p.exits(exitLost, "guard")
	})
}

func TestLockThatEndsNormallyLeavesAnAgentAlone(t *testing.T) {
	withBinary(t)
	env := suite.InProcess(t, zkserver.Config{})
	script := `exec 3>"$LIFELINE"; setsid sh -c 'echo "group $$."; exec sleep 600 >&- 2>&-' & read line; exit 3`
	p := prepare(t, env.Addr(), "lock", env.Path, "sh", "-c", script)
	alive := lifeline(t, p)
	agent := p.group()
	fmt.Fprintln(p.in)
	p.exits(3)
	if !alive() {
		t.Fatal("the agent is dead")
	}
	suite.Must(t, syscall.Kill(agent, syscall.SIGKILL))
}

// A shell that ends with exec leaves its children, such as a logger, to tenure.
func TestOnlyTheCommandsDescendantsAreStopped(t *testing.T) {
	withBinary(t)
	env := suite.InProcess(t, zkserver.Config{})
	script := `(exec 3>"$LIFELINE"; echo "logger is ready"; exec sleep 600 >&- 2>&-) & echo "logger $!."; exec "$0" elect "$1" sh -c "$2"`
	p := prepare(t, env.Addr(), "-c", script, built.file, env.Path, obedient)
	p.Path, p.Args[0] = "/bin/sh", "sh"
	alive := lifeline(t, p)
	logger, err := strconv.Atoi(p.out.await(t, `logger (\d+)\.`))
	suite.Must(t, err)
	p.out.await(t, "logger is ready")
	p.group()
	p.send(syscall.SIGTERM)
	p.exits(128 + 15)
	if !alive() {
		t.Fatal("the logger is dead")
	}
	suite.Must(t, syscall.Kill(logger, syscall.SIGKILL))
}

func TestKillOfAnOuterTenureFreesBothLocksOnceTheInnerCommandIsDead(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		outer, inner := env.Path+"/outer", env.Path+"/inner"
		p := prepare(t, env.Addr(), "lock", lasting, outer, built.file, "lock", lasting, inner, "sh", "-c", scattering)
		alive := lifeline(t, p)
		p.awaitWorkers("is ready")
		s := env.Connect(t)
		successors := []*tenure.Claim{queue(t, s.Mutex(outer)), queue(t, s.Mutex(inner))}
		p.send(syscall.SIGKILL)
		for _, successor := range successors {
			granted(t, successor)
			if alive() {
				t.Error("a descendant was alive at a successor's grant")
			}
		}
	})
}

func TestLockSaysWhichProcessItWaitsFor(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		p := start(t, env.Addr(), "lock", "--once-per=1h", "-E0", env.Path, "sh", "-c", `nohup sleep 600 & echo "helper $!."`)
		helper, err := strconv.Atoi(p.out.await(t, `helper (\d+)\.`))
		suite.Must(t, err)
		p.err.await(t, fmt.Sprintf(`%s.* process %d \(sleep\)`, env.Path, helper))
		suite.Must(t, syscall.Kill(helper, syscall.SIGKILL))
		p.exits(0)
		if strings.Count(p.err.String(), "\n") != 1 {
			t.Errorf("want one message, got %q", &p.err)
		}
	})
}
