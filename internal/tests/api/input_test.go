package api

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
)

// noDial is for a Connect that must fail before it dials.
func noDial(t *testing.T) tenure.Option {
	return tenure.WithDialer(func(_ context.Context, _, addr string) (net.Conn, error) {
		t.Errorf("dialled %s", addr)
		return nil, errors.New("refused")
	})
}

func TestConnectStringReachesTheDialerUnresolved(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var dialled []string
		s, err := tenure.Connect(f.ctx, "zk://a:2181, b,[::1]/app/\n", quiet, tenure.WithDialer(func(ctx context.Context, network, addr string) (net.Conn, error) {
			dialled = append(dialled, network+" "+addr)
			if len(dialled) < 3 {
				return nil, errors.New("refused")
			}
			return f.Dial(ctx, network, addr)
		}))
		f.ok(err)
		defer s.Close()
		equal(f, "the dials", slices.Sorted(slices.Values(dialled)), []string{"tcp [::1]:2181", "tcp a:2181", "tcp b:2181"})
		h := f.acquire(f.ctx, s.Mutex("/lock"))
		equal(f, "whether the node is under the chroot", f.Admin.Exists("/app"+h.Node()), true)
	})
}

func TestConnectRefusesBadArgumentsAtOnce(t *testing.T) {
	inBubble(t, func(f *fixture) {
		for servers, text := range map[string]string{
			"": "empty", "a:x": `"x"`, "a:99999": `"99999"`, "http://a:2181": `"http://"`, "a/x,b/y": "two different chroots",
			"a/app;b/app": `";"`, "a/app b/app": `" b"`, "a,b/app;serviceDiscoveryMode=zooKeeper": `";"`,
		} {
			_, err := tenure.Connect(f.ctx, servers, noDial(f.T))
			f.is(err, tenure.ErrInvalidOption)
			f.says(err, text)
		}
		for text, opts := range map[string][]tenure.Option{
			"nil":                {nil},
			"WithSessionTimeout": {tenure.WithSessionTimeout(0), tenure.WithSessionTimeout(-time.Second)},
			"WithLogger":         {tenure.WithLogger(nil)},
			"WithDialer":         {tenure.WithDialer(nil)},
			"WithTLS":            {tenure.WithTLS(nil)},
			"WithTLSFunc":        {tenure.WithTLSFunc(nil)},
			"WithDigestAuth":     {tenure.WithDigestAuth("", "x"), tenure.WithDigestAuth("a:b", "x")},
			"WithACL":            {tenure.WithACL(), tenure.WithACL(tenure.ACL{Perms: 1}), tenure.WithACL(tenure.ACL{Scheme: "auth", Perms: 32})},
		} {
			for _, opt := range opts {
				_, err := tenure.Connect(f.ctx, "a", noDial(f.T), opt)
				f.is(err, tenure.ErrInvalidOption)
				f.says(err, text)
			}
		}
		long := strings.Repeat("x", 1<<20)
		for _, opt := range []tenure.Option{tenure.WithDigestAuth("a", long), tenure.WithACL(tenure.ACL{Scheme: "digest", ID: long})} {
			f.is(errOf(tenure.Connect(f.ctx, "a", noDial(f.T), opt)), tenure.ErrTooLarge)
		}
	})
}

func TestOversizedConnectStringIsNotQuotedWhole(t *testing.T) {
	inBubble(t, func(f *fixture) {
		long := strings.Repeat("x", 4<<10)
		for servers, tooLarge := range map[string]bool{"a/" + long: true, "a/@" + long: true, "a:" + long: false, long + "!": false} {
			_, err := tenure.Connect(f.ctx, servers, noDial(f.T))
			f.is(err, tenure.ErrInvalidOption)
			equal(f, "whether it is ErrTooLarge", errors.Is(err, tenure.ErrTooLarge), tooLarge)
			equal(f, "whether the message is short", len(err.Error()) < 400, true)
		}
	})
}

func TestChrootThatJavaReadsDifferentlyGivesOneWarning(t *testing.T) {
	onBoth(t, func(f *fixture) {
		a, chroot := f.Addr(), f.Path+"/my app"
		for servers, warnings := range map[string]int{
			a + chroot + "," + a + chroot: 1, a + chroot + "," + a: 1, a + "," + a + chroot: 0, "zk://" + a + "," + a + chroot: 0,
		} {
			book := new(logBook)
			s, err := tenure.Connect(f.ctx, servers, tenure.WithSessionTimeout(f.timeout), book.option())
			f.ok(err)
			defer s.Close()
			h := f.acquire(f.ctx, s.Mutex("/lock"))
			equal(f, "whether the node is under the chroot", f.Admin.Exists(chroot+h.Node()), true)
			book.await(f, "connected")
			equal(f, "warnings for "+servers, book.count(`level=WARN msg="tenure: Java clients`), warnings)
			f.ok(h.Release())
		}
	})
}

func TestFailureToReachAnIPv6AddressWithAPortSuggestsBrackets(t *testing.T) {
	inBubble(t, func(f *fixture) {
		refuse := tenure.WithDialer(func(context.Context, string, string) (net.Conn, error) { return nil, errors.New("refused") })
		for servers, suggests := range map[string]bool{"::1:2181": true, "a, ::1:2181/app": true, "::1": false, "[::1:2181]": false, "fe80::1:abcd": false, "10.0.0.1:2181": false} {
			ctx, cancel := context.WithTimeout(f.ctx, time.Second)
			_, err := tenure.Connect(ctx, servers, quiet, refuse)
			cancel()
			f.is(err, context.DeadlineExceeded)
			equal(f, "whether the error suggests brackets for "+servers, strings.Contains(err.Error(), "brackets"), suggests)
			equal(f, "whether it shows them", strings.Contains(err.Error(), "[::1]:2181"), suggests || servers == "::1")
		}
	})
}

// lockErrors returns the error of every call on l.
func (f *fixture) lockErrors(l *tenure.Lock) []error {
	return []error{errOf(l.Join(f.ctx)), errOf(l.Acquire(f.ctx)), errOf(l.TryAcquire(f.ctx)), l.Do(f.ctx, noWork), errOf(l.Participants(f.ctx))}
}

// electionErrors returns the error of every call on e.
func (f *fixture) electionErrors(e *tenure.Election) []error {
	return []error{errOf(e.Join(f.ctx)), e.Run(f.ctx, noWork), errOf(e.Leader(f.ctx)), errOf(e.Participants(f.ctx)), errOf(e.Observe(f.ctx)), e.Transfer(f.ctx, "id")}
}

// groupErrors returns the error of every call on g.
func (f *fixture) groupErrors(g *tenure.Group) []error {
	return []error{errOf(g.Join(f.ctx, nil)), errOf(g.Members(f.ctx)), errOf(g.Observe(f.ctx))}
}

func (f *fixture) allSay(errs []error, target error, text string) {
	f.Helper()
	for _, err := range errs {
		f.is(err, target)
		f.says(err, text)
	}
}

func TestBadPathIsRefusedByEveryCallWithNoRequest(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		sent := f.Proxy(s).Record()
		for path, cause := range map[string]string{
			"": "empty", "locks/a": "start with /", "/locks//a": "empty name", "/locks/a/": "end with /", "/a/../b": `".."`,
			"/": "root", "/zookeeper/x": "reserved", "/a\x00": "U+0000", "/🔒": "U+1F512",
		} {
			_, _, err := s.Get(f.ctx, path)
			f.allSay(slices.Concat(
				[]error{err, s.Revoke(f.ctx, path), s.Evict(f.ctx, path), s.Txn(f.ctx, put(path, "")), errOf(s.Watch(f.ctx, path))},
				f.lockErrors(s.Mutex(path)), f.lockErrors(s.Semaphore(path, 1)), f.lockErrors(s.RWMutex(path).Reader()),
				f.lockErrors(tenure.MultiLock(s.Mutex("/a"), s.Mutex(path))), f.electionErrors(s.Election(path)), f.groupErrors(s.Group(path)),
			), tenure.ErrInvalidPath, cause)
		}
		f.is(errOf(s.Children(f.ctx, "locks")), tenure.ErrInvalidPath)
		equal(f, "requests", len(sent.Requests()), 0)
	})
}

func TestSenselessOptionIsReportedByEveryCall(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s, p := f.session(), f.Path
		for text, locks := range map[string][]*tenure.Lock{
			"SingleTerm":         {s.Mutex(p, tenure.SingleTerm())},
			"LatchLayout":        {s.RWMutex(p, tenure.LatchLayout()).Writer()},
			"Reentrant":          {s.Semaphore(p, 2, tenure.Reentrant())},
			"leases":             {s.Semaphore(p, 0), s.Semaphore(p, -1)},
			"WithGrace":          {s.Mutex(p, tenure.WithGrace(0)), s.Mutex(p, tenure.WithGrace(-1))},
			"WithMaxWait":        {s.Mutex(p, tenure.WithMaxWait(0)), s.Mutex(p, tenure.WithMaxWait(-1))},
			"WithPriority":       {s.Mutex(p, tenure.WithPriority(1))},
			"Preempt":            {s.Semaphore(p, 1, tenure.Preempt(0))},
			"reserved":           {s.Mutex(p, tenure.WithID("__REVOKE__"))},
			"nil":                {s.Mutex(p, nil), tenure.MultiLock(s.Mutex(p), nil)},
			"at least one":       {tenure.MultiLock(), tenure.MultiLock(tenure.MultiLock())},
			"two locks":          {tenure.MultiLock(s.Mutex(p), s.Mutex("/z"), s.Semaphore(p, 1))},
			"different sessions": {tenure.MultiLock(s.Mutex("/z"), f.mutex())},
		} {
			for _, l := range locks {
				f.allSay(f.lockErrors(l), tenure.ErrInvalidOption, text)
			}
		}
		for text, elections := range map[string][]*tenure.Election{
			"Reentrant":          {s.Election(p, tenure.Reentrant())},
			"WithMaxWait":        {s.Election(p, tenure.WithMaxWait(time.Second))},
			"from -1000 to 1000": {s.Election(p, tenure.WithPriority(1001)), s.Election(p, tenure.WithPriority(-1001))},
			"negative":           {s.Election(p, tenure.Preempt(-1))},
			"Preempt":            {s.Election(p, tenure.Preempt(0), tenure.LatchLayout()), s.Election(p, tenure.LatchLayout(), tenure.Preempt(0))},
		} {
			for _, e := range elections {
				f.allSay(f.electionErrors(e), tenure.ErrInvalidOption, text)
			}
		}
		for _, opt := range []tenure.ClaimOption{
			tenure.WithGrace(1), tenure.WithMaxWait(1), tenure.Reentrant(), tenure.SingleTerm(), tenure.LatchLayout(),
			tenure.TolerateReconnects(), tenure.WithPriority(1), tenure.Preempt(0), tenure.YieldOnRevoke(),
		} {
			f.allSay(f.groupErrors(s.Group(p, opt)), tenure.ErrInvalidOption, "a group")
		}
		f.allSay([]error{s.Mutex(p).Do(f.ctx, nil), s.Election(p).Run(f.ctx, nil)}, tenure.ErrInvalidOption, "nil")
	})
}

func TestOrdinaryTextWorksInPathsAndIDs(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		for name, id := range map[string]string{"订单": "🔒", "a b": "\x00\xff", "..a": "", "%s": "%d"} {
			lock := s.Mutex(f.Path+"/"+name, tenure.WithID(id))
			f.nodeStays(f.acquire(f.ctx, lock))
			f.lineIs(lock, id+"*")
		}
	})
}

func TestLimitsRefuseAtOnceAndWhatIsWithinThemWorks(t *testing.T) {
	onBoth(t, func(f *fixture) {
		const maxPath, maxID, maxTxn = 4 << 10, 64 << 10, 1_000_000
		path, id := f.Path+"/"+strings.Repeat("p", maxPath-len(f.Path)-1), strings.Repeat("i", maxID)
		s := f.ConnectString(f, f.Addr()+path, f.options(nil)...) // the longest chroot too
		lock := s.Semaphore(path, 1, tenure.WithID(id))
		h := f.acquire(f.ctx, lock)
		f.ok(h.Proclaim(f.ctx, id))
		equal(f, "the ID's length", len(f.line(lock)[0].ID), maxID)
		f.ok(s.Revoke(f.ctx, h.Node()))

		f.allSay(f.lockErrors(s.Mutex(path+"p")), tenure.ErrTooLarge, "4096")
		f.allSay(append(f.lockErrors(s.Mutex("/a", tenure.WithID(id+"i"))), h.Proclaim(f.ctx, id+"i")), tenure.ErrTooLarge, "65536")
		f.allSay([]error{
			h.Txn(f.ctx, tenure.OpCreate("/data", make([]byte, maxTxn))),
			h.Txn(f.ctx, slices.Repeat([]tenure.Op{tenure.OpSet("/data", nil, -1)}, maxTxn/maxPath)...),
		}, tenure.ErrTooLarge, "1000000")

		// The rest is for the paths, which the transaction has three of.
		data := bytes.Repeat([]byte("d"), maxTxn-3*maxPath-200)
		f.ok(h.Txn(f.ctx, tenure.OpCreate("/data", data)))
		got, _, err := s.Get(f.ctx, "/data")
		f.ok(err)
		equal(f, "whether the data came back", bytes.Equal(got, data), true)
		f.ok(h.Release())
		equal(f, "suspensions", s.Stats().Suspensions, 0)
	})
}

// A set's answer is larger than its request.
func TestTxnOfManySmallOpsLeavesTheSessionUnharmed(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		h := f.acquire(f.ctx, s.Mutex(f.Path+"/lock"))
		f.ok(h.Txn(f.ctx, slices.Repeat([]tenure.Op{tenure.OpSet(f.Path, nil, -1)}, 2000)...))
		f.holds(s, f.Path, "", 2000)
		f.ok(h.Release())
	})
}
