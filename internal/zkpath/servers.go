package zkpath

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const defaultPort = "2181"

// Ensemble is a parsed connect string.
type Ensemble struct {
	Servers []string // host:port, not resolved
	Chroot  string   // empty for none
}

// ParseServers reads a connect string such as "zk1:2181,zk2:2181/app".
func ParseServers(s string) (Ensemble, error) {
	e, err := parseServers(s)
	if err != nil && strings.Contains(s, "@") {
		// The bad part may be a password, so it is not quoted.
		return Ensemble{}, errors.New("the server list is not host:port,host:port/chroot; a user and password do not belong in it")
	}
	return e, err
}

func parseServers(s string) (Ensemble, error) {
	var e Ensemble
	for item := range strings.SplitSeq(s, ",") {
		item = strings.TrimFunc(item, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
		if item == "" {
			continue
		}
		server, chroot, err := parseItem(item)
		if err != nil {
			return Ensemble{}, fmt.Errorf("server %q: %w", item, err)
		}
		if chroot != "" {
			if e.Chroot != "" && e.Chroot != chroot {
				return Ensemble{}, fmt.Errorf("the servers have two different chroots, %q and %q", e.Chroot, chroot)
			}
			e.Chroot = chroot
		}
		if !slices.Contains(e.Servers, server) {
			e.Servers = append(e.Servers, server)
		}
	}
	if len(e.Servers) == 0 {
		return Ensemble{}, fmt.Errorf("the server list %q is empty; want host:port,host:port/chroot", s)
	}
	return e, nil
}

func parseItem(item string) (server, chroot string, err error) {
	if scheme, rest, ok := strings.Cut(item, "://"); ok {
		if !strings.EqualFold(scheme, "zk") && !strings.EqualFold(scheme, "zookeeper") {
			return "", "", fmt.Errorf("the scheme %q is not ZooKeeper's; use zk:// or none", scheme+"://")
		}
		item = rest
	}
	addr, chroot, _ := strings.Cut(item, "/")
	if chroot = strings.TrimSuffix("/"+chroot, "/"); chroot != "" {
		if len(chroot) > MaxLen {
			return "", "", fmt.Errorf("the chroot is over %d bytes", MaxLen)
		}
		if err := Check(chroot); err != nil {
			return "", "", fmt.Errorf("chroot %q: %w", chroot, err)
		}
	}
	server, err = parseAddr(addr)
	return server, chroot, err
}

func parseAddr(addr string) (string, error) {
	bare := addr
	if strings.HasPrefix(addr, "[") && strings.HasSuffix(addr, "]") {
		bare = addr[1 : len(addr)-1]
	}
	host, port := addr, defaultPort
	if isIP(bare) {
		host = bare
	} else if strings.Contains(addr, ":") {
		var err error
		if host, port, err = net.SplitHostPort(addr); err != nil {
			return "", errors.New("want host or host:port, with commas between servers")
		}
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 {
		return "", fmt.Errorf("the port %q is not a number from 1 to 65535", port)
	}
	if !isIP(host) && !isName(host) {
		return "", fmt.Errorf("%q is not a host name or an IP address", host)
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
