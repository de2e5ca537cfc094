//go:build unix

package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

// expiring is short enough to wait out, and long enough that a busy machine can
// keep its lease.
const expiring = "--session-timeout=4s"

var outages = map[string]func(*proxy.Proxy){
	"cut":       (*proxy.Proxy).Cut,
	"blackhole": func(p *proxy.Proxy) { p.Blackhole(proxy.BothWays) },
}

func TestGroupIsDeadBeforeTheSuccessorIsGranted(t *testing.T) {
	withBinary(t)
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(t *testing.T, env *suite.Env) {
				network, addr := behindProxy(t, env)
				p := start(t, addr, "lock", expiring, env.Path, "--", "sh", "-c", stubborn)
				group := p.group()
				successor := queue(t, env.Connect(t).Mutex(env.Path))
				outage(network)
				granted(t, successor)
				if !empty(group) {
					t.Error("the group was alive at the successor's grant")
				}
				p.exits(exitLost, "lease")
				if strings.Count(p.out.String(), "TERM") != 1 {
					t.Errorf("want one TERM before the KILL, got %q", &p.out)
				}
			})
		})
	}
}

func TestBlipDoesNotDisturbTheCommand(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		network, addr := behindProxy(t, env)
		p := start(t, addr, "lock", "--verbose", "--session-timeout=30", env.Path, "sh", "-c", obedient)
		p.group()
		network.Disconnect()
		p.err.await(t, `(?s)suspended.*connected`)
		fmt.Fprintln(p.in)
		p.exits(0)
	})
}

func TestEvictionKillsAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		// At this timeout, any grace would be longer than the test waits.
		p := start(t, env.Addr(), "lock", "--session-timeout=10m", "--id=victim", env.Path, "sh", "-c", stubborn)
		group := p.group()
		start(t, env.Addr(), "evict", env.Path).exits(0, "evicted victim")
		p.exits(exitLost, "deleted")
		if !empty(group) || strings.Contains(p.out.String(), "TERM") {
			t.Errorf("want the group killed with no TERM; empty: %v, output: %q", empty(group), &p.out)
		}
	})
}

func TestGroupDiesWhenTenureIsKilledOrStopped(t *testing.T) {
	withBinary(t)
	for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
		t.Run(sig.String(), func(t *testing.T) {
			onBoth(t, func(t *testing.T, env *suite.Env) {
				// Nobody may reap the dead here, so the sign of life is an open pipe.
				p := prepare(t, env.Addr(), "lock", expiring, env.Path, "sh", "-c", `exec 3>"$LIFELINE"; `+stubborn)
				alive := lifeline(t, p)
				p.group()
				successor := queue(t, env.Connect(t).Mutex(env.Path))
				if !alive() {
					t.Fatal("the group died early")
				}
				p.send(sig)
				granted(t, successor)
				if alive() {
					t.Error("the group was alive at the successor's grant")
				}
				if sig == syscall.SIGSTOP {
					p.send(syscall.SIGCONT)
					p.exits(exitLost)
				}
			})
		})
	}
}

func TestUnreachableServerHasItsOwnCode(t *testing.T) {
	withBinary(t)
	env := suite.InProcess(t, zkserver.Config{})
	var all []*process
	for _, outage := range outages {
		network, addr := behindProxy(t, env)
		outage(network)
		for _, line := range []string{"lock /a true", "lock -n -E 0 /a true", "lock -w 1h /a true", "elect /a true", "status /a", "watch /a"} {
			all = append(all, start(t, addr, slices.Insert(strings.Fields(line), 1, "--session-timeout=2")...))
		}
	}
	for _, p := range all {
		p.exits(exitUnreachable, "no server answered", "127.0.0.1")
	}
}

func TestOutageEndsTheWaitForALock(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		acquire(t, env.Connect(t).Mutex(env.Path))
		network, addr := behindProxy(t, env)
		forever := start(t, addr, "lock", expiring, env.Path, "true")
		limited := start(t, addr, "lock", expiring, "-w", "1h", env.Path, "true")
		awaitContenders(t, env, 3)
		network.Cut()
		forever.exits(exitUnreachable)
		limited.exits(exitUnreachable)
	})
}

func TestElectStandsAgainAfterAnOutage(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		network, addr := behindProxy(t, env)
		p := start(t, addr, "elect", expiring, env.Path, "sh", "-c", `echo "token $TENURE_TOKEN."; `+obedient)
		group := p.group()
		rival := queue(t, env.Connect(t).Mutex(env.Path))
		network.Cut()
		hold := granted(t, rival)
		if !empty(group) {
			t.Error("the group was alive at the successor's grant")
		}
		network.Heal()
		awaitContenders(t, env, 2)
		suite.Must(t, hold.Release())
		if token, _ := strconv.ParseInt(p.out.await(t, `(?s)group.*token (\d+)\.`), 10, 64); token <= hold.Token() {
			t.Errorf("token %d follows %d", token, hold.Token())
		}
		p.send(syscall.SIGTERM)
		p.exits(128+15, "standing again")
	})
}

func TestElectHandsOverWhenAskedAndLeavesWithItsCommand(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		elect := func(id string) *process {
			return start(t, env.Addr(), "elect", "--id", id, env.Path, "sh", "-c", `sleep 600 & `+obedient+`; exit 5`)
		}
		first := elect("first")
		group := first.group()
		second := elect("second")
		awaitContenders(t, env, 2)

		start(t, env.Addr(), "revoke", env.Path).exits(0, "asked first")
		next := second.group()
		if !empty(group) {
			t.Error("both commands ran at once")
		}
		fmt.Fprintln(second.in)
		second.exits(5)
		if !empty(next) {
			t.Error("what the command left running outlived its term")
		}
		first.out.await(t, `(?s)group.*group`)
	})
}

// lifeline starts p, and tells whether its command or any child of that lives.
func lifeline(t *testing.T, p *process) (alive func() bool) {
	t.Helper()
	fifo := filepath.Join(t.TempDir(), "lifeline")
	suite.Must(t, syscall.Mkfifo(fifo, 0o600))
	fd, err := syscall.Open(fifo, syscall.O_RDONLY|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
	suite.Must(t, err)
	t.Cleanup(func() { _ = syscall.Close(fd) })
	p.Env = append(p.Env, "LIFELINE="+fifo)
	p.start()
	return func() bool {
		_, err := syscall.Read(fd, make([]byte, 1))
		return errors.Is(err, syscall.EAGAIN)
	}
}
