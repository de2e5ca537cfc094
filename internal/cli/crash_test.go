//go:build unix

package cli

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

// lasting is longer than a test waits, so only a close can free the lock in time.
const lasting = "--session-timeout=10m"

func TestKilledHolderIsSucceededAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		for _, verb := range [][]string{{"lock"}, {"elect"}, {"lock", "--once-per=1h"}} {
			p := prepare(t, env.Addr(), append(verb, lasting, env.Path, "sh", "-c", `exec 3>"$LIFELINE"; `+stubborn)...)
			alive := lifeline(t, p)
			p.group()
			successor := queue(t, env.Connect(t).Mutex(env.Path))
			p.send(syscall.SIGKILL)
			hold := granted(t, successor)
			if alive() {
				t.Errorf("%s: the group was alive at the successor's grant", verb)
			}
			suite.Must(t, hold.Release())
		}
	})
}

func TestKilledWaiterLeavesTheLineAtOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		deposed := start(t, env.Addr(), "elect", lasting, env.Path, "sh", "-c", obedient)
		deposed.group()
		rival := queue(t, env.Connect(t).Mutex(env.Path))
		start(t, env.Addr(), "revoke", env.Path).exits(0)
		hold := granted(t, rival)
		fresh := start(t, env.Addr(), "lock", lasting, env.Path, "true")
		awaitContenders(t, env, 3)
		for i, p := range []*process{deposed, fresh} {
			p.send(syscall.SIGKILL)
			awaitContenders(t, env, 2-i)
		}
		suite.Must(t, hold.Release())
	})
}

func TestGuardClosesTheSessionThatReplacedAnExpiredOne(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		network, addr := behindProxy(t, env)
		p := start(t, addr, "elect", lasting, env.Path, "sh", "-c", stubborn)
		p.group()
		suite.Must(t, network.Expire(t.Context(), env.Addr()))
		p.out.await(t, `(?s)group.*group`)
		p.send(syscall.SIGKILL)
		awaitContenders(t, env, 0)

		acquire(t, env.Connect(t).Mutex(env.Path))
		waiter := start(t, addr, "elect", lasting, env.Path, "true")
		awaitContenders(t, env, 2)
		suite.Must(t, network.Expire(t.Context(), env.Addr()))
		awaitContenders(t, env, 2)
		waiter.send(syscall.SIGKILL)
		awaitContenders(t, env, 1)
	})
}

func TestGuardLeavesAloneALiveSessionThatHasTheDeadOnesID(t *testing.T) {
	withBinary(t)
	env := suite.InProcess(t, zkserver.Config{RepeatIDs: true})
	env.Wipe()
	env.Start()
	network, addr := behindProxy(t, env)
	p := prepare(t, addr, "lock", lasting, env.Path, "sh", "-c", obedient)
	// The guard inherits this pipe, which therefore ends when the guard has.
	guard, inherited, err := os.Pipe()
	suite.Must(t, err)
	defer guard.Close()
	p.ExtraFiles = []*os.File{inherited}
	p.start().group()
	suite.Must(t, inherited.Close())
	id := network.Session().Session
	network.Cut()
	p.send(syscall.SIGKILL)
	env.Wipe()
	env.Start()

	live := env.Connect(t)
	if live.Stats().SessionID != id {
		t.Fatalf("the new session is %#x, want %#x", live.Stats().SessionID, id)
	}
	hold := acquire(t, live.Mutex(env.Path))
	network.Heal()
	_, err = io.Copy(io.Discard, guard)
	suite.Must(t, err)
	suite.Must(t, hold.Txn(t.Context(), tenure.OpSet(hold.Node(), nil, -1)))
}

func TestGuardConnectsWithTheCommandsCredentials(t *testing.T) {
	withBinary(t)
	id := newIdentity(t)
	flags := []string{"-Dzookeeper.enforce.auth.enabled=true", "-Dzookeeper.enforce.auth.schemes=digest"}
	addr := suite.Cluster(t, zkreal.Config{TLS: id.CA, JVMFlags: flags}).Servers[0].TLSAddr()
	ca := writeFile(t, string(id.PEM()), 0o600)
	lock := func(path, pair string, more ...string) *process {
		p := prepare(t, addr, append([]string{"lock", lasting, "--tls-ca", ca, "--tls-cert", pair, path}, more...)...)
		p.Env = append(p.Env, digestVar+"=ops:s3cret")
		return p.start()
	}
	pipe := filepath.Join(t.TempDir(), "pipe")
	makePipe(t, pipe)
	written := make(chan error, 1)
	go func() { written <- os.WriteFile(pipe, []byte("ops:s3cret"), 0o600) }()

	for i, source := range [][]string{nil, {"--digest-file", pipe}} {
		// The file is larger than a pipe, and is gone when the guard needs it.
		path, pair := fmt.Sprint("/", i), writeFile(t, fmt.Sprintf("%s%200000s", id.cert+id.key, "\n"), 0o600)
		p := lock(path, pair, append(source, "sh", "-c", stubborn)...)
		p.group()
		suite.Must(t, os.Remove(pair))
		p.send(syscall.SIGKILL)
		lock(path, writeFile(t, id.cert+id.key, 0o600), "true").exits(0)
	}
	suite.Must(t, <-written)
}
