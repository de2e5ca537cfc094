package driver

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"time"
)

// addressBook dials names that may each stand for a whole ensemble. It takes a
// name's addresses in turn, as the dialer takes servers: one that accepts
// connections but has frozen is not tried again until the others have been.
type addressBook struct {
	dials int
	// lastDial numbers the latest dial of each address, by the server that it belongs to.
	lastDial map[string]map[string]int
}

// dial resolves the name anew each time, and stops at the first address that accepts.
func (b *addressBook) dial(ctx context.Context, network, server string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		return nil, err
	}
	last := make(map[string]int, len(ips))
	for _, ip := range ips {
		last[ip] = b.lastDial[server][ip]
	}
	b.lastDial[server] = last
	rand.Shuffle(len(ips), func(i, j int) { ips[i], ips[j] = ips[j], ips[i] })
	slices.SortStableFunc(ips, func(x, y string) int { return cmp.Compare(last[x], last[y]) })

	for tried, ip := range ips {
		b.dials++
		last[ip] = b.dials
		var d net.Dialer
		if deadline, ok := ctx.Deadline(); ok {
			d.Timeout = time.Until(deadline) / time.Duration(len(ips)-tried)
		}
		if conn, err = d.DialContext(ctx, network, net.JoinHostPort(ip, port)); err == nil {
			break
		}
	}
	return conn, err
}

// size returns how many addresses the name with the most has.
func (b *addressBook) size() (most int) {
	for _, ips := range b.lastDial {
		most = max(most, len(ips))
	}
	return most
}
