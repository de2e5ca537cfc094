package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"

	"github.com/oiweiwei/gokrb5.fork/v9/config"
)

const defaultKrb5Conf = "/etc/krb5.conf"

// mitDefaults go ahead of a file, where the library's default is not that of MIT Kerberos.
const mitDefaults = "[libdefaults]\ndns_lookup_kdc = true\n[end]\n"

// unreadable matches settings that we have no use for, and that the library fails on as they
// are commonly written: Red Hat's "fallback", and a block within a realm.
var unreadable = regexp.MustCompile(`(?m)^\s*(dns_canonicalize_hostname\b.*|auth_to_local_names\s*=\s*\{[^}]*\})`)

func readKrb5Conf(name string) (_ *config.Config, err error) {
	name = cmp.Or(name, os.Getenv("KRB5_CONFIG"), defaultKrb5Conf)
	what := fmt.Sprintf("the configuration %q", name)
	defer survive(&err, what)
	text, err := readFile(name, what)
	if onlyDNS := name == defaultKrb5Conf && errors.Is(err, fs.ErrNotExist); err != nil && !onlyDNS {
		return nil, err
	}
	conf, err := config.NewFromString(mitDefaults + unreadable.ReplaceAllString(string(text), ""))
	if _, aboutVersion4 := errors.AsType[config.UnsupportedDirective](err); err != nil && !aboutVersion4 {
		return nil, fmt.Errorf("%s: %w", what, err)
	}
	return conf, nil
}
