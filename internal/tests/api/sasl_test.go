//go:build linux || darwin

package api

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
	"github.com/tenure-go/tenure/internal/wire"
)

// Every password of these tests has this in it, so that a leak is easy to find.
const secretMark = "s3cret"

var (
	longUser = strings.Repeat("u", 1000)
	// DIGEST-MD5 hashes a name or a password in ISO 8859-1 if it fits, and else in UTF-8.
	saslUsers = map[string]string{
		"app": "s3cret", "other": "s3cret-2", longUser: "s3cret",
		"zoë": "s3cret-é", "josé": "s3cret-密码", "用户": "s3cret-ü", `o'neil "the" \, x=y`: `s3cret "q" \:`,
	}
	asApp = tenure.WithSASLDigest("app", "s3cret")
)

func saslOnly(user string) tenure.ACL {
	return tenure.ACL{Scheme: "sasl", ID: user, Perms: tenure.PermAll}
}

// onSASLServer runs tests on one real server that knows saslUsers. Only those that log in as
// "app" alone may run sideBySide. ZooKeeper 3.6.3 and 3.8.0 keep the name of whoever is logging
// in in one field for all connections, and so may check one user against another's password.
func onSASLServer(t *testing.T, cfg zkreal.Config, tests map[string]func(*fixture)) {
	t.Parallel()
	cfg.JAAS = zkreal.DigestLogin(saslUsers)
	env := suite.Private(t, cfg)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			own := *env
			own.Path += "-" + name
			test(newFixture(t, &own))
		})
	}
}

// sideBySide makes a test parallel. It gets a new fixture, whose time starts after that wait.
func sideBySide(test func(*fixture)) func(*fixture) {
	return func(f *fixture) {
		f.Parallel()
		test(newFixture(f.T, f.Env))
	}
}

func TestSASLWhereItIsRequired(t *testing.T) {
	onSASLServer(t, zkreal.Config{RequireSASL: true}, map[string]func(*fixture){
		"NamesAreTheIdentitiesOfACLs":       saslNamesAreIdentities,
		"WrongPassword":                     wrongPassword("refused our credentials"),
		"OtherCredentialsAreNotEnough":      otherCredentialsAreNotEnough,
		"GroupJoinIsRefused":                groupJoinIsRefused,
		"CutAtEachStep":                     sideBySide(cutAtEachSASLStep),
		"NewSessionAfterAnExpiry":           sideBySide(saslAfterAnExpiry),
		"CloseAfterACut":                    saslCloseAfterACut,
		"SessionFile":                       saslSessionFile,
		"RefusalAtAReconnectFreesTheLock":   sideBySide(refusalAtAReconnect),
		"FailedAttemptsShareOneSession":     failedAttemptsShareOneSession,
		"IdentityCountsTowardATxnsSize":     saslIdentityCounts,
		"IdentitiesOfSeveralSchemesCombine": identitiesCombine,
	})
}

// The refusal comes with a broken link, and either could be noticed first.
func groupJoinIsRefused(f *fixture) {
	for range 10 {
		f.is(errOf(f.session().Group(f.Path).Join(f.ctx, nil)), tenure.ErrNoAuth)
	}
}

func TestSASLWhereItIsOptional(t *testing.T) {
	ca := newCA(t)
	onSASLServer(t, zkreal.Config{TLS: ca}, map[string]func(*fixture){
		"WrongPassword": wrongPassword("refused our credentials"),
		"OverTLS": func(f *fixture) {
			addr, secure := f.Cluster.Servers[0].TLSAddr(), tenure.WithTLS(f.clientTLS(ca))
			f.acquire(f.ctx, f.connect(addr, secure, asApp, tenure.WithACL(saslOnly("app"))).Mutex(f.Path))
			f.is(errOf(f.session().Children(f.ctx, f.Path)), tenure.ErrNoAuth)
			f.is(errOf(tenure.Connect(f.ctx, addr, quiet, secure, tenure.WithSASLDigest("app", "wrong"))), tenure.ErrNoAuth)
		},
	})
}

func TestSASLWhereFailedClientsMayStay(t *testing.T) {
	onSASLServer(t, zkreal.Config{JVMFlags: []string{"-Dzookeeper.allowSaslFailedClients=true"}}, map[string]func(*fixture){
		"WrongPassword": wrongPassword("anonymous"),
		"RightPassword": func(f *fixture) { f.ok(f.session(asApp, tenure.WithACL(creatorOnly)).Mutex(f.Path).Do(f.ctx, noWork)) },
	})
}

func TestSASLWhereThereIsNone(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.says(f.refusedAtOnce(asApp), "anonymous", "does not offer DIGEST-MD5", "fips-mode=false")
		// Even a mechanism that overlooks the missing reply does not get an anonymous session.
		f.says(f.refusedAtOnce(tenure.WithSASL(mechanism(func(context.Context, string) ([]byte, step, error) {
			return nil, func([]byte) ([]byte, error) { return nil, nil }, nil
		}))), "anonymous")
	})
}

// refusedAtOnce returns Connect's ErrNoAuth, which must follow the first attempt.
func (f *fixture) refusedAtOnce(opts ...tenure.Option) error {
	f.Helper()
	network, book := proxy.New(nil), new(logBook)
	defer network.Close()
	var attempts atomic.Int32
	_, err := tenure.Connect(f.ctx, f.Addr(), append(opts, book.option(), tenure.WithDialer(func(ctx context.Context, _, addr string) (net.Conn, error) {
		if attempts.Add(1) > 1 {
			<-ctx.Done() // so only the first can have ended Connect
		}
		return network.Dial(ctx, "tcp", addr)
	}))...)
	f.is(err, tenure.ErrNoAuth)
	f.ok(f.ctx.Err())
	f.keepsSecrets(fmt.Sprintf("%v %+v %s", err, err, book))
	return err
}

func (f *fixture) keepsSecrets(text string) {
	f.Helper()
	if strings.Contains(text, secretMark) || strings.Contains(text, "response=") {
		f.Fatalf("a credential shows in: %s", text)
	}
}

func wrongPassword(says string) func(*fixture) {
	return func(f *fixture) {
		// The last has the user and the password the wrong way round.
		for user, password := range map[string]string{"app": "s3cret-wrong", "zoë": "s3cret-e", "nobody": "s3cret-of-nobody", "s3cret": "app"} {
			f.says(f.refusedAtOnce(tenure.WithSASLDigest(user, password)), says, "the user or the password is wrong")
		}
	}
}

func saslNamesAreIdentities(f *fixture) {
	stranger := f.session(tenure.WithSASLDigest("other", saslUsers["other"]))
	for user, password := range saslUsers {
		if user == "other" {
			continue
		}
		s := f.session(tenure.WithSASLDigest(user, password), tenure.WithACL(saslOnly(user)))
		path := fmt.Sprintf("%s-%.8x", f.Path, user)
		f.ok(f.acquire(f.ctx, s.Mutex(path, tenure.PersistentParents())).Release())
		f.is(stranger.Mutex(path).Do(f.ctx, noWork), tenure.ErrNoAuth)
	}
}

func otherCredentialsAreNotEnough(f *fixture) {
	err := f.session(tenure.WithDigestAuth("app", "s3cret")).Mutex(f.Path).Do(f.ctx, noWork)
	f.is(err, tenure.ErrNoAuth)
	f.says(err, "requires authentication")
}

func cutAtEachSASLStep(f *fixture) {
	book := new(logBook)
	s := f.session(asApp, tenure.WithACL(creatorOnly), book.option())
	claim, first := f.win(f.ctx, s.Election(f.Path))
	h, network := first, f.Proxy(s)
	// Each way there pass the handshake and two tokens.
	for n := 1; n <= 6; n++ {
		cut := network.CutAt(proxy.Nth(n, func(fr proxy.Frame) bool { return fr.Handshake || fr.Op == wire.OpSASL }))
		network.Disconnect()
		suite.Receive(f, "the cut", cut)
		f.ends(h, tenure.ErrSuspended)
		f.is(h.Release(), tenure.ErrSuspended)
		equal(f, "whether it counts as connected", s.Stats().Connected, false)
		f.Heal(s)
		h = f.await(claim)
		equal(f, "the token", h.Token(), first.Token())
		f.ok(h.Proclaim(f.ctx, "back"))
	}
	f.ok(s.Close())
	f.keepsSecrets(book.String())
}

func saslAfterAnExpiry(f *fixture) {
	rival := f.session(asApp).Election(f.Path)
	f.timeout = 4 * time.Second
	s := f.session(asApp, tenure.WithACL(creatorOnly))
	claim, first := f.win(f.ctx, s.Election(f.Path))
	f.cut(s)
	f.is(first.Release(), tenure.ErrSuspended)
	f.awaitLine(rival, 0)
	f.Heal(s)
	f.rises(first, f.await(claim))
}

func saslCloseAfterACut(f *fixture) {
	s := f.session(asApp)
	network := f.Proxy(s)
	f.acquire(f.ctx, s.Mutex(f.Path))
	reconnecting, _ := network.HoldUp(proxy.Reply(wire.OpSASL))
	network.Disconnect()
	suite.Receive(f, "the attempt to reconnect", reconnecting)
	f.ok(s.Close())
	f.acquire(f.ctx, f.session(asApp).Mutex(f.Path))
}

func saslSessionFile(f *fixture) {
	file, book := tenure.WithSessionFile(f.newFile()), new(logBook)
	s := f.session(asApp, file)
	f.acquire(f.ctx, s.Mutex(f.Path))
	f.abandon(s)
	_ = f.refusedAtOnce(tenure.WithSASLDigest("app", "s3cret-wrong"), file) // this must not lose the record
	f.ok(errOf(f.session(asApp, file, book.option()).Mutex(f.Path).TryAcquire(f.ctx)))
	book.await(f, "the last process's session is closed")
}

// Each refused attempt resumes the session first, and so could keep its nodes for ever.
func refusalAtAReconnect(f *fixture) {
	rival := f.session(asApp).Election(f.Path)
	var password atomic.Pointer[string]
	password.Store(new("s3cret"))
	f.timeout = 4 * time.Second
	book := new(logBook)
	s := f.session(book.option(), tenure.WithSASLDigestFunc(func() (string, string) { return "app", *password.Load() }))
	claim, first := f.win(f.ctx, s.Election(f.Path))
	waiter := f.queue(f.ctx, rival)

	password.Store(new("s3cret-wrong"))
	f.Proxy(s).Disconnect()
	f.ends(first, tenure.ErrSuspended)
	f.is(first.Release(), tenure.ErrSuspended)
	second := f.granted(waiter)
	book.await(f, "the user or the password is wrong")
	f.keepsSecrets(book.String())

	password.Store(new("s3cret"))
	f.ok(second.Release())
	f.ok(waiter.Close())
	f.rises(second, f.await(claim))
}

func failedAttemptsShareOneSession(f *fixture) {
	network := proxy.New(nil)
	f.Cleanup(network.Close)
	opened := make(chan int64, 4)
	network.AddHook(func(_ context.Context, fr proxy.Frame) proxy.Verdict {
		if fr.Op != wire.OpSASL || len(opened) == cap(opened) {
			return proxy.Pass
		}
		opened <- network.Session().Session
		return proxy.Disconnect
	})
	s := f.connect(f.Addr(), asApp, tenure.WithDialer(network.Dial))
	f.ok(s.Mutex(f.Path).Do(f.ctx, noWork))
	id := s.Stats().SessionID
	equal(f, "the sessions of the failed attempts", []int64{<-opened, <-opened, <-opened, <-opened}, []int64{id, id, id, id})
}

// saslPeer is a server that opens sessions, and answers each later frame with what
// answer makes of its xid and its body.
func (f *fixture) saslPeer(answer func(xid int32, request []byte) []byte) (addr string) {
	return f.listen(func(conn net.Conn) {
		_, _ = wire.ReadFrame(conn, wire.MaxHandshake)
		_, err := conn.Write(wire.Welcome{Timeout: time.Minute, Session: 1, Password: make([]byte, 16)}.Frame())
		for err == nil {
			var frame []byte
			frame, err = wire.ReadFrame(conn, 1<<20)
			if err == nil {
				_, err = conn.Write(answer(wire.NewDecoder(frame[4:]).Int32(), frame[4:]))
			}
		}
	})
}

func tokenReply(xid int32, token []byte) []byte {
	var e wire.Encoder
	e.Header(wire.Header{Xid: xid})
	e.Bytes(token)
	return e.Frame()
}

func TestSASLWithAPeerThatMisbehaves(t *testing.T) {
	f := inProcess(t)
	// It is longer than a handshake may be.
	challenge := []byte(`realm="r",charset=utf-8,algorithm=md5-sess,nonce="` + strings.Repeat("n", 1000) + `"`)
	for says, last := range map[string]func(xid int32, request []byte) []byte{
		"did not prove":       func(xid int32, _ []byte) []byte { return tokenReply(xid, []byte("rspauth=0123")) },
		"did not prove that":  func(xid int32, request []byte) []byte { return tokenReply(xid, request[12:]) },
		"not name=value":      func(xid int32, _ []byte) []byte { return tokenReply(xid, []byte(secretMark)) },
		"malformed frame":     func(xid int32, _ []byte) []byte { return reply(xid, wire.OK, 100) },
		"after the handshake": func(xid int32, _ []byte) []byte { return tokenReply(xid+1, nil) },
		"frame after the":     func(int32, []byte) []byte { return []byte(secretMark) },
		"throttled":           func(xid int32, _ []byte) []byte { return reply(xid, wire.Throttled) },
	} {
		addr := f.saslPeer(func(xid int32, request []byte) []byte {
			if len(request) <= 12 {
				return tokenReply(xid, challenge)
			}
			return last(xid, request)
		})
		err := f.refusal(addr, addr, asApp)
		f.says(err, says)
		f.keepsSecrets(err.Error())
	}
}

func saslIdentityCounts(f *fixture) {
	s := f.session(tenure.WithSASLDigest(longUser, saslUsers[longUser]), tenure.WithACL(creatorOnly))
	var ops []tenure.Op
	for i := range 2100 { // a small request, which the server would log as over 2 MiB
		ops = append(ops, tenure.OpCreate(fmt.Sprint(f.Path, "/", i), nil))
	}
	f.ok(s.Txn(f.ctx, tenure.OpCreate(f.Path, nil)))
	f.is(s.Txn(f.ctx, ops...), tenure.ErrTooLarge)
	f.ok(s.Txn(f.ctx, ops[:1000]...))
}

func digestOnly(user, password string) tenure.ACL {
	return tenure.ACL{Scheme: "digest", ID: zk.DigestACL(0, user, password)[0].ID, Perms: tenure.PermAll}
}

func identitiesCombine(f *fixture) {
	credential := []byte("b:2")
	second := tenure.WithAuth("digest", credential)
	clear(credential) // the option has a copy
	s := f.session(tenure.WithDigestAuth("a", "1"), second, asApp, tenure.WithAuth("digest", []byte("c:3")))
	f.cut(s)
	f.heal(s)
	stranger := f.session(tenure.WithSASLDigest("other", saslUsers["other"]))
	for i, acl := range []tenure.ACL{digestOnly("a", "1"), digestOnly("b", "2"), digestOnly("c", "3"), saslOnly("app")} {
		path := fmt.Sprint(f.Path, i)
		f.ok(f.session(asApp, tenure.WithACL(acl)).Txn(f.ctx, tenure.OpCreate(path, nil)))
		f.ok(s.Mutex(path).Do(f.ctx, noWork))
		f.is(stranger.Mutex(path).Do(f.ctx, noWork), tenure.ErrNoAuth)
	}
}

func TestAuthOfAnUnknownSchemeIsRefusedAtOnce(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.says(f.refusedAtOnce(tenure.WithDigestAuth("app", "s3cret"), tenure.WithAuth("token", []byte("s3cret"))), `scheme "token"`)
	})
}

func TestAuthCountsTowardATxnsSize(t *testing.T) {
	onBoth(t, func(f *fixture) {
		long := func(letter string) tenure.Option {
			return tenure.WithAuth("digest", []byte(strings.Repeat(letter, 5000)+":x"))
		}
		var ops []tenure.Op
		for i := range 250 {
			ops = append(ops, tenure.OpCreate(fmt.Sprint(f.Path, "/", i), nil))
		}
		f.Admin.Create(f.Path, "")
		f.is(f.session(long("a"), long("b"), tenure.WithACL(creatorOnly)).Txn(f.ctx, ops...), tenure.ErrTooLarge)
		f.ok(f.session(long("a"), tenure.WithACL(creatorOnly)).Txn(f.ctx, ops...))
	})
}

type (
	step      = func(reply []byte) ([]byte, error)
	mechanism func(ctx context.Context, server string) ([]byte, step, error)
)

func (m mechanism) Start(ctx context.Context, server string) ([]byte, step, error) {
	return m(ctx, server)
}

func TestBadSASLAndAuthOptionsAreRefused(t *testing.T) {
	inBubble(t, func(f *fixture) {
		long := strings.Repeat(secretMark, 1<<12)
		for target, opts := range map[error][]tenure.Option{
			tenure.ErrInvalidOption: {
				tenure.WithSASL(nil), tenure.WithSASLDigestFunc(nil), tenure.WithSASLDigest("", "s3cret"), tenure.WithSASLDigest("s3cret", ""),
				tenure.WithSASLDigest("a", "s3cret\xe9"), tenure.WithAuth("", []byte("s3cret")), tenure.WithAuth("sasl", []byte("s3cret")),
			},
			tenure.ErrTooLarge: {tenure.WithSASLDigest(long, "x"), tenure.WithAuth("token", []byte(long))},
			tenure.ErrNoAuth: {
				tenure.WithSASLDigestFunc(func() (string, string) { return "", "s3cret" }),
				tenure.WithSASL(mechanism(func(context.Context, string) ([]byte, step, error) { return nil, nil, nil })),
				tenure.WithSASL(mechanism(func(context.Context, string) ([]byte, step, error) { return nil, nil, tenure.ErrNoAuth })),
			},
		} {
			for _, opt := range opts {
				_, err := tenure.Connect(f.ctx, "a", quiet, noDial(f.T), opt)
				f.is(err, target)
				f.keepsSecrets(err.Error())
			}
		}
		f.ok(f.ctx.Err())
	})
}

func TestSASLMechanismThatWaitsOrFailsIsNamedAndOpensNoSession(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var starts atomic.Int32
		for says, start := range map[string]mechanism{
			"still waiting for its credentials": func(ctx context.Context, _ string) ([]byte, step, error) {
				<-ctx.Done()
				return nil, nil, ctx.Err()
			},
			"no ticket for zk:2181": func(_ context.Context, server string) ([]byte, step, error) {
				starts.Add(1)
				return nil, nil, errors.New("no ticket for " + server)
			},
		} {
			ctx, cancel := context.WithTimeout(f.ctx, time.Second)
			defer cancel()
			begun := time.Now()
			_, err := tenure.Connect(ctx, "zk", quiet, noDial(f.T), tenure.WithSASL(start))
			f.is(err, context.DeadlineExceeded)
			f.says(err, says)
			equal(f, "the time taken", time.Since(begun), time.Second)
		}
		equal(f, "whether it tried again", starts.Load() > 1, true)
	})
}
