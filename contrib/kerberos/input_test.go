//go:build unix

package kerberos

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

func TestServiceNames(t *testing.T) {
	for service, want := range map[string]string{
		"":                       "zookeeper/zk1.example.com",
		"zk":                     "zk/zk1.example.com",
		" zk@CORP\n":             "zk/zk1.example.com@CORP",
		"zookeeper/_HOST@CORP":   "zookeeper/zk1.example.com@CORP",
		"zookeeper/Hadoop.local": "zookeeper/Hadoop.local",
	} {
		p, err := parseService(service)
		if got := (&Mechanism{service: p}).serviceOf("ZK1.example.com.:2181").String(); got != want || err != nil {
			t.Errorf("%q: got %q and %v, want %q", service, got, err, want)
		}
	}
}

func TestKrb5ConfAsDistributionsWriteIt(t *testing.T) {
	conf, err := readKrb5Conf((&site{T: t}).write(`includedir /etc/krb5.conf.d/

[libdefaults]
    dns_canonicalize_hostname = fallback
    ticket_lifetime = 24h
    default_ccache_name = KEYRING:persistent:%{uid}
[realms]
    CORP = {
        auth_to_local_names = {
            app = root
        }
        v4_instance_convert = {
            a = b
        }
        kdc = kdc.invalid
    }
`))
	if suite.Must(t, err); len(conf.Realms) != 1 || strings.Join(conf.Realms[0].KDC, " ") != "kdc.invalid:88" || !conf.LibDefaults.DNSLookupKDC {
		t.Errorf("got %+v", conf)
	}
}

func damagedFilesShowNoKey(s *site) {
	keytab, cache, pipe := s.enrol(s.me()), filepath.Join(s.TempDir(), "cache"), filepath.Join(s.TempDir(), "pipe")
	s.kinit(cache, keytab)
	suite.Must(s, syscall.Mkfifo(pipe, 0o600))
	keys, err := os.ReadFile(keytab)
	suite.Must(s, err)
	tickets, err := os.ReadFile(cache)
	suite.Must(s, err)
	key := string(s.mechanism(Config{Keytab: keytab}).tickets.login.(*keytabLogin).keys[0].KeyValue)

	refused := func(cfg Config, text string) {
		s.Helper()
		if cfg.Krb5Conf == "" {
			cfg.Krb5Conf = s.conf
		}
		_, err := New(cfg)
		if says(s, err, text); !errors.Is(err, tenure.ErrInvalidOption) || strings.Contains(err.Error(), key) {
			s.Errorf("got %q", err)
		}
	}
	for text, cfg := range map[string]Config{
		"only one of":           {Keytab: keytab, Cache: cache},
		"needs a keytab":        {Principal: "app"},
		"the service must be":   {Keytab: keytab, Service: "zookeeper/"},
		"no such file":          {Keytab: keytab + "-missing"},
		"cannot read the keyta": {Keytab: string(keys)},
		"not a regular file":    {Keytab: pipe},
		"is no keytab":          {KeytabFunc: func() []byte { return keys[:len(keys)-1] }},
		"the keytab is damaged": {Keytab: cache},
		"is no ticket cache":    {Cache: keytab},
		"KRB5CCNAME=FILE:":      {Cache: "KEYRING:persistent:0"},
		`"/nonexistent/cache"`:  {},
		"cannot read the confi": {Keytab: keytab, Krb5Conf: s.conf + "-missing"},
		"libdefaults section":   {Keytab: keytab, Krb5Conf: s.write("[libdefaults]\nnonsense\n")},
	} {
		refused(cfg, text)
	}
	for n := 0; n < len(tickets); n += 7 {
		suite.Must(s, os.WriteFile(cache, tickets[:n], 0o600))
		refused(Config{Cache: cache}, "the ticket cache")
	}
}
