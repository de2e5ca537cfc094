//go:build unix

package cli

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

// One server serves every step in turn, since two users must not log in to it at once.
func TestSASLDigest(t *testing.T) {
	withBinary(t)
	env := suite.Private(t, zkreal.Config{RequireSASL: true, JAAS: zkreal.DigestLogin(map[string]string{`zoë "z"`: "s3cret: é", "dev": "s3cret-2"})})
	const ops, dev = `zoë "z":s3cret: é`, "dev:s3cret-2"
	var all []*process
	with := func(t *testing.T, addr, login string, args ...string) *process {
		p := prepare(t, addr, args...)
		p.Env = append(p.Env, saslDigestVar+"="+login)
		all = append(all, p)
		return p.start()
	}

	t.Run("protects a lock", func(t *testing.T) {
		file := writeFile(t, "\ufeff"+ops+"\r\n", 0o600)
		holder := with(t, env.Addr(), dev, "lock", "--verbose", "--sasl-digest-file", file, "/a", "sh", "-c", "env; "+obedient)
		holder.group()
		with(t, env.Addr(), "", "status", "/a").exits(exitFailure, "requires authentication")
		with(t, env.Addr(), "dev:s3cret-wrong", "status", "--verbose", "/a").exits(exitFailure, "the password is wrong")
		with(t, env.Addr(), "s3cret", "status", "/a").exits(exitUsage, saslDigestVar, "no colon")
		with(t, env.Addr(), "", "status", "--sasl-digest-file", dev, "/a").exits(exitUsage, "--sasl-digest-file", "no such file")
		with(t, env.Addr(), dev, "status", "/a").exits(0)
		with(t, env.Addr(), dev, "evict", "/a").exits(exitFailure, "not authorized")
		with(t, env.Addr(), ops, "evict", "/a").exits(0)
		holder.exits(exitLost)
	})

	t.Run("is read at each dial", func(t *testing.T) {
		owner := env.Connect(t, tenure.WithSASLDigest("dev", "s3cret-2"), tenure.WithACL(tenure.ACL{Scheme: "auth", Perms: tenure.PermAll}))
		network, addr := behindProxy(t, env)
		file := writeFile(t, ops+"\n", 0o600)
		p := with(t, addr, "", "watch", "--verbose", "--sasl-digest-file", file, "/b")
		p.out.await(t, "no leader")
		rewrite(t, file, dev+"\n")
		p.reconnects(network)
		rewrite(t, file, "")
		p.reconnects(network)
		acquire(t, owner.Mutex("/b", tenure.WithID("only dev may see this")))
		p.out.await(t, "only dev may see this")
	})

	t.Run("serves the guard", func(t *testing.T) {
		file := writeFile(t, ops, 0o600)
		for login, flags := range map[string][]string{ops: nil, "": {"--sasl-digest-file", file}} {
			p := with(t, env.Addr(), login, append(append([]string{"lock", lasting, "/c"}, flags...), "sh", "-c", stubborn)...)
			p.group()
			if flags != nil {
				suite.Must(t, os.Remove(file))
			}
			p.send(syscall.SIGKILL)
			with(t, env.Addr(), ops, "lock", "/c", "true").exits(0)
		}
	})

	t.Run("is refused where MD5 is forbidden", func(t *testing.T) {
		p := prepare(t, env.Addr(), "status", "/a")
		p.Env = append(p.Env, saslDigestVar+"="+dev, "GODEBUG=fips140=only")
		all = append(all, p)
		p.start().exits(exitUsage, "MD5", "fips140=only")
	})

	for _, p := range all {
		if text := p.out.String() + p.err.String(); strings.Contains(text, "s3cret") {
			t.Errorf("%q printed a password: %s", p.Args[1:], text)
		}
	}
}

func TestSASLFlagsThatCannotWorkAreUsageErrors(t *testing.T) {
	withBinary(t)
	file := writeFile(t, "u:p", 0o600)
	for says, args := range map[string][]string{
		"contrib/kerberos/cmd/tenure": {"status", "--kerberos", "/a"},
		"has no Kerberos":             {"status", "--keytab", file, "/a"},
		"contradict":                  {"status", "--keytab", file, "--sasl-digest-file", file, "/a"},
		"needs --keytab":              {"status", "--principal", "app", "/a"},
		"has no SASL":                 {"demo", "--sasl-digest-file", file},
		"no flag but":                 {"demo", "shards", "--kerberos"},
	} {
		start(t, "zktest.invalid", args...).exits(exitUsage, says)
	}
}
