//go:build unix

package kerberos

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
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

// These would lead MIT's tools to ports and hosts that are not the test's.
func TestKDCAddresses(t *testing.T) {
	for text, want := range map[string]string{
		"kdc.invalid": "kdc.invalid:88", "kdc.invalid.:750": "kdc.invalid.:750", "kdc.invalid the first": "kdc.invalid:88",
		"[2001:db8::1]": "[2001:db8::1]:88", "2001:db8::1": "", ":88": "", "kdc.invalid:": "", "kdc.invalid:65536": "",
	} {
		routes, err := parseKDC(text)
		if (err != nil) != (want == "") || err == nil && !slices.Equal(routes, []route{{"udp", want}, {"tcp", want}}) {
			t.Errorf("%q: got %q and %v, want %q", text, routes, err, want)
		}
	}
}

func TestSettingsForDNS(t *testing.T) {
	for lines, want := range map[string]bool{
		"": true, "dns_lookup_kdc = ON": true, "dns_lookup_kdc = off": false, "dns_lookup_kdc = nil": false,
		"dns_fallback = no": false, "dns_fallback = no\ndns_lookup_kdc = t": true,
	} {
		conf, err := readKrb5Conf((&site{T: t}).write("[libdefaults]\n" + lines))
		suite.Must(t, err)
		if conf.usesDNS() != want {
			t.Errorf("%q: want %v", lines, want)
		}
	}
}

func TestFileThatIncludesItselfIsRefused(t *testing.T) {
	dir := t.TempDir()
	suite.Must(t, os.WriteFile(filepath.Join(dir, "a.conf"), []byte("includedir "+dir), 0o600))
	_, err := readKrb5Conf(dir)
	says(t, err, dir, "includes itself")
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
		says(s, err, text)
		if !errors.Is(err, tenure.ErrInvalidOption) || strings.Contains(err.Error(), key) {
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
		"line 2: want tag":      {Keytab: keytab, Krb5Conf: s.write("[libdefaults]\nnonsense\n")},
	} {
		refused(cfg, text)
	}
	for n := 0; n < len(tickets); n += 7 {
		suite.Must(s, os.WriteFile(cache, tickets[:n], 0o600))
		refused(Config{Cache: cache}, "the ticket cache")
	}
}
