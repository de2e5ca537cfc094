//go:build unix

package kerberos

import (
	"crypto/fips140"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// Go reads the setting only when a process starts, so the test runs itself again.
func TestWhereSHA1IsForbidden(t *testing.T) {
	t.Parallel()
	if !fips140.Enforced() {
		cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "GODEBUG=fips140=only")
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Errorf("%v: %s", err, out)
		}
		return
	}
	const both = "aes256-cts:normal,aes256-sha2:normal"
	s := startKDC(t)
	s.admin(home, "cpw", "-randkey", "-e", both, "krbtgt/"+home+"@"+home)
	s.admin(home, "addprinc", "-randkey", "-e", both, "zookeeper/new.test@"+home)
	s.admin(home, "addprinc", "-randkey", "-e", "aes256-cts:normal", "zookeeper/old.test@"+home)
	s.name = "app"
	s.enrol(s.me())

	oldKeys, oldCache := filepath.Join(s.dir, "old"), filepath.Join(s.dir, "cache")
	s.admin(home, "ktadd", "-k", oldKeys, "-e", "aes256-cts:normal", s.me())
	s.kinit(oldCache, oldKeys)
	for _, cfg := range []Config{{Keytab: oldKeys, Krb5Conf: s.conf}, {Cache: oldCache, Krb5Conf: s.conf}} {
		_, err := New(cfg)
		says(t, err, "fips140=only", "aes256-sha2")
	}

	newKeys := filepath.Join(s.dir, "new")
	s.admin(home, "ktadd", "-k", newKeys, "-e", both, s.me())
	m := s.mechanism(Config{Keytab: newKeys})
	_, _, err := m.Start(t.Context(), "new.test:2181")
	suite.Must(t, err)
	_, _, err = m.Start(t.Context(), "old.test:2181")
	says(t, err, "fips140=only", "aes256-sha2")
}
