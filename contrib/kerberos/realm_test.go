//go:build unix

package kerberos

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oiweiwei/gokrb5.fork/v9/iana/errorcode"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkclient"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

// The server is in the first realm, which trusts the second. That one trusts the other two.
const home, guests, branch, far = "TENURE.TEST", "GUESTS.TEST", "BRANCH.GUESTS.TEST", "FAR.INVALID"

func TestMain(m *testing.M) {
	// No test may fall back on this machine's own KDCs or tickets. Debian keeps the KDC in /usr/sbin.
	for name, value := range map[string]string{
		"KRB5_CONFIG": "/nonexistent/krb5.conf", "KRB5CCNAME": "/nonexistent/cache", "PATH": os.Getenv("PATH") + ":/usr/sbin",
	} {
		_ = os.Setenv(name, value)
	}
	suite.Main(m)
}

// A site is a real KDC, and a real server that requires Kerberos, as one test sees them.
type site struct {
	*testing.T
	env       *suite.Env
	dir       string // has the KDC's files
	kdc       string // its address
	conf      string // a krb5.conf that leads straight to it
	servers   string // the connect string
	adminTurn *sync.Mutex

	ctx  context.Context
	name string // for this test's principals and paths
}

// startKDC returns a site that has no ZooKeeper server.
func startKDC(t *testing.T) *site {
	for _, program := range []string{"krb5kdc", "kdb5_util", "kadmin.local", "kinit", "kvno", "klist"} {
		if _, err := exec.LookPath(program); err != nil {
			zkclient.Require(t, fmt.Errorf("%s is %w: on Debian or Ubuntu run `apt-get install krb5-kdc krb5-admin-server krb5-user`", program, zkclient.ErrNotInstalled))
		}
	}
	kdc, err := zkreal.NewGuest()
	suite.Must(t, err)
	s := &site{T: t, dir: t.TempDir(), kdc: kdc.Addr(), adminTurn: new(sync.Mutex)}
	t.Cleanup(kdc.Close)
	s.conf = s.krb5Conf("", s.kdc)
	realms, command := []string{home, guests, branch, far}, []string{"krb5kdc", "-n"}
	profile := fmt.Sprintf("[kdcdefaults]\nkdc_listen = %s\nkdc_tcp_listen = %[1]s\n[logging]\nkdc = STDERR\n"+
		"[domain_realm]\n.referred.test = %s\n[realms]\n", s.kdc, home)
	for _, realm := range realms {
		profile += fmt.Sprintf("%s = {\ndatabase_name = %s\nkey_stash_file = %[2]s.key\nmax_life = 7d\nmax_renewable_life = 7d\n"+
			"default_principal_flags = +preauth\nreject_bad_transit = false\n}\n", realm, filepath.Join(s.dir, realm))
	}
	suite.Must(t, os.WriteFile(filepath.Join(s.dir, "kdc.conf"), []byte(profile), 0o600))
	for _, realm := range realms {
		s.run("kdb5_util", "-r", realm, "create", "-s", "-P", "master")
		command = append(command, "-r", realm)
	}
	for from, to := range map[string]string{guests: home, branch: guests, far: guests} {
		s.admin(from, "addprinc", "-pw", "trust", "krbtgt/"+to+"@"+from)
		s.admin(to, "addprinc", "-pw", "trust", "krbtgt/"+to+"@"+from)
	}
	suite.Must(t, kdc.Start("env", append(s.toolEnv(), command...)...))
	suite.Must(t, kdc.Await(func() bool {
		conn, err := net.Dial("tcp", s.kdc)
		return err == nil && conn.Close() == nil
	}))
	return s
}

func startSite(t *testing.T) *site {
	s := startKDC(t)
	keytab := s.enrol("zookeeper/localhost@" + home)
	s.env = suite.Private(t, zkreal.Config{
		JAAS: javaLogin(keytab, "zookeeper/localhost"), RequireSASL: true, JVMFlags: []string{"-Djava.security.krb5.conf=" + s.conf},
	})
	s.servers = strings.Replace(s.env.Addr(), "127.0.0.1", "LocalHost", 1)
	return s
}

func javaLogin(keytab, name string) string {
	return fmt.Sprintf("com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true keyTab=%q principal=%q", keytab, name)
}

// runAll runs tests side by side.
func (s *site) runAll(tests map[string]func(*site)) {
	for name, test := range tests {
		s.Run(name, func(t *testing.T) {
			t.Parallel()
			own := *s
			ctx, cancel := context.WithTimeout(t.Context(), 2*suite.Patience)
			defer cancel()
			own.T, own.ctx, own.name = t, ctx, name
			test(&own)
		})
	}
}

func (s *site) write(text string) (name string) {
	s.Helper()
	name = filepath.Join(s.TempDir(), "file")
	suite.Must(s, os.WriteFile(name, []byte(text), 0o600))
	return name
}

// krb5Conf writes a configuration with more defaults, and the same KDCs for both realms.
func (s *site) krb5Conf(defaults string, kdcs ...string) (name string) {
	s.Helper()
	lines := "kdc = " + strings.Join(kdcs, "\nkdc = ")
	return s.write(fmt.Sprintf("[libdefaults]\ndefault_realm = %s\ndns_lookup_kdc = false\ndns_lookup_realm = false\nrdns = false\n%s\n"+
		"[realms]\n%[1]s = {\n%[3]s\n}\n%s = {\n%[3]s\n}\n", home, defaults, lines, guests))
}

// fragileKDC returns a configuration that leads to the KDC through a proxy, over TCP alone.
func (s *site) fragileKDC() (conf string, network *proxy.Proxy) {
	s.Helper()
	for {
		network = proxy.NewOpaque(nil)
		s.Cleanup(network.Close)
		addr, err := network.Listen(s.kdc)
		suite.Must(s, err)
		if s.serveUDP(addr, s.failing(errorcode.KDC_ERR_SVC_UNAVAILABLE)) {
			return s.krb5Conf("udp_preference_limit = 1", addr), network
		}
	}
}

func (s *site) toolEnv() []string {
	return []string{"KRB5_CONFIG=" + s.conf, "KRB5_KDC_PROFILE=" + filepath.Join(s.dir, "kdc.conf")}
}

func (s *site) run(program string, args ...string) {
	s.Helper()
	cmd := exec.Command(program, args...)
	cmd.Env = s.toolEnv()
	if out, err := cmd.CombinedOutput(); err != nil {
		s.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
}

func (s *site) admin(realm string, args ...string) {
	s.Helper()
	s.adminTurn.Lock()
	defer s.adminTurn.Unlock()
	s.run("kadmin.local", append([]string{"-r", realm, "-p", "admin"}, args...)...)
}

// enrol makes a principal with the flags of addprinc, and returns its keytab.
func (s *site) enrol(name string, flags ...string) (keytab string) {
	s.Helper()
	realm := parsePrincipal(name).realm
	keytab = filepath.Join(s.TempDir(), "keytab")
	s.admin(realm, append(append([]string{"addprinc", "-randkey"}, flags...), name)...)
	s.admin(realm, "ktadd", "-k", keytab, name)
	return keytab
}

// me is this test's own principal.
func (s *site) me() string { return s.name + "@" + home }

func (s *site) path() string { return "/" + s.name }

// kinit fills a cache with the flags of kinit.
func (s *site) kinit(cache, keytab string, flags ...string) {
	s.Helper()
	s.run("kinit", append(flags, "-c", cache, "-k", "-t", keytab, s.me())...)
}

func (s *site) mechanism(cfg Config) *Mechanism {
	s.Helper()
	if cfg.Krb5Conf == "" {
		cfg.Krb5Conf = s.conf
	}
	m, err := New(cfg)
	suite.Must(s, err)
	return m
}

// connect returns a session that is behind a proxy, and whose nodes are for one principal.
func (s *site) connect(m *Mechanism, owner string, opts ...tenure.Option) *tenure.Session {
	s.Helper()
	return s.env.ConnectString(s, s.servers, append([]tenure.Option{
		tenure.WithSASL(m), tenure.WithSessionTimeout(2 * time.Minute), tenure.WithLogger(slog.New(slog.DiscardHandler)),
		tenure.WithACL(tenure.ACL{Scheme: "sasl", ID: owner, Perms: tenure.PermAll}),
	}, opts...)...)
}

func (s *site) acquire(session *tenure.Session) *tenure.Hold {
	s.Helper()
	h, err := session.Mutex(s.path(), tenure.PersistentParents()).Acquire(s.ctx)
	suite.Must(s, err)
	return h
}

// reconnects breaks the connection, and waits until the session may use its path again.
func (s *site) reconnects(session *tenure.Session) {
	s.Helper()
	before := session.Stats().Suspensions
	s.env.Proxy(session).Disconnect()
	suite.Eventually(s, "the suspension", func() bool { return session.Stats().Suspensions > before })
	_, err := session.Children(s.ctx, s.path())
	suite.Must(s, err)
}

// ticketOf returns the ticket that m has for the server.
func (s *site) ticketOf(m *Mechanism) *ticket { return m.tickets.slot(m.serviceOf(s.servers)).ticket }

func says(t testing.TB, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Fatalf("got the error %v, want one that says %s", err, text)
		}
	}
}

// A transcript can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *transcript) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *transcript) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *transcript) has(text string) bool { return strings.Contains(b.String(), text) }

func (b *transcript) await(t testing.TB, text string) {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Logf("so far: %s", b)
		}
	}()
	suite.Eventually(t, text, func() bool { return b.has(text) })
}
