package api

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
)

// connect opens a session with no proxy, unless opts bring one.
func (f *fixture) connect(servers string, opts ...tenure.Option) *tenure.Session {
	f.Helper()
	s, err := tenure.Connect(f.ctx, servers, f.options(opts)...)
	f.ok(err)
	f.Cleanup(func() { _ = s.Close() })
	return s
}

// refusal returns why Connect could not use addr, which it knows as name.
func (f *fixture) refusal(name, addr string, opts ...tenure.Option) error {
	f.Helper()
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	dials := 0
	s, err := tenure.Connect(ctx, name, append(f.options(opts), tenure.WithDialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
		dials++
		if dials > 1 {
			cancel()
			<-ctx.Done()
		}
		return f.Dial(ctx, network, addr)
	}))...)
	if err == nil {
		_ = s.Close()
		f.Fatal("it connected")
	}
	return err
}

func (f *fixture) clientTLS(ca *zkreal.CA) *tls.Config {
	cfg, err := ca.ClientConfig()
	f.ok(err)
	return cfg
}

func newCA(t *testing.T) *zkreal.CA {
	ca, err := zkreal.NewCA()
	equal(t, "the error", err, nil)
	return ca
}

func TestTLSChecksBothSides(t *testing.T) {
	t.Parallel()
	ca := newCA(t)
	f := newFixture(t, suite.Private(t, zkreal.Config{TLS: ca}))
	addr, good, stranger := f.Cluster.Servers[0].TLSAddr(), f.clientTLS(ca), f.clientTLS(newCA(t))
	h := f.acquire(f.ctx, f.connect(addr, tenure.WithTLS(good)).Mutex(f.Path))

	// A session finds its way back by name, with a ServerName or without.
	named := good.Clone()
	named.ServerName = "localhost"
	for name, cfg := range map[string]*tls.Config{"localhost": good, "zk.test": named} {
		p := proxy.NewOpaque(nil)
		f.Cleanup(p.Close)
		s := f.connect(name, tenure.WithTLS(cfg), tenure.WithDialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
			return p.Dial(ctx, network, addr)
		}))
		waiter := f.queue(f.ctx, s.Mutex(f.Path))
		p.Disconnect()
		f.expect(waiter.Events(), tenure.Suspended, tenure.Reconnected)
		f.ok(h.Release())
		h = f.granted(waiter)
	}

	var unverified *tls.CertificateVerificationError
	for name, cfg := range map[string]*tls.Config{"zk.test": good, "localhost": {RootCAs: stranger.RootCAs, Certificates: good.Certificates}} {
		if err := f.refusal(name, addr, tenure.WithTLS(cfg)); !errors.As(err, &unverified) {
			f.Errorf("%s: got %v, want a refused certificate", name, err)
		}
	}
	for _, certificates := range [][]tls.Certificate{nil, stranger.Certificates} {
		f.says(f.refusal("localhost", addr, tenure.WithTLS(&tls.Config{RootCAs: good.RootCAs, Certificates: certificates})), "localhost:2181: ")
	}
	f.says(f.refusal("localhost", addr), "localhost:2181: ")
	f.says(f.refusal("localhost", f.Addr(), tenure.WithTLS(good)), "localhost:2181: ")
}

// Hard quotas came with ZooKeeper 3.7. An older server ignores them.
func TestQuotaRefusalEndsTheClaim(t *testing.T) {
	t.Parallel()
	f := newFixture(t, suite.Private(t, zkreal.Config{JVMFlags: []string{"-Dzookeeper.enforceQuota=true"}}))
	f.Admin.Create(f.Path, "")
	f.Admin.Create("/zookeeper/quota"+f.Path+"/zookeeper_limits", "count=-1,bytes=-1=;byteHardLimit=-1;countHardLimit=2")
	f.Admin.Create("/zookeeper/quota"+f.Path+"/zookeeper_stats", "count=0,bytes=0")

	s := f.session()
	h := f.acquire(f.ctx, s.Mutex(f.Path))
	version, err := f.Cluster.Servers[0].Version()
	f.ok(err)
	if version.AtLeast(3, 7, 0) {
		f.says(s.Election(f.Path).Run(f.ctx, noWork), "quota exceeded", f.Path)
	} else {
		waiter := f.queue(f.ctx, s.Mutex(f.Path))
		f.ok(h.Release())
		h = f.granted(waiter)
	}
	f.ok(h.Release())
	f.ok(s.Mutex(f.Path).Do(f.ctx, noWork))
}

// nameServer answers one DNS query on a stream: with that many addresses from
// 127.0.0.1 up, or if there are none that there is no such name.
func nameServer(conn net.Conn, addresses byte) {
	defer conn.Close()
	var size uint16
	if binary.Read(conn, binary.BigEndian, &size) != nil {
		return
	}
	query := make([]byte, size)
	if _, err := io.ReadFull(conn, query); err != nil {
		return
	}
	const header, typeA = 12, 1
	question := string(query[header:])
	question = question[:strings.IndexByte(question, 0)+5] // a name, a type and a class
	code, answers, answer := "\x00", byte(0), ""
	if addresses == 0 {
		code = "\x03"
	}
	for question[len(question)-3] == typeA && answers < addresses {
		answers++
		answer += "\xc0\x0c\x00\x01\x00\x01\x00\x00\x00\x3c\x00\x04\x7f\x00\x00" + string(rune(answers))
	}
	reply := string(query[:2]) + "\x85" + code + "\x00\x01\x00" + string(rune(answers)) + "\x00\x00\x00\x00" + question + answer
	_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
}

// resolveWith replaces the default resolver with one that opens no socket, so the
// test must not be parallel.
func resolveWith(t *testing.T, addresses func() byte) {
	stock := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = stock })
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go nameServer(server, addresses())
		return client, nil
	}}
}

func TestAddressesOfOneNameAreTakenInTurn(t *testing.T) {
	const addresses, rounds = 3, 7
	resolveWith(t, func() byte { return addresses })
	f := newFixture(t, suite.Shared(t))
	type arrival struct {
		address int
		conn    net.Conn
	}
	arrivals, port := make(chan arrival, rounds*addresses+1), "0"
	for i := range addresses {
		l, err := net.Listen("tcp", fmt.Sprintf("127.0.0.%d:%s", i+1, port))
		if err != nil && runtime.GOOS != "linux" {
			t.Skipf("this system has only one loopback address: %v", err)
		}
		f.ok(err)
		_, port, _ = net.SplitHostPort(l.Addr().String())
		f.serve(l, func(client net.Conn) {
			server, err := net.Dial("tcp", f.Addr())
			if err != nil {
				f.Error(err)
				return
			}
			arrivals <- arrival{i, client}
			go func() { _, _ = io.Copy(client, server) }()
			_, _ = io.Copy(server, client)
			_ = server.Close()
		})
	}

	// An address that has failed, and may have frozen, is not tried before the others are.
	s := f.connect("zk.test.:" + port)
	events := s.Subscribe(f.ctx)
	f.expect(events, tenure.Connected)
	var order []int
	for i := range rounds * addresses {
		a := suite.Receive(f, "a connection", arrivals)
		order = append(order, a.address)
		if slices.Contains(order[max(i+1-addresses, 0):i], a.address) {
			t.Fatalf("the addresses were dialled in the order %v", order)
		}
		f.ok(a.conn.Close())
		f.expect(events, tenure.Suspended, tenure.Reconnected)
	}
}

func TestNamesAreResolvedAtEachDial(t *testing.T) {
	var known atomic.Bool
	var denials atomic.Int32
	resolveWith(t, func() byte {
		if known.Load() {
			return 1
		}
		denials.Add(1)
		return 0
	})

	f := newFixture(t, suite.InProcess(t, zkserver.Config{}))
	known.Store(true)
	s := f.connect(strings.Replace(f.Addr(), "127.0.0.1", "zk.test.", 1))
	events := s.Subscribe(f.ctx)
	f.expect(events, tenure.Connected)

	known.Store(false)
	f.Stop()
	f.Start()
	f.expect(events, tenure.Suspended)
	suite.Eventually(f, "more lookups", func() bool { return denials.Load() > 4 })
	equal(f, "connected while the name is unknown", s.Stats().Connected, false)
	known.Store(true)
	f.expect(events, tenure.Reconnected)
}
