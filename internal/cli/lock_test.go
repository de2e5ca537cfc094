//go:build unix

package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

func TestCommandGetsItsArgumentsInputAndHold(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		script := `read line; echo "$line|$1|$TENURE_TOKEN|$TENURE_NODE|${TENURE_DIGEST-unset}"; exit 3`
		p := prepare(t, env.Addr(), "lock", env.Path, "--id", "me", "--", "sh", "-c", script, "sh", "$HOME; -n *")
		p.Env = append(p.Env, digestVar+"=user:secret", tokenVar+"=stale")
		p.start()
		awaitContenders(t, env, 1)
		node := env.Path + "/" + env.Admin.Children(env.Path)[0]
		id, stat := env.Admin.Get(node)
		fmt.Fprintln(p.in, "input")
		p.exits(3)
		if want := fmt.Sprintf("input|$HOME; -n *|%d|%s|unset\n", stat.Czxid, node); p.out.String() != want || id != "me" || p.err.String() != "" {
			t.Errorf("ID %q, stdout %q, stderr %q; want me, %q and nothing", id, &p.out, &p.err, want)
		}
		if env.Admin.Exists(node) {
			t.Error("the node outlived tenure")
		}
	})
}

func TestCommandsNeverOverlap(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		witness := filepath.Join(t.TempDir(), "held")
		var all []*process
		for range 4 {
			all = append(all, start(t, env.Addr(), "lock", env.Path, "--", "sh", "-c", `mkdir "$0" && sleep 0.1 && rmdir "$0"`, witness))
		}
		for _, p := range all {
			p.exits(0)
		}
	})
}

func TestBusyLockHasItsOwnCode(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		hold := acquire(t, env.Connect(t).Mutex(env.Path, tenure.WithID("rival")))
		lock := func(flags ...string) *process {
			return start(t, env.Addr(), append(append([]string{"lock", env.Path}, flags...), "echo", "ran")...)
		}
		lock("-n").exits(exitBusy, "held by rival")
		lock("-w", "0", "-E", "9").exits(9)
		lock("-sw0.7").exits(exitBusy)
		if p := lock("-nE0").exits(0); p.out.String()+p.err.String() != "" {
			t.Errorf("-E 0 printed %q and %q", &p.out, &p.err)
		}
		patient := lock("-w", "1m", "--verbose")
		patient.err.await(t, "waiting for .*, held by rival")
		suite.Must(t, hold.Release())
		patient.exits(0).out.await(t, "ran")
	})
}

func TestReadersAndPermitsShare(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		lock := func(path string, args ...string) *process {
			return start(t, env.Addr(), append([]string{"lock", "-n", env.Path + path}, args...)...)
		}
		lock("/rw", "-s", "sh", "-c", obedient).group()
		lock("/rw", "-s", "true").exits(0)
		lock("/rw", "true").exits(exitBusy)

		lock("/pool", "--leases", "2", "sh", "-c", obedient).group()
		lock("/pool", "--leases", "2", "sh", "-c", obedient).group()
		lock("/pool", "--leases", "2", "true").exits(exitBusy, "and 1 more")
	})
}

func TestSignalsReachTheCommandOrEndTheWait(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		holder := start(t, env.Addr(), "lock", env.Path, "sh", "-c", `trap 'echo USR1' USR1; echo "group $$."; while :; do read line; done`)
		holder.group()
		waiter := start(t, env.Addr(), "lock", env.Path, "echo", "ran")
		awaitContenders(t, env, 2)
		waiter.send(syscall.SIGTERM)
		waiter.exits(128 + 15)
		if waiter.out.String() != "" || len(env.Admin.Children(env.Path)) != 1 {
			t.Errorf("the waiter printed %q, and left %v", &waiter.out, env.Admin.Children(env.Path))
		}
		holder.send(syscall.SIGTSTP)
		holder.err.await(t, "not suspending")
		holder.send(syscall.SIGUSR1)
		holder.out.await(t, "USR1")
		holder.send(syscall.SIGTERM)
		holder.exits(128 + 15)
	})
}

func TestLockLastsUntilTheGroupIsGone(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		p := start(t, env.Addr(), "lock", env.Path, "sh", "-c", `exec 3<&0; (read line <&3; echo finished) & echo "group $$."; exit 4`)
		group := p.group()
		suite.Eventually(t, "the command's end", func() bool { return syscall.Kill(group, 0) != nil })
		start(t, env.Addr(), "lock", "-n", env.Path, "true").exits(exitBusy)
		fmt.Fprintln(p.in)
		p.exits(4).out.await(t, "finished")
	})
}

func TestUnrunnableCommandFailsBeforeAnyWait(t *testing.T) {
	withBinary(t)
	env := suite.InProcess(t, zkserver.Config{})
	hold := acquire(t, env.Connect(t).Mutex(env.Path))
	lock := func(program string) *process { return prepare(t, env.Addr(), "lock", env.Path, "--", program) }
	plain := writeFile(t, "#!/bin/sh\n", 0o644)

	lock("no-such-program").start().exits(exitNotFound, "command not found")
	lock("echo hello").start().exits(exitNotFound, "sh -c")
	lock(plain + ".absent").start().exits(exitNotFound)
	lock(plain).start().exits(exitCannotRun, "permission denied")
	lock(os.TempDir()).start().exits(exitCannotRun, "directory")
	onPath := lock(filepath.Base(plain))
	onPath.Env = append(onPath.Env, "PATH="+filepath.Dir(plain))
	onPath.start().exits(exitCannotRun)

	// Only the kernel can tell these.
	suite.Must(t, hold.Release())
	lock(writeFile(t, "echo hello\n", 0o755)).start().exits(exitCannotRun, "#!")
	lock(writeFile(t, "#!/bin/sh\r\n", 0o755)).start().exits(exitNotFound, "interpreter")
	awaitContenders(t, env, 0)
}

func TestUsageErrorsNameTheirCause(t *testing.T) {
	withBinary(t)
	env := suite.InProcess(t, zkserver.Config{})
	start(t, "", "status", "/a").exits(exitUsage, serversVar)
	for line, mention := range map[string]string{
		"":                          "Usage:",
		"lokc":                      "unknown command",
		"--verbose status /a":       "before its flags",
		"lock /a":                   "command to run is missing",
		"lock /a/ true":             "must not end with /",
		"status /":                  "-r",
		"status /a --servers ,":     "invalid option",
		"watch /a --tls-ca /absent": "--tls-ca",
	} {
		if p := start(t, env.Addr(), strings.Fields(line)...).exits(exitUsage, mention); p.out.String() != "" {
			t.Errorf("%q printed %q to stdout", line, &p.out)
		}
	}
}

func TestOversizedInputIsAUsageErrorAndIsNotQuotedWhole(t *testing.T) {
	withBinary(t)
	env := suite.InProcess(t, zkserver.Config{})
	path, id := "/"+strings.Repeat("p", 4<<10-1), strings.Repeat("i", 64<<10)
	start(t, env.Addr()+path, "lock", "--id", id, path, "true").exits(0)
	for _, p := range []*process{
		start(t, env.Addr(), "lock", "--id", id+"i", "/a", "true").exits(exitUsage, "--id", "65536"),
		start(t, env.Addr(), "elect", "--id", id+"i", "/a", "true").exits(exitUsage, "--id", "65536"),
		start(t, env.Addr(), "status", path+"p").exits(exitUsage, "path", "4096"),
		start(t, env.Addr()+path+"p", "status", "/a").exits(exitUsage, "chroot", "4096"),
		start(t, env.Addr(), "status", "--digest-file", writeFile(t, "u:"+id, 0o600), "/a").exits(exitUsage, "--digest-file", "16384"),
	} {
		if len(p.err.String()) > 200 {
			t.Errorf("the message is long: %.300s", &p.err)
		}
	}
}

func TestHelpAndVersionGoToStdout(t *testing.T) {
	withBinary(t)
	start(t, "", "version").exits(0).out.await(t, `^tenure \S+ go`)
	start(t, "", "--help").exits(0).out.await(t, "Examples:")
	start(t, "", "help", "status").exits(0).out.await(t, "--json")
	start(t, "", "lock", "/a", "-h").exits(0).out.await(t, "--leases N")
}
