package tenure_test

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/proxy"
	"github.com/tenure-go/tenure/internal/testenv"
	"github.com/tenure-go/tenure/internal/zkreal"
	"github.com/tenure-go/tenure/internal/zkserver"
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
		if dials++; dials > 1 {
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
	f := newFixture(t, testenv.Private(t, zkreal.Config{TLS: ca}))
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
	f := newFixture(t, testenv.Private(t, zkreal.Config{JVMFlags: []string{"-Dzookeeper.enforceQuota=true"}}))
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

// nameServer answers one DNS query on a stream: with 127.0.0.1 if the name is
// known, and otherwise that there is no such name.
func nameServer(conn net.Conn, known bool) {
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
	code, answers, answer := "\x00", "\x00", ""
	if !known {
		code = "\x03"
	} else if question[len(question)-3] == typeA {
		answers, answer = "\x01", "\xc0\x0c\x00\x01\x00\x01\x00\x00\x00\x3c\x00\x04\x7f\x00\x00\x01"
	}
	reply := string(query[:2]) + "\x85" + code + "\x00\x01\x00" + answers + "\x00\x00\x00\x00" + question + answer
	_, _ = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(reply))), reply...))
}

// It is not parallel, since it replaces the default resolver with one that
// opens no socket.
func TestNamesAreResolvedAtEachDial(t *testing.T) {
	var known atomic.Bool
	var denials atomic.Int32
	stock := net.DefaultResolver
	t.Cleanup(func() { net.DefaultResolver = stock })
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		answer := known.Load()
		if !answer {
			denials.Add(1)
		}
		go nameServer(server, answer)
		return client, nil
	}}

	f := newFixture(t, testenv.InProcess(t, zkserver.Config{}))
	known.Store(true)
	s := f.connect(strings.Replace(f.Addr(), "127.0.0.1", "zk.test.", 1))
	events := s.Subscribe(f.ctx)
	f.expect(events, tenure.Connected)

	known.Store(false)
	f.Stop()
	f.Start()
	f.expect(events, tenure.Suspended)
	testenv.Eventually(f, "more lookups", func() bool { return denials.Load() > 4 })
	equal(f, "connected while the name is unknown", s.Stats().Connected, false)
	known.Store(true)
	f.expect(events, tenure.Reconnected)
}
