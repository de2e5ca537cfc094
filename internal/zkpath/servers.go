package zkpath

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	defaultPort = "2181"
	maxQuoted   = 100 // how many characters of its input an error repeats
)

// Ensemble is a parsed connect string.
type Ensemble struct {
	Servers []string // host:port, not resolved
	Chroot  string   // empty for none
}

// ParseServers reads a connect string such as "zk1:2181,zk2:2181/app".
func ParseServers(s string) (Ensemble, error) {
	quoting := func(format string, args ...any) error {
		if strings.Contains(s, "@") { // the bad part may be a password
			return errors.New("the server list is not host:port,host:port/chroot; a user and password do not belong in it")
		}
		return fmt.Errorf(format, args...)
	}
	var e Ensemble
	for _, item := range items(s) {
		scheme, addr, chroot := splitItem(item)
		if err := checkChroot(chroot); err != nil {
			return Ensemble{}, err
		}
		server, err := parseServer(scheme, addr)
		if err != nil {
			return Ensemble{}, quoting("server %.*q: %w", maxQuoted, item, err)
		}
		e.Chroot = cmp.Or(e.Chroot, chroot)
		if chroot != "" && chroot != e.Chroot {
			return Ensemble{}, quoting("the servers have two different chroots, %.*q and %.*q", maxQuoted, e.Chroot, maxQuoted, chroot)
		}
		if !slices.Contains(e.Servers, server) {
			e.Servers = append(e.Servers, server)
		}
	}
	if len(e.Servers) == 0 {
		return Ensemble{}, fmt.Errorf("the server list %.*q is empty; want host:port,host:port/chroot", maxQuoted, s)
	}
	return e, nil
}

// items returns what stands between the commas, without the space around it.
func items(s string) (all []string) {
	for item := range strings.SplitSeq(s, ",") {
		item = strings.TrimFunc(item, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
		if item != "" {
			all = append(all, item)
		}
	}
	return all
}

func splitItem(item string) (scheme, addr, chroot string) {
	if before, rest, ok := strings.Cut(item, "://"); ok && !strings.Contains(before, "/") {
		scheme, item = before+"://", rest
	}
	addr, chroot, _ = strings.Cut(item, "/")
	return scheme, addr, strings.TrimSuffix("/"+chroot, "/")
}

// BracketAdvice returns advice if a server such as "::1:2181" could be an IPv6
// address with a port, and otherwise "". Java reads it so, but it is also a whole
// address, which is how ParseServers reads it.
func BracketAdvice(servers string) string {
	for _, item := range items(servers) {
		_, addr, _ := splitItem(item)
		i := strings.LastIndexByte(addr, ':')
		host, port := addr[:max(i, 0)], addr[i+1:]
		if _, err := strconv.ParseUint(port, 10, 16); err == nil && strings.Contains(host, ":") && isIP(host) {
			return "an IPv6 address needs brackets before a port, as in " + net.JoinHostPort(host, port)
		}
	}
	return ""
}

func parseServer(scheme, addr string) (string, error) {
	if scheme != "" && !strings.EqualFold(scheme, "zk://") && !strings.EqualFold(scheme, "zookeeper://") {
		return "", fmt.Errorf("the scheme %.*q is not ZooKeeper's; use zk:// or none", maxQuoted, scheme)
	}
	bare := addr
	if strings.HasPrefix(addr, "[") && strings.HasSuffix(addr, "]") {
		bare = addr[1 : len(addr)-1]
	}
	host, port := addr, defaultPort
	if isIP(bare) {
		host = bare
	} else if strings.Contains(addr, ":") {
		var err error
		host, port, err = net.SplitHostPort(addr)
		if err != nil {
			return "", errors.New(cmp.Or(BracketAdvice(addr), "want host or host:port, with commas between servers"))
		}
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 {
		return "", fmt.Errorf("the port %.*q is not a number from 1 to 65535", maxQuoted, port)
	}
	if !isIP(host) && !isName(host) {
		return "", fmt.Errorf("%.*q is not a host name or an IP address", maxQuoted, host)
	}
	return net.JoinHostPort(host, strconv.FormatUint(n, 10)), nil
}

func isIP(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && (ip.Zone() == "" || isName(ip.Zone()))
}

func isName(host string) bool {
	return host != "" && !strings.ContainsFunc(host, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
	})
}
