package kerberos

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// These defaults are those of MIT Kerberos.
const (
	defaultKrb5Conf = "/etc/krb5.conf"
	defaultLifetime = 24 * time.Hour
	defaultUDPLimit = 1465
)

// krb5Conf gives the few settings that we use. It looks at no other, and takes the default in
// place of a value that makes no sense.
type krb5Conf struct{ profile }

// readKrb5Conf reads the named file, or else those that MIT's tools would read.
func readKrb5Conf(name string) (*krb5Conf, error) {
	names := []string{name}
	if name == "" {
		names = filepath.SplitList(cmp.Or(os.Getenv("KRB5_CONFIG"), defaultKrb5Conf))
	}
	conf := new(krb5Conf)
	var skipped []error
	for _, name := range names {
		if strings.HasPrefix(name, "~/") {
			name = os.Getenv("HOME") + name[1:]
		}
		err := conf.add(name)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			skipped = append(skipped, err)
		} else if err != nil {
			return nil, err
		}
	}
	// A machine that finds its KDCs in DNS needs no file. But one that was asked for must be there.
	if len(skipped) < len(names) || names[0] == defaultKrb5Conf && errors.Is(skipped[0], fs.ErrNotExist) {
		return conf, nil
	}
	return nil, skipped[0]
}

func (c *krb5Conf) libDefault(tag string) string { return c.first(tag, "libdefaults") }

func (c *krb5Conf) number(tag string, byDefault int) int {
	n, err := strconv.Atoi(c.libDefault(tag))
	if err != nil {
		return byDefault
	}
	return n
}

// udpLimit is the size of the largest request for which UDP is tried ahead of TCP.
func (c *krb5Conf) udpLimit() int {
	limit := c.number("udp_preference_limit", defaultUDPLimit)
	if limit < 0 {
		return defaultUDPLimit
	}
	return limit
}

func (c *krb5Conf) usesDNS() bool {
	value := cmp.Or(c.libDefault("dns_lookup_kdc"), c.libDefault("dns_fallback"), "yes")
	return slices.Contains([]string{"y", "yes", "t", "true", "1", "on"}, strings.ToLower(value))
}

// durations are the ways to write one. Each captures days, hours, minutes and seconds.
var durations = []*regexp.Regexp{
	regexp.MustCompile(`^(?:(\d+)-)?(\d+):(\d+)(?::(\d+))?$`),
	regexp.MustCompile(`^(?:(\d+)d)?(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s?)?$`),
}

// lifetime is how long we ask that a ticket last, given our own realm.
func (c *krb5Conf) lifetime(realm string) time.Duration {
	text := cmp.Or(c.first("ticket_lifetime", "libdefaults", realm), c.libDefault("ticket_lifetime"))
	text = strings.Join(strings.Fields(text), "")
	for _, pattern := range durations {
		parts := pattern.FindStringSubmatch(text)
		if parts == nil {
			continue
		}
		var total time.Duration
		for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
			n, _ := strconv.Atoi(parts[i+1]) // 0 for a part that was left out
			total += time.Duration(n) * unit
		}
		if total > 0 {
			return total
		}
	}
	return defaultLifetime
}

func (c *krb5Conf) kdcs(realm string) []string { return c.values("kdc", "realms", realm) }

// primaryKDCs are those that learn of a new key first.
func (c *krb5Conf) primaryKDCs(realm string) []string {
	return append(c.values("primary_kdc", "realms", realm), c.values("master_kdc", "realms", realm)...)
}

// domains returns host, and then each domain above it.
func domains(host string) (all []string) {
	for host = strings.TrimSuffix(host, "."); host != ""; _, host, _ = strings.Cut(host, ".") {
		all = append(all, host)
	}
	return all
}

// realmOf returns the realm that [domain_realm] gives a host, or "".
func (c *krb5Conf) realmOf(host string) (realm string) {
	for i, domain := range domains(host) {
		if i > 0 {
			realm = cmp.Or(realm, c.first("."+domain, "domain_realm"))
		}
		realm = cmp.Or(realm, c.first(domain, "domain_realm"))
	}
	return realm
}

// guessRealm returns the realm that is named after a host's domain, or "" if it has no domain.
func (c *krb5Conf) guessRealm(host string) string {
	host = strings.ToUpper(host)
	for i, realm := range domains(host) {
		if i <= c.number("realm_try_domains", -1) && len(c.kdcs(realm)) > 0 {
			return realm
		}
	}
	_, parent, _ := strings.Cut(host, ".")
	return parent
}

// trustPath returns the realms that [capaths] puts on the way from one to another, and then that other.
func (c *krb5Conf) trustPath(from, to string) []string {
	between := slices.DeleteFunc(c.values(to, "capaths", from), func(realm string) bool { return realm == "." })
	return append(between, to)
}
