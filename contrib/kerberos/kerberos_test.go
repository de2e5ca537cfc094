//go:build unix

package kerberos

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/oiweiwei/gokrb5.fork/v9/iana/errorcode"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

func TestWithARealKDC(t *testing.T) {
	startSite(t).runAll(map[string]func(*site){
		"KeytabGivesAnIdentityForACLs":     keytabGivesAnIdentity,
		"EachTypeOfAESKeyWorks":            eachTypeOfKeyWorks,
		"ServiceAndRealmCanBeNamed":        serviceCanBeNamed,
		"RefusalsEndConnectAtOnce":         refusalsEndConnect,
		"CutAtEachStepNeedsNoKDC":          cutAtEachStep,
		"KeytabsTicketsAreReplaced":        keytabsTicketsAreReplaced,
		"CachesTicketIsRenewed":            cachesTicketIsRenewed,
		"ExpiredCacheIsReadAgain":          expiredCacheIsReadAgain,
		"DeadKDCEndsNoHold":                deadKDCEndsNoHold,
		"MuteKDCOutlastsNoContext":         muteKDCOutlastsNoContext,
		"SlowKDCOnlyDelaysConnect":         slowKDCOnlyDelaysConnect,
		"EveryServersTicketIsFetchedAhead": everyTicketIsFetchedAhead,
		"RefusedTicketIsReplaced":          refusedTicketIsReplaced,
		"ServerMustProveItself":            serverMustProveItself,
		"KDCsAreFoundAndTriedInTurn":       kdcsAreFoundAndTriedInTurn,
		"UnavailableKDCIsPassedOver":       unavailableKDCIsPassedOver,
		"DamagedFilesShowNoKey":            damagedFilesShowNoKey,
		"PathIsSharedWithCurator":          pathIsSharedWithCurator,
		"Command":                          command,
	})
}

func keytabGivesAnIdentity(s *site) {
	keytab, stranger := s.enrol(s.me()), "stranger/host@"+home
	s.admin(home, "addprinc", "-randkey", stranger)
	s.admin(home, "ktadd", "-k", keytab, stranger)
	for _, name := range []string{"", "nobody", s.name + "@" + guests} {
		_, err := New(Config{Keytab: keytab, Principal: name, Krb5Conf: s.conf})
		says(s, err, s.me(), stranger)
	}

	m := s.mechanism(Config{Keytab: "FILE:" + keytab, Principal: s.name})
	suite.Must(s, s.acquire(s.connect(m, s.me())).Release())
	s.acquire(s.connect(m, s.me(), tenure.WithACL(tenure.ACL{Scheme: "auth", Perms: tenure.PermAll})))
	other := s.connect(s.mechanism(Config{Keytab: keytab, Principal: stranger}), stranger)
	if _, err := other.Mutex(s.path()).TryAcquire(s.ctx); !errors.Is(err, tenure.ErrNoAuth) {
		s.Errorf("another principal got %v", err)
	}
}

func eachTypeOfKeyWorks(s *site) {
	s.enrol(s.me())
	for _, kind := range []string{"aes128-cts", "aes256-cts", "aes128-sha2", "aes256-sha2", "camellia256-cts"} {
		keytab := filepath.Join(s.TempDir(), "keytab")
		s.admin(home, "ktadd", "-k", keytab, "-e", kind+":normal", s.me())
		if m, err := New(Config{Keytab: keytab, Krb5Conf: s.conf}); kind == "camellia256-cts" {
			says(s, err, "no AES key")
		} else {
			suite.Must(s, err)
			suite.Must(s, s.acquire(s.connect(m, s.me())).Release())
		}
	}
}

func serviceCanBeNamed(s *site) {
	visitor := "visitor@" + guests
	keytab := s.enrol(visitor)
	mapped, err := os.ReadFile(s.conf)
	suite.Must(s, err)
	for _, c := range []struct {
		servers string
		cfg     Config
	}{
		{s.env.Addr(), Config{Service: "zookeeper/localhost@" + home}},
		{s.servers, Config{Service: "zookeeper@" + home}},
		{s.servers, Config{Krb5Conf: s.write(string(mapped) + "[domain_realm]\nlocalhost = " + home + "\n")}},
	} {
		c.cfg.Keytab, s.servers = keytab, c.servers
		suite.Must(s, s.acquire(s.connect(s.mechanism(c.cfg), visitor)).Release())
	}
}

func (s *site) refusal(cfg Config) error {
	s.Helper()
	_, err := tenure.Connect(s.ctx, s.servers, tenure.WithSASL(s.mechanism(cfg)))
	if !errors.Is(err, tenure.ErrNoAuth) || s.ctx.Err() != nil {
		s.Fatalf("got %v, want ErrNoAuth at once", err)
	}
	return err
}

func refusalsEndConnect(s *site) {
	keytab := s.enrol(s.me())
	s.enrol("impostor/localhost@" + home)
	says(s, s.refusal(Config{Keytab: keytab, Service: "missing"}), "missing/localhost", "PRINCIPAL_UNKNOWN")
	says(s, s.refusal(Config{Keytab: keytab, Service: "impostor"}), "impostor/localhost was not accepted")
	says(s, s.refusal(Config{Keytab: keytab, Krb5Conf: s.write("[libdefaults]\ndns_lookup_kdc = false\n")}), "no KDC for the realm")
	s.admin(home, "cpw", "-randkey", s.me())
	says(s, s.refusal(Config{Keytab: keytab}), s.me(), "PREAUTH_FAILED")

	_, err := tenure.Connect(s.ctx, s.servers, tenure.WithSASLDigest("app", "secret"))
	says(s, err, tenure.ErrNoAuth.Error(), "does not offer DIGEST-MD5")
}

func cutAtEachStep(s *site) {
	conf, kdc := s.fragileKDC()
	session := s.connect(s.mechanism(Config{Keytab: s.enrol(s.me()), Krb5Conf: conf}), s.me())
	suite.Must(s, s.acquire(session).Release())
	kdc.Blackhole(proxy.BothWays)
	network := s.env.Proxy(session)
	for n := 1; n <= 6; n++ { // each way there pass the handshake and two tokens
		cut := network.CutAt(proxy.Nth(n, func(f proxy.Frame) bool { return f.Handshake || f.Op == wire.OpSASL }))
		network.Disconnect()
		suite.Receive(s, "the cut", cut)
		network.Heal()
		suite.Must(s, s.acquire(session).Release())
	}
}

// outlive waits until a ticket has expired.
func (s *site) outlive(t *ticket) {
	s.Helper()
	suite.Eventually(s, "the ticket to expire", func() bool { return !t.valid() })
}

func keytabsTicketsAreReplaced(s *site) {
	conf, kdc := s.fragileKDC()
	keytab := s.enrol(s.me(), "-maxlife", "4 seconds")
	m := s.mechanism(Config{Keytab: keytab, Krb5Conf: conf})
	session := s.connect(m, s.me())
	first, h := s.ticketOf(m), s.acquire(session)

	// The keytab gains a new key, which alone is good from now on.
	s.admin(home, "ktadd", "-k", keytab, s.me())
	s.admin(home, "modprinc", "-maxlife", "1 hour", s.me())
	suite.Eventually(s, "a lasting ticket", func() bool { return time.Until(s.ticketOf(m).end) > time.Minute })
	s.outlive(first)
	suite.Must(s, h.Release())
	kdc.Blackhole(proxy.BothWays)
	s.reconnects(session)
}

func cachesTicketIsRenewed(s *site) {
	cache := filepath.Join(s.TempDir(), "cache")
	s.kinit(cache, s.enrol(s.me()), "-l", "10s", "-r", "1h")
	m := s.mechanism(Config{Cache: "FILE:" + cache})
	session := s.connect(m, s.me())
	first, h := s.ticketOf(m), s.acquire(session)
	s.outlive(first)
	if !s.ticketOf(m).valid() {
		s.Error("the ticket was not renewed ahead of its need")
	}
	suite.Must(s, h.Release())
	s.reconnects(session)
}

func expiredCacheIsReadAgain(s *site) {
	cache, keytab := filepath.Join(s.TempDir(), "cache"), s.enrol(s.me())
	s.kinit(cache, keytab, "-l", "1s", "-r", "1s")
	old, err := cacheLogin(cache).read()
	suite.Must(s, err)
	s.outlive(old)
	says(s, s.refusal(Config{Cache: cache}), "expired; run kinit")

	m := s.mechanism(Config{Cache: cache})
	says(s, m.Renew(s.ctx, []string{s.servers}), "expired; run kinit")
	s.kinit(cache, keytab)
	suite.Eventually(s, "a ticket", func() bool { return m.Renew(s.ctx, []string{s.servers}) == nil && s.ticketOf(m).valid() })
	suite.Must(s, os.Remove(cache))
	s.acquire(s.connect(m, s.me()))
}

func deadKDCEndsNoHold(s *site) {
	conf, kdc := s.fragileKDC()
	m, log := s.mechanism(Config{Keytab: s.enrol(s.me(), "-maxlife", "3 seconds"), Krb5Conf: conf}), new(transcript)
	session := s.connect(m, s.me(), tenure.WithLogger(slog.New(slog.NewTextHandler(log, nil))))
	h := s.acquire(session)
	kdc.Cut()
	log.await(s, "cannot renew")
	kdc.Blackhole(proxy.BothWays)
	s.outlive(s.ticketOf(m))
	suite.Must(s, h.Verify(s.ctx))
	suite.Must(s, h.Release())

	// With no ticket left, a reconnect waits for the KDC.
	s.env.Proxy(session).Disconnect()
	suite.Eventually(s, "the suspension", func() bool { return !session.Stats().Connected })
	kdc.Heal()
	s.acquire(session)
}

func muteKDCOutlastsNoContext(s *site) {
	keytab := s.enrol(s.me())
	for name, conf := range map[string]string{"TCP": s.krb5Conf("udp_preference_limit = 1", s.muteKDC()), "UDP": s.krb5Conf("", s.muteKDC()), "DNS": s.write("")} {
		m := s.mechanism(Config{Keytab: keytab, Krb5Conf: conf})
		m.tickets.kdc.lookupSRV = func(ctx context.Context, _, _, _ string) (string, []*net.SRV, error) {
			<-ctx.Done()
			return "", nil, ctx.Err()
		}
		ctx, cancel := context.WithTimeout(s.ctx, 300*time.Millisecond)
		defer cancel()
		begun := time.Now()
		_, err := tenure.Connect(ctx, s.servers, tenure.WithSASL(m))
		if took := time.Since(begun); !errors.Is(err, context.DeadlineExceeded) || took >= patience || len(m.tickets.turn) != 0 {
			s.Errorf("%s: got %v after %v, with %d requests still running", name, err, took, len(m.tickets.turn))
		}
	}
}

// A dial has a second here, and the KDC needs more than that for each of its answers.
func slowKDCOnlyDelaysConnect(s *site) {
	conf, kdc := s.fragileKDC()
	kdc.SetDelay(1100 * time.Millisecond)
	s.connect(s.mechanism(Config{Keytab: s.enrol(s.me()), Krb5Conf: conf}), s.me(), tenure.WithSessionTimeout(time.Second))
}

func everyTicketIsFetchedAhead(s *site) {
	conf, kdc := s.fragileKDC()
	s.enrol("zookeeper/zk2.invalid@" + home)
	m := s.mechanism(Config{Keytab: s.enrol(s.me()), Krb5Conf: conf})
	servers := []string{"unknown.invalid:2181", s.servers, "ZK2.invalid.:2181"}
	says(s, m.Renew(s.ctx, servers), "zookeeper/unknown.invalid")
	kdc.Cut()
	suite.Must(s, m.Renew(s.ctx, servers[1:]))
	for _, server := range servers[1:] {
		_, _, err := m.Start(s.ctx, server)
		suite.Must(s, err)
	}
}

func refusedTicketIsReplaced(s *site) {
	conf, kdc := s.fragileKDC()
	m := s.mechanism(Config{Keytab: s.enrol(s.me()), Krb5Conf: conf})
	_, next, err := m.Start(s.ctx, s.servers)
	suite.Must(s, err)
	refused := s.ticketOf(m)
	_, err = next(nil)
	says(s, err, "not accepted")
	suite.Must(s, m.Renew(s.ctx, []string{s.servers}))
	if s.ticketOf(m) == refused {
		s.Error("it kept the ticket")
	}
	kdc.Cut() // a ticket in doubt is still tried, and once accepted it is left alone
	s.connect(m, s.me())
	if slot := m.tickets.slot(m.serviceOf(s.servers)); slot.refused || slot.due() {
		s.Error("an accepted ticket is due")
	}
}

func kdcsAreFoundAndTriedInTurn(s *site) {
	keytab := s.enrol(s.me())
	s.connect(s.mechanism(Config{Keytab: keytab, Krb5Conf: s.krb5Conf("", s.muteKDC(), s.kdc)}), s.me())

	for _, published := range []string{"_kerberos._tcp." + home, "_kerberos._udp." + home} {
		m := s.mechanism(Config{Keytab: keytab, Krb5Conf: s.write("")})
		m.tickets.kdc.lookupSRV = func(_ context.Context, service, proto, name string) (string, []*net.SRV, error) {
			if asked := fmt.Sprintf("_%s._%s.%s", service, proto, name); asked != published {
				return "", nil, errors.New("no such record: " + asked)
			}
			host, port, _ := net.SplitHostPort(s.kdc)
			n, err := strconv.ParseUint(port, 10, 16)
			return "", []*net.SRV{{Target: host, Port: uint16(n)}}, err
		}
		s.connect(m, s.me())
	}
}

func unavailableKDCIsPassedOver(s *site) {
	keytab, unavailable := s.enrol(s.me()), s.failing(errorcode.KDC_ERR_SVC_UNAVAILABLE)
	sick := s.fakeKDC(unavailable, unavailable)
	for _, defaults := range []string{"", "udp_preference_limit = 1"} {
		for _, kdcs := range [][]string{{sick, s.kdc}, {s.kdc, sick}} {
			s.connect(s.mechanism(Config{Keytab: keytab, Krb5Conf: s.krb5Conf(defaults, kdcs...)}), s.me())
		}
	}

	garbled := func([]byte) []byte { return []byte("HTTP/1.1 400") }
	s.connect(s.mechanism(Config{Keytab: keytab, Krb5Conf: s.krb5Conf("", s.fakeKDC(garbled, garbled), s.kdc)}), s.me())

	// When all are unavailable, none has refused us, so Connect is to try again.
	_, _, err := s.mechanism(Config{Keytab: keytab, Krb5Conf: s.krb5Conf("", sick)}).Start(s.ctx, s.servers)
	says(s, err, sick, "SVC_UNAVAILABLE")
	if errors.Is(err, tenure.ErrNoAuth) {
		s.Errorf("got %v", err)
	}
}
