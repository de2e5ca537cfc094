//go:build unix

package cli

import (
	"context"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

// An identity is a new authority, and a client's certificate and key from it.
type identity struct {
	*zkreal.CA
	cert, key string
}

func newIdentity(t *testing.T) identity {
	t.Helper()
	ca, err := zkreal.NewCA()
	suite.Must(t, err)
	cert, key, err := ca.Issue("client")
	suite.Must(t, err)
	return identity{ca, string(cert), string(key)}
}

func rewrite(t *testing.T, name, text string) {
	t.Helper()
	suite.Must(t, os.WriteFile(name, []byte(text), 0o600))
}

// reconnects breaks the connection of a process that has --verbose, and waits
// until it has a new one.
func (p *process) reconnects(network *proxy.Proxy) {
	p.t.Helper()
	const connected = `msg="tenure: connected"`
	p.err.await(p.t, connected)
	before := strings.Count(p.err.String(), connected)
	network.Disconnect()
	p.err.await(p.t, fmt.Sprintf("(?s)(%s.*){%d}", connected, before+1))
}

// The address moves to a server with another authority, which refuses the old
// certificate as it would an expired one, and which the old bundle does not trust.
func TestRenewedCertificatesAreUsedAtTheNextDial(t *testing.T) {
	withBinary(t)
	old, renewed := newIdentity(t), newIdentity(t)
	network, addr, move := movableTLSServer(t, old, renewed)
	ca, cert, key := writeFile(t, string(old.PEM()), 0o600), writeFile(t, old.cert, 0o600), writeFile(t, old.key, 0o600)
	p := start(t, addr, "elect", "--verbose", "--id", "candidate", "--tls-ca", ca, "--tls-cert", cert, "--tls-key", key, "/a", "sh", "-c", obedient)
	p.group()

	// In the middle of a renewal the bundle is cut short and the pair does not match.
	rewrite(t, ca, string(renewed.PEM()[:100]))
	rewrite(t, cert, renewed.cert)
	p.reconnects(network)
	p.err.await(t, "--tls-ca: .*last good")
	p.err.await(t, "--tls-cert and --tls-key: .*last good")

	rewrite(t, ca, string(renewed.PEM()))
	rewrite(t, key, renewed.key)
	move()
	p.reconnects(network)
	start(t, addr, "watch", "--tls-ca", ca, "--tls-cert", cert, "--tls-key", key, "/a").out.await(t, "candidate leads")
}

// movableTLSServer returns the address of a real server with the first authority.
// After move, the address leads to one with the second.
func movableTLSServer(t *testing.T, first, second identity) (network *proxy.Proxy, addr string, move func()) {
	t.Helper()
	from := suite.Cluster(t, zkreal.Config{TLS: first.CA}).Servers[0].TLSAddr()
	to := suite.Cluster(t, zkreal.Config{TLS: second.CA}).Servers[0].TLSAddr()
	var target atomic.Pointer[string]
	target.Store(&from)
	network = proxy.NewOpaque(func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, *target.Load())
	})
	t.Cleanup(network.Close)
	addr, err := network.Listen(from)
	suite.Must(t, err)
	return network, addr, func() { target.Store(&to) }
}

// watchPrivately watches a path that only one user may read. The function that it
// returns fails the test unless the watcher's next connection is as that user.
func watchPrivately(t *testing.T, env *suite.Env, file, password string, before func()) (p *process, staysAuthorized func()) {
	t.Helper()
	env.Admin.Create(env.Path, "")
	network, addr := behindProxy(t, env)
	p = start(t, addr, "watch", "--verbose", "--digest-file", file, env.Path)
	p.out.await(t, "no leader")
	before()
	p.reconnects(network)
	_, err := env.Admin.Conn().SetACL(env.Path, zk.DigestACL(zk.PermAll, "ops", password), -1)
	suite.Must(t, err)
	owner := env.Connect(t, tenure.WithDigestAuth("ops", password))
	return p, func() {
		t.Helper()
		p.reconnects(network)
		hold := acquire(t, owner.Mutex(env.Path))
		p.out.await(t, fmt.Sprintf("token %d\n", hold.Token()))
		suite.Must(t, hold.Release())
	}
}

func makePipe(t *testing.T, name string) {
	t.Helper()
	suite.Must(t, syscall.Mkfifo(name, 0o600))
}

func TestDigestFileIsReadAtEachDialAndKeepsItsLastGoodValue(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		file := writeFile(t, "ops:old-s3cret\n", 0o600)
		p, staysAuthorized := watchPrivately(t, env, file, "new-s3cret", func() { rewrite(t, file, "ops:new-s3cret\n") })
		staysAuthorized()
		for _, halfWritten := range []string{"", "ops", "ops:"} {
			rewrite(t, file, halfWritten)
			staysAuthorized()
		}
		suite.Must(t, os.Remove(file))
		staysAuthorized()
		makePipe(t, file)
		staysAuthorized()
		if text := p.err.String(); strings.Contains(text, "-s3") || strings.Count(text, "no such file") != 1 {
			t.Errorf("want one warning of the missing file, and no password: %s", text)
		}
	})
}

func TestPipeIsReadOnce(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		pipe := filepath.Join(t.TempDir(), "pipe")
		makePipe(t, pipe)
		written := make(chan error, 1)
		go func() { written <- os.WriteFile(pipe, []byte("ops:s3cret"), 0o600) }()
		p, staysAuthorized := watchPrivately(t, env, pipe, "s3cret", func() { suite.Must(t, <-written) })
		if staysAuthorized(); strings.Contains(p.err.String(), "--digest-file") {
			t.Errorf("a pipe is no cause for a warning: %s", &p.err)
		}
	})
}

func TestReloadThatHangsHoldsUpNoDial(t *testing.T) {
	file, stuck := writeFile(t, "old", 0o600), make(chan struct{})
	current, err := renewing(new(fileTexts), func(texts []string) (string, error) {
		if texts[0] == "new" {
			<-stuck
		}
		return texts[0], nil
	}, credentialFile{"--flag", file})
	suite.Must(t, err)
	rewrite(t, file, "new")
	for range 3 {
		if got := current(); got != "old" {
			t.Errorf("got %q while the reload hung", got)
		}
	}
	close(stuck)
	suite.Eventually(t, "the new value", func() bool { return current() == "new" })
}

func TestEncryptedKeySaysHowToDecryptIt(t *testing.T) {
	withBinary(t)
	env, id := suite.InProcess(t, zkserver.Config{}), newIdentity(t)
	for _, block := range []*pem.Block{
		{Type: "ENCRYPTED PRIVATE KEY", Bytes: []byte("ciphertext")},
		{Type: "EC PRIVATE KEY", Headers: map[string]string{"Proc-Type": "4,ENCRYPTED", "DEK-Info": "AES-128-CBC,00"}, Bytes: []byte("ciphertext")},
	} {
		key := string(pem.EncodeToMemory(block))
		for _, files := range [][]string{
			{"--tls-cert", writeFile(t, id.cert, 0o600), "--tls-key", writeFile(t, key, 0o600)},
			{"--tls-cert", writeFile(t, id.cert+key, 0o600)},
		} {
			start(t, env.Addr(), append([]string{"status", "/a"}, files...)...).exits(exitUsage, "is encrypted", "openssl pkey")
		}
	}
}

func TestJoinedPEMFilesLoseNoCertificateInSilence(t *testing.T) {
	withBinary(t)
	const mark = "\ufeff"
	id, stranger := newIdentity(t), string(newIdentity(t).PEM())
	addr, needed := suite.Cluster(t, zkreal.Config{TLS: id.CA}).Servers[0].TLSAddr(), string(id.PEM())
	wide := func(ascii string) string { return "\xff\xfe" + strings.Join(strings.Split(ascii, ""), "\x00") + "\x00" }
	pair := writeFile(t, mark+id.cert+mark+id.key, 0o600)
	status := func(bundle ...string) *process {
		// The long timeout is for the first handshake of a new JVM, which is slow on a busy machine.
		return start(t, addr, "status", "--session-timeout=40", "--tls-ca", writeFile(t, strings.Join(bundle, ""), 0o600), "--tls-cert", pair, "/a")
	}
	status(mark, stranger, mark, needed, mark, stranger).exits(0)
	status(stranger, wide(needed)).exits(0)
	status(wide(stranger), needed).exits(0)
	status(strings.TrimSpace(stranger), needed).exits(0)
	status("  ", strings.ReplaceAll(needed, "\n", "\n  "), "\n", stranger).exits(0)
	status(strings.ReplaceAll(needed, "\n", "\r"), id.key).exits(0)
	status(stranger[:100], "\n", needed).exits(0, "ignoring PEM block 1", "damaged")
	status(needed[:100]).exits(exitUsage, "--tls-ca", "damaged", "no certificate")
	status(strings.ReplaceAll("\n"+needed, "\n-----", "\n# -----")).exits(exitUsage, "no certificate")
	status(string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("junk")})), needed).exits(0, "ignoring PEM block 1")
}

func TestServerThatRequiresAuthenticationSaysSo(t *testing.T) {
	withBinary(t)
	flags := []string{"-Dzookeeper.enforce.auth.enabled=true", "-Dzookeeper.enforce.auth.schemes=digest"}
	addr := suite.Cluster(t, zkreal.Config{JVMFlags: flags}).Servers[0].Addr()
	start(t, addr, "status", "--digest-file", writeFile(t, "ops:s3cret", 0o600), "/a").exits(0)
	start(t, addr, "status", "/a").exits(exitFailure, "not authorized", "requires")
}
