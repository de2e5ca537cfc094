//go:build unix

package cli

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

func status(t *testing.T, env *suite.Env, args ...string) (entries []entry) {
	t.Helper()
	p := start(t, env.Addr(), append([]string{"status", "--json"}, args...)...).exits(0)
	suite.Must(t, json.Unmarshal([]byte(p.out.String()), &entries))
	return entries
}

func TestStatusShowsEveryRecipeInOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		s := env.Connect(t)
		for _, id := range []string{"a", "b", "c", "d"} {
			queue(t, s.Semaphore(env.Path+"/pool", 2, tenure.WithID(id)))
			if id == "c" {
				suite.Eventually(t, "a pending permit", func() bool { return len(env.Admin.Children(env.Path+"/pool/leases")) == 3 })
			}
		}
		queue(t, s.RWMutex(env.Path+"/rw", tenure.WithID("r1")).Reader())
		queue(t, s.RWMutex(env.Path+"/rw", tenure.WithID("r2")).Reader())
		queue(t, s.RWMutex(env.Path+"/rw", tenure.WithID("w")).Writer())
		queue(t, s.Mutex(env.Path+"/x/leases", tenure.WithID("no semaphore")))
		suite.Must(t, zk.NewLock(env.Admin.Conn(), env.Path+"/foreign", zk.WorldACL(zk.PermAll)).LockWithData([]byte("zk.Lock")))
		_, err := env.Admin.Conn().Create(env.Path+"/foreign/"+strings.Repeat("0f", 16)+"__lock__", []byte("kazoo"), zk.FlagEphemeral|zk.FlagSequence, zk.WorldACL(zk.PermAll))
		suite.Must(t, err)

		var got []string
		for _, e := range status(t, env, "-r", env.Path) {
			got = append(got, fmt.Sprint(strings.TrimPrefix(e.Path, env.Path), " ", e.ID, " ", e.Holding))
		}
		want := []string{
			"/foreign zk.Lock true", "/foreign kazoo false",
			"/pool a true", "/pool b true", "/pool c false", "/pool d false",
			"/rw r1 true", "/rw r2 true", "/rw w false",
			"/x/leases no semaphore true",
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %q\nwant %q", got, want)
		}
		start(t, env.Addr(), "status", env.Path+"/rw").exits(0).out.await(t, `^STATE +ID +TOKEN +AGE +NODE\nholding +r1 +\d+ +\w+s +/.*\nholding +r2 .*\nwaiting +w .*\n$`)
		start(t, env.Addr(), "status", env.Path).exits(0, "add -r")
		start(t, env.Addr(), "status", "--json", env.Path+"/absent").exits(0).out.await(t, `^\[\]\n$`)
	})
}

func TestStatusShowsAPermitThatWasWaitedFor(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		s := env.Connect(t)
		first := acquire(t, s.Semaphore(env.Path, 1, tenure.WithID("a")))
		queue(t, s.Semaphore(env.Path, 1, tenure.WithID("b")))
		queue(t, s.Semaphore(env.Path, 1, tenure.WithID("c")))
		suite.Must(t, first.Release())
		// b's permit is now newer than c's node at the gate.
		suite.Eventually(t, "b to hold, and c to wait among the permits", func() bool {
			got := status(t, env, env.Path)
			return len(got) == 2 && got[0].ID == "b" && got[0].Holding && !got[1].Holding && len(env.Admin.Children(env.Path+"/leases")) == 2
		})
	})
}

func TestStatusAppliesTheSmallestCountInLine(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		s := env.Connect(t)
		acquire(t, s.Semaphore(env.Path, 2, tenure.WithID("a")))
		acquire(t, s.Semaphore(env.Path, 5, tenure.WithID("a")))
		queue(t, s.Semaphore(env.Path, 5, tenure.WithID("a")))
		suite.Eventually(t, "the waiter's permit", func() bool { return len(env.Admin.Children(env.Path+"/leases")) == 3 })
		start(t, env.Addr(), "status", env.Path).exits(0).out.await(t, `^STATE.*\nholding .*\nholding .*\nwaiting .*\n$`)
	})
}

// Curator and earlier releases do not put their count in their names.
func TestStatusTellsFromTheGateThatAPermitWithNoCountWaits(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		const name = "/_c_00000000-0000-4000-8000-000000000000"
		env.Admin.Create(env.Path+"/leases"+name+"-lease-0000000000", "holder")
		env.Admin.Create(env.Path+"/locks"+name+"-lock-0000000000", "waiter")
		env.Admin.Create(env.Path+"/leases"+name+"-lease-0000000001", "waiter")
		got := status(t, env, env.Path)
		if len(got) != 2 || !got[0].Holding || got[1].Holding {
			t.Errorf("status gave %+v, want a holder and a waiter", got)
		}
	})
}

func TestStatusShowsHoldersThatDoNotExcludeEachOther(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		s := env.Connect(t)
		mutex := acquire(t, s.Mutex(env.Path, tenure.WithID("mutex")))
		permit := acquire(t, s.Semaphore(env.Path, 1, tenure.WithID("lease")))
		stranger, err := env.Admin.Conn().Create(env.Path+"/lock-", []byte("stranger"), zk.FlagEphemeral|zk.FlagSequence, zk.WorldACL(zk.PermAll))
		suite.Must(t, err)
		env.Admin.Create(env.Path+"/config", "no contender")

		start(t, env.Addr(), "status", env.Path).exits(0, "do not exclude each other", "unknown client").out.await(t,
			`^STATE.*\nholding +mutex .*`+mutex.Node()+`\nholding +lease .*`+permit.Node()+`\nunknown +stranger +- +- +`+stranger+`\n$`)
		start(t, env.Addr(), "status", "--json", "-r", env.Path).exits(0).out.await(t,
			`"id":"lease"[^}]*Z"\},`+fmt.Sprintf(`\{"path":%q,"node":%q,"id":"stranger","token":0,"holding":false,"unknown":true\}\]`, env.Path, stranger))
		start(t, env.Addr(), "evict", stranger).exits(exitFailure, "no contender's node")
	})
}

func TestPersistentContenderIsMarkedAndEvicted(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		node := env.Path + "/_c_00000000-0000-4000-8000-000000000000-lock-0000000000"
		env.Admin.Create(node+"/child", "")
		waiter := queue(t, env.Connect(t).Mutex(env.Path))
		start(t, env.Addr(), "status", env.Path).exits(0, "tenure evict").out.await(t, `\nholding .*`+node+` +persistent\nwaiting .*\d\n$`)
		start(t, env.Addr(), "status", "--json", env.Path).exits(0).out.await(t, `^[^}]*"persistent":true\},[^}]*Z"\}\]`)
		start(t, env.Addr(), "evict", env.Path).exits(exitUsage, "has children")
		env.Admin.Delete(node + "/child")
		start(t, env.Addr(), "revoke", env.Path).exits(exitUsage, "persistent")
		start(t, env.Addr(), "evict", env.Path).exits(0, node)
		granted(t, waiter)
	})
}

func TestControlCharactersNeverReachTheTerminal(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		const controls = "\x1b\x07\r\x7f\u009b\u202e\u2066\U000e0041"
		id, path := "é"+controls+"\xff\n", env.Path+"/\u202e"
		acquire(t, env.Connect(t).Mutex(path, tenure.WithID(id)))
		if got := status(t, env, path); len(got) != 1 || got[0].ID != strings.ToValidUTF8(id, "\ufffd") || got[0].Path != path {
			t.Errorf("JSON gave %+v", got)
		}
		for _, args := range [][]string{
			{"status", "-r", env.Path}, {"status", "--json", path}, {"watch", path}, {"watch", "--json", path},
			{"lock", "--verbose", "-n", path, "true"}, {"evict", path},
		} {
			p := start(t, env.Addr(), args...)
			if args[0] == "watch" {
				p.out.await(t, "\n")
				p.send(syscall.SIGTERM)
			}
			suite.Receive(t, "the end", p.done)
			if text := p.out.String() + p.err.String(); strings.ContainsAny(text, controls) || !utf8.ValidString(text) || !strings.Contains(text, "é") {
				t.Errorf("%q printed %q", args, text)
			}
		}
	})
}

func TestWatchFollowsTheLeader(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		s := env.Connect(t)
		text, machine := start(t, env.Addr(), "watch", env.Path), start(t, env.Addr(), "watch", env.Path, "--json")
		text.out.await(t, "no leader\n")
		machine.out.await(t, `^\{"time":"[^"]+Z","path":"`+env.Path+`","leader":null\}\n`)
		for _, id := range []string{"a", "b"} {
			hold := acquire(t, s.Mutex(env.Path, tenure.WithID(id)))
			text.out.await(t, fmt.Sprintf("%s leads with token %d\n", id, hold.Token()))
			machine.out.await(t, fmt.Sprintf(`"leader":\{"path":%q,"node":%q,"id":%q,"token":%d,"holding":true,"joined":"[^"]+Z"\}\}\n`, env.Path, hold.Node(), id, hold.Token()))
			suite.Must(t, hold.Release())
		}
		text.send(syscall.SIGTERM)
		text.exits(128 + 15)
	})
}

func TestRevokeAndEvictNeedOneTarget(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		reader := env.Connect(t).RWMutex(env.Path).Reader()
		a, b := acquire(t, reader), acquire(t, reader)
		env.Admin.Create(env.Path+"/data", "precious")
		start(t, env.Addr(), "evict", env.Path).exits(exitFailure, "2 holders")
		start(t, env.Addr(), "evict", env.Path+"/data").exits(exitFailure, "nobody holds")
		start(t, env.Addr(), "revoke", a.Node()).exits(0, a.Node())
		suite.Receive(t, "the revocation", a.Revoked())
		start(t, env.Addr(), "evict", b.Node()).exits(0, b.Node())
		if !env.Admin.Exists(a.Node()) || env.Admin.Exists(b.Node()) || !env.Admin.Exists(env.Path+"/data") {
			t.Errorf("left %v", env.Admin.Children(env.Path))
		}
	})
}

func TestCredentialsProtectALockAndStaySecret(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		with := func(digest string, args ...string) *process {
			p := prepare(t, env.Addr(), args...)
			p.Env = append(p.Env, digestVar+"="+digest)
			return p.start()
		}
		file := writeFile(t, "\ufeffops:s3cret\r\n", 0o600)
		holder := with("ops:s3cret-overridden", "lock", "--verbose", "--digest-file", file, env.Path, "sh", "-c", "env; "+obedient)
		holder.group()
		for _, p := range []*process{
			with("", "status", env.Path).exits(0),
			with("", "evict", env.Path).exits(exitFailure),
			with("ops:s3cret-wrong", "lock", "--verbose", "-n", env.Path, "true").exits(exitFailure),
			with("s3cret", "status", env.Path).exits(exitUsage, "no colon"),
			with("", "status", "--digest-file", "ops:s3cret", env.Path).exits(exitUsage, "no such file"),
			with("", "status", "--digest=ops:s3cret", env.Path).exits(exitUsage, "unknown flag"),
			with("ops:s3cret", "evict", "--verbose", env.Path).exits(0),
			holder.exits(exitLost),
		} {
			if text := p.out.String() + p.err.String(); strings.Contains(text, "s3cret") {
				t.Errorf("%q printed the password: %s", p.Args[1:], text)
			}
		}
	})
}

func TestTLSChecksBothEnds(t *testing.T) {
	withBinary(t)
	ca, err := zkreal.NewCA()
	suite.Must(t, err)
	stranger, err := zkreal.NewCA()
	suite.Must(t, err)
	cert, key, err := ca.Issue("client")
	suite.Must(t, err)
	addr := suite.Cluster(t, zkreal.Config{TLS: ca}).Servers[0].TLSAddr()
	file := func(pem ...[]byte) string { return writeFile(t, string(slices.Concat(pem...)), 0o600) }

	start(t, addr, "lock", "--tls-ca", file(ca.PEM()), "--tls-cert", file(cert), "--tls-key", file(key), "--session-timeout=25", "/a", "true").exits(0)
	start(t, addr, "status", "--tls-ca", file(ca.PEM()), "--tls-cert", file(cert, key), "/a").exits(0)
	distrustful := start(t, addr, "status", expiring, "--tls-ca", file(stranger.PEM()), "--tls-cert", file(cert, key), "/a")
	start(t, addr, "status", expiring, "--tls-ca", file(ca.PEM()), "/a").exits(exitUnreachable)
	distrustful.exits(exitUnreachable, "certificate")
}
