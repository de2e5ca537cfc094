//go:build unix

package kerberos

import (
	"cmp"
	"context"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/oiweiwei/gokrb5.fork/v9/iana/errorcode"
	"github.com/oiweiwei/gokrb5.fork/v9/messages"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// noDNS goes ahead of each form, where it overrides it, so that MIT's tools look nothing up.
const noDNS = `[libdefaults]
dns_lookup_kdc = false
dns_uri_lookup = false
dns_lookup_realm = false
dns_canonicalize_hostname = false
rdns = false
`

// A trial runs forms through MIT's tools and through us. It sets the environment, so none of
// its tests is parallel.
type trial struct {
	*site
	keytab string            // has app in every realm
	guard  string            // the file that holds noDNS
	words  map[string]string // see install
}

func startTrial(t *testing.T) *trial {
	s := startKDC(t)
	keytab := filepath.Join(s.dir, "keytab")
	for _, realm := range []string{home, guests, branch, far} {
		s.admin(realm, "addprinc", "-randkey", "app@"+realm)
		s.admin(realm, "ktadd", "-k", keytab, "app@"+realm)
	}
	for _, host := range []string{"zk.dev.corp.test", "zk.referred.test", "zk.tenure.test", "zk.dev.tenure.test"} {
		s.admin(home, "addprinc", "-randkey", "zookeeper/"+host+"@"+home)
	}
	sick, stale := s.failing(errorcode.KDC_ERR_SVC_UNAVAILABLE), s.failing(errorcode.KDC_ERR_C_PRINCIPAL_UNKNOWN)
	staleLogin := func(request []byte) []byte {
		if new(messages.ASReq).Unmarshal(request) == nil {
			return stale(request)
		}
		return s.relay(request)
	}
	_, port, _ := net.SplitHostPort(s.kdc)
	proxy, anchors := s.httpsProxy()
	t.Setenv("X509_PROXY_CA", "DIR:"+anchors)
	return &trial{site: s, keytab: keytab, guard: s.write(noDNS), words: map[string]string{
		"KDC": s.kdc, "PORT": port, "HTTPS": proxy, "ANCHORS": anchors,
		"SOCKET":     s.serveStream("unix", filepath.Join(s.dir, "s"), s.relay),
		"SICK":       s.fakeKDC(sick, sick),
		"STALE":      s.fakeKDC(stale, stale),
		"STALEUDP":   s.fakeKDC(stale, s.relay),
		"STALELOGIN": s.fakeKDC(staleLogin, staleLogin),
		"ONLYTCP":    s.fakeKDC(s.failing(errorcode.KRB_ERR_RESPONSE_TOO_BIG), s.relay),
		"ONLYUDP":    s.fakeKDC(s.relay, hangUp),
	}}
}

// httpsProxy starts a proxy for the KDC, and returns its URL and the folder of its authority.
func (s *site) httpsProxy() (url, anchors string) {
	type envelope struct {
		Message []byte `asn1:"explicit,tag:0"`
		Realm   string `asn1:"explicit,optional,tag:1"`
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var request envelope
		_, err := asn1.Unmarshal(body, &request)
		if err != nil || request.Realm != home || r.Method != http.MethodPost || r.URL.Path != "/KdcProxy" {
			http.NotFound(w, r)
			return
		}
		reply, _ := asn1.Marshal(envelope{Message: frame(s.relay(request.Message[4:]))})
		_, _ = w.Write(reply)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	s.Cleanup(server.Close)
	anchors = s.TempDir()
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	suite.Must(s, os.WriteFile(filepath.Join(anchors, "ca.pem"), authority, 0o600))
	return server.URL, anchors
}

// install writes a form's files, sets the environment, and returns the form with its defaults.
// It replaces $DIR by the folder of those files, which is also the home and the temporary
// one, and each of the trial's words by the address of something that the test has started.
func (tr *trial) install(t *testing.T, f form) (_ form, dir string) {
	dir, err := os.MkdirTemp(tr.dir, "")
	suite.Must(t, err)
	expand := func(text string) string {
		return os.Expand(text, func(word string) string { return cmp.Or(tr.words[word], dir) })
	}
	files := map[string]string{"krb5.conf": f.conf}
	maps.Copy(files, f.more)
	for name, text := range files {
		name = filepath.Join(dir, name)
		suite.Must(t, os.MkdirAll(filepath.Dir(name), 0o700))
		suite.Must(t, os.WriteFile(name, []byte(expand(text)), 0o600))
	}
	t.Setenv("HOME", dir)
	t.Setenv("TMPDIR", dir)
	t.Setenv("KRB5_CONFIG", expand(cmp.Or(f.list, "$DIR/krb5.conf")))
	t.Setenv("KRB5CCNAME", filepath.Join(dir, "cache"))
	f.client, f.host = cmp.Or(f.client, "app@"+home), cmp.Or(f.host, "zk.dev.corp.test")
	return f, dir
}

// tool runs one of MIT's programs.
func (tr *trial) tool(program string, args ...string) (output string, err error) {
	cmd := exec.Command(program, args...)
	cmd.Env = append(os.Environ(), "LC_ALL=C", "KRB5_CONFIG="+tr.guard+":"+os.Getenv("KRB5_CONFIG"))
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", program, err, out)
	}
	return string(out), nil
}

// theirs gets the server's ticket with MIT's tools.
func (tr *trial) theirs(f form) error {
	_, err := tr.tool("kinit", "-k", "-t", tr.keytab, f.client)
	if err == nil {
		_, err = tr.tool("kvno", "-S", "zookeeper", f.host)
	}
	return err
}

// ours gets the server's ticket with a Mechanism.
func (tr *trial) ours(t *testing.T, f form, cfg Config) (*ticket, error) {
	m, err := New(cfg)
	if err != nil {
		return nil, err
	}
	m.tickets.kdc.lookupSRV = func(context.Context, string, string, string) (string, []*net.SRV, error) {
		return "", nil, errors.New("this test has no DNS")
	}
	server := f.host + ":2181"
	_, _, err = m.Start(t.Context(), server)
	return m.tickets.slot(m.serviceOf(server)).ticket, err
}

func (tr *trial) withKeytab(f form) Config { return Config{Keytab: tr.keytab, Principal: f.client} }

func TestAgainstMIT(t *testing.T) {
	tr := startTrial(t)
	for name, f := range goodForms {
		t.Run("good/"+name, func(t *testing.T) {
			f, _ := tr.install(t, f)
			suite.Must(t, tr.theirs(f))
			fromKeytab, err := tr.ours(t, f, tr.withKeytab(f))
			suite.Must(t, err)
			fromCache, err := tr.ours(t, f, Config{})
			suite.Must(t, err)
			if fromKeytab.Realm != home || fromCache.Realm != home || fromKeytab.client != fromCache.client {
				t.Errorf("got tickets from %s for %s, and from %s for %s", fromKeytab.Realm, fromKeytab.client, fromCache.Realm, fromCache.client)
			}
			kinits, err := cacheLogin(os.Getenv("KRB5CCNAME")).read()
			suite.Must(t, err)
			if fromKeytab.end.Sub(kinits.end).Abs() > 10*time.Minute {
				t.Errorf("our ticket lasts until %v, and kinit's until %v", fromKeytab.end, kinits.end)
			}
		})
	}
	for want, f := range badForms {
		t.Run("bad/"+want, func(t *testing.T) {
			f, _ := tr.install(t, f)
			if tr.theirs(f) == nil {
				t.Error("MIT's tools got a ticket")
			}
			_, err := tr.ours(t, f, tr.withKeytab(f))
			says(t, err, want)
		})
	}
	for name, f := range looseForms {
		t.Run("loose/"+name, func(t *testing.T) {
			f, _ := tr.install(t, f)
			_, err := tr.ours(t, f, tr.withKeytab(f))
			suite.Must(t, err)
		})
	}
	t.Run("proxy must prove itself", func(t *testing.T) {
		f, _ := tr.install(t, inRealm("kdc = $HTTPS/KdcProxy"))
		_, err := tr.ours(t, f, tr.withKeytab(f))
		says(t, err, "certificate")
	})
	t.Run("cache", tr.cacheIsTheOneThatKlistShows)
}

func (tr *trial) cacheIsTheOneThatKlistShows(t *testing.T) {
	const decoy = "default_ccache_name = $DIR/decoy\n"
	named := func(name string) form { return inDefaults("default_ccache_name = " + name) }
	// The decoy has another principal's ticket.
	prepare := func(t *testing.T, f form) (_ form, dir string) {
		f, dir = tr.install(t, f)
		tr.run("kinit", "-c", filepath.Join(dir, "decoy"), "-k", "-t", tr.keytab, visitor)
		suite.Must(t, os.Unsetenv("KRB5CCNAME"))
		return f, dir
	}
	agree := func(t *testing.T, f form) {
		t.Helper()
		listing, err := tr.tool("klist")
		suite.Must(t, err)
		got, err := tr.ours(t, f, Config{Service: "zookeeper@" + home})
		suite.Must(t, err)
		if !strings.Contains(listing, "Default principal: "+got.client.String()+"\n") {
			t.Errorf("we are %s, and klist says: %s", got.client, listing)
		}
	}
	for name, f := range map[string]form{
		"path":            named("$DIR/mine"),
		"tokens":          named("FILE:%{TEMP}/%{uid}-%{euid}-%{USERID}-%{username}%{null}"),
		"quoted":          named(`"FILE:$DIR/my \"own\"\t"`),
		"no comment":      named("$DIR/decoy # mine"),
		"first of two":    named("$DIR/mine\n" + decoy),
		"collection":      named("DIR:$DIR/caches"),
		"member":          named("DIR::$DIR/tkt1"),
		"included":        {conf: "includedir $DIR/d\n[libdefaults]\n" + decoy, more: map[string]string{"d/a": named("$DIR/mine").conf}},
		"in another case": {conf: "[libdefaults]\nDEFAULT_CCACHE_NAME = $DIR/decoy\n" + named("$DIR/mine").conf},
		"indented header": {conf: " [libdefaults]\n" + decoy + named("$DIR/mine").conf},
		"byte order mark": {conf: "\ufeff[libdefaults]\n" + decoy + named("$DIR/mine").conf},
	} {
		t.Run(name, func(t *testing.T) {
			f, _ := prepare(t, f)
			suite.Must(t, tr.theirs(f))
			agree(t, f)
		})
	}
	t.Run("collection of two, and the environment", func(t *testing.T) {
		f, dir := prepare(t, form{conf: "[libdefaults]\ndefault_ccache_name = DIR:$DIR/caches\n" + allRealms})
		for _, client := range []string{"app@" + branch, f.client} {
			_, err := tr.tool("kinit", "-k", "-t", tr.keytab, client)
			suite.Must(t, err)
			agree(t, f)
		}
		t.Setenv("KRB5CCNAME", filepath.Join(dir, "decoy"))
		agree(t, f)
	})
	t.Run("key that the library lacks", func(t *testing.T) {
		f, _ := tr.install(t, form{conf: homeOnly})
		tr.admin(home, "setstr", "krbtgt/"+home, "session_enctypes", "camellia256-cts")
		defer tr.admin(home, "delstr", "krbtgt/"+home, "session_enctypes")
		suite.Must(t, tr.theirs(f))
		_, err := New(Config{})
		says(t, err, "has no AES key", "default_tkt_enctypes")
	})
	// MIT's tools are not run on these, since they would reach the machine's own tickets.
	for _, name := range []string{"KEYRING:persistent:0", "KCM:", "FILE:%{unknown}", "FILE:%{uid"} {
		t.Run(name, func(t *testing.T) {
			f, _ := prepare(t, named(name))
			_, err := New(Config{})
			says(t, err, tenure.ErrInvalidOption.Error(), name)
			_, err = tr.ours(t, f, tr.withKeytab(f))
			suite.Must(t, err)
		})
	}
}
