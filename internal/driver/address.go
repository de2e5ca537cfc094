package driver

import (
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"time"
)

// addressBook dials names that may each stand for a whole ensemble. It takes a name's
// addresses in turn, so one that accepts connections but has frozen is not tried again
// until the others have been.
//
// It maps each server to its addresses, with the one dialled most recently last.
type addressBook map[string][]string

// dial resolves the name anew each time, and stops at the first address that accepts.
func (b addressBook) dial(ctx context.Context, network, server string) (conn net.Conn, err error) {
	host, port, err := net.SplitHostPort(server)
	if err != nil {
		return nil, err
	}
	ips, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		return nil, err
	}
	// New addresses have the index -1, so they come first, in random order.
	rand.Shuffle(len(ips), func(i, j int) { ips[i], ips[j] = ips[j], ips[i] })
	slices.SortStableFunc(ips, func(x, y string) int { return slices.Index(b[server], x) - slices.Index(b[server], y) })

	for tried, ip := range ips {
		b[server] = slices.Concat(ips[tried+1:], ips[:tried+1])
		var d net.Dialer
		if deadline, ok := ctx.Deadline(); ok {
			d.Timeout = time.Until(deadline) / time.Duration(len(ips)-tried)
		}
		conn, err = d.DialContext(ctx, network, net.JoinHostPort(ip, port))
		if err == nil {
			break
		}
	}
	return conn, err
}

// size returns the largest number of addresses that any one name has.
func (b addressBook) size() (most int) {
	for _, ips := range b {
		most = max(most, len(ips))
	}
	return most
}
