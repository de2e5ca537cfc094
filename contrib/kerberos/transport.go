package kerberos

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/oiweiwei/gokrb5.fork/v9/iana/asnAppTag"
	"github.com/oiweiwei/gokrb5.fork/v9/iana/errorcode"
	"github.com/oiweiwei/gokrb5.fork/v9/messages"

	"github.com/tenure-go/tenure"
)

const (
	headStart = time.Second     // how long one KDC has before the next is asked as well
	patience  = 8 * time.Second // how long it has in all

	maxDatagram = 64 << 10
	maxReply    = 1 << 20
)

// A route is one way to reach one KDC.
type route struct {
	network string // "udp", "tcp", "unix" or "https"
	addr    string // for "https", the URL of a proxy
}

// parseKDC returns the routes for a value of the tag kdc.
func parseKDC(text string) ([]route, error) {
	switch {
	case strings.HasPrefix(text, "/"):
		return []route{{"unix", text}}, nil
	case strings.HasPrefix(text, "https://"):
		return []route{{"https", text}}, nil
	}
	addr := text
	blank := strings.IndexAny(addr, " \t")
	if blank >= 0 {
		addr = addr[:blank]
	}
	if !strings.Contains(addr, ":") || strings.HasSuffix(addr, "]") {
		addr += ":88"
	}
	host, port, splitErr := net.SplitHostPort(addr)
	_, portErr := strconv.ParseUint(port, 10, 16)
	if splitErr != nil || portErr != nil || host == "" {
		return nil, fmt.Errorf("the KDC %q in krb5.conf is not host, host:port or [address]:port", text)
	}
	addr = net.JoinHostPort(host, port)
	return []route{{"udp", addr}, {"tcp", addr}}, nil
}

// locate returns a realm's KDCs as krb5.conf lists them, or else as DNS does.
func (k *kdc) locate(ctx context.Context, realm string) ([]string, error) {
	kdcs := k.conf.kdcs(realm)
	if len(kdcs) > 0 {
		return kdcs, nil
	}
	lack := fmt.Errorf("krb5.conf has no KDC for the realm %q", realm)
	if len(k.conf.missing) > 0 {
		lack = fmt.Errorf("%w; it includes %q, which does not exist", lack, k.conf.missing[0])
	}
	if !k.conf.usesDNS() {
		return nil, fmt.Errorf("%w: %w, and it turns dns_lookup_kdc off", tenure.ErrNoAuth, lack)
	}
	_, records, err := k.lookupSRV(ctx, "kerberos", "tcp", realm)
	if len(records) == 0 {
		_, records, err = k.lookupSRV(ctx, "kerberos", "udp", realm)
	}
	if len(records) == 0 {
		return nil, fmt.Errorf("%w, and DNS has no KDC either: %w", lack, err)
	}
	for _, r := range records {
		kdcs = append(kdcs, net.JoinHostPort(r.Target, strconv.Itoa(int(r.Port))))
	}
	return kdcs, nil
}

// routes returns every way to send a request of some size, in the order in which to try them.
func (k *kdc) routes(kdcs []string, size int) ([]route, error) {
	deferred := "udp"
	if size <= k.conf.udpLimit() {
		deferred = "tcp"
	}
	var all []route
	var bad error
	for _, text := range kdcs {
		routes, err := parseKDC(text)
		if err != nil {
			bad = err
		}
		all = appendNew(all, routes...)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("%w: %w", tenure.ErrNoAuth, bad)
	}
	preferred := slices.DeleteFunc(slices.Clone(all), func(r route) bool { return r.network == deferred })
	return appendNew(preferred, all...), nil
}

// send returns the first reply from any of a realm's KDCs, which may be a refusal. The
// library's own transport would stop at a KDC that is unavailable, and takes no context.
func (k *kdc) send(ctx context.Context, realm string, kdcs []string, message interface{ Marshal() ([]byte, error) }) ([]byte, error) {
	request, err := message.Marshal()
	if err != nil {
		return nil, err
	}
	routes, err := k.routes(kdcs, len(request))
	if err != nil {
		return nil, err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	type result struct {
		route route
		reply []byte
		err   error
	}
	results := make(chan result, len(routes))
	var failures []string
	for waiting := routes; len(failures) < len(routes); {
		var late <-chan time.Time
		if len(waiting) > 0 {
			r := waiting[0]
			waiting, late = waiting[1:], time.After(headStart)
			running.Go(func() {
				reply, err := k.try(ctx, realm, r, request)
				results <- result{r, reply, err}
			})
		}
		select {
		case <-late:
		case got := <-results:
			if got.err == nil {
				return got.reply, nil
			}
			failures = append(failures, fmt.Sprintf("%s over %s: %q", got.route.addr, got.route.network, got.err))
		}
	}
	return nil, fmt.Errorf("no answer from the KDC: %s", strings.Join(failures, "; "))
}

// try sends a request by one route. It fails unless the reply grants or refuses the request.
func (k *kdc) try(ctx context.Context, realm string, r route, request []byte) (reply []byte, err error) {
	defer survive(&err, "the KDC's answer")
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if r.network == "https" {
		reply, err = askProxy(ctx, r.addr, k.conf.values("http_anchors", "realms", realm), realm, request)
	} else {
		reply, err = askSocket(ctx, r, request)
	}
	if err != nil {
		return nil, err
	}
	const application = 0x60 // the class of a message's first byte, whose other bits give its type
	var failure messages.KRBError
	switch {
	case len(reply) > 0 && (reply[0] == application|asnAppTag.ASREP || reply[0] == application|asnAppTag.TGSREP):
	case failure.Unmarshal(reply) != nil:
		return nil, errors.New("the answer is not a KDC's")
	case failure.ErrorCode == errorcode.KDC_ERR_SVC_UNAVAILABLE, failure.ErrorCode == errorcode.KRB_ERR_RESPONSE_TOO_BIG:
		return nil, failure
	}
	return reply, nil
}

func askSocket(ctx context.Context, r route, request []byte) ([]byte, error) {
	conn, err := new(net.Dialer).DialContext(ctx, r.network, r.addr)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close() }()
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	defer stop()
	if r.network != "udp" {
		request = frame(request)
	}
	_, err = conn.Write(request)
	if err != nil {
		return nil, err
	}
	if r.network != "udp" {
		return readFrame(conn)
	}
	reply := make([]byte, maxDatagram)
	n, err := conn.Read(reply)
	return reply[:n], err
}

// frame puts a message's length ahead of it, as on a stream.
func frame(message []byte) []byte {
	return slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(len(message))), message)
}

func readFrame(r io.Reader) ([]byte, error) {
	var size uint32
	err := binary.Read(r, binary.BigEndian, &size)
	if err != nil {
		return nil, err
	}
	if size > maxReply {
		return nil, errors.New("the answer is too long for a KDC's")
	}
	message := make([]byte, size)
	_, err = io.ReadFull(r, message)
	return message, err
}
