package api

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/wire"
)

// These tests are of nodes that others leave under a lock's path.

// otherStem starts the name of another client's contender.
const otherStem = "_c_00000000-0000-4000-8000-000000000000"

// sequential makes a numbered node with the ID "other", and its parent if need be.
func (f *fixture) sequential(dir, prefix string, flags int32) (node string) {
	f.Helper()
	if !f.Admin.Exists(dir) {
		f.Admin.Create(dir, "")
	}
	node, err := f.Admin.Conn().Create(dir+"/"+prefix, []byte("other"), flags|zk.FlagSequence, zk.WorldACL(zk.PermAll))
	f.ok(err)
	return node
}

// contender puts another client's node in line. marker is such as "-lock-".
func (f *fixture) contender(dir, marker string) (node string) {
	f.Helper()
	return f.sequential(dir, otherStem+marker, zk.FlagEphemeral)
}

// warnedOnce closes s, and checks that its only warning has text and names the path.
func (f *fixture) warnedOnce(s *tenure.Session, book *logBook, text string) {
	f.Helper()
	book.await(f, text)
	f.ok(s.Close())
	_, warning, _ := strings.Cut(book.String(), "level=WARN")
	warning, _, _ = strings.Cut(warning, "\n")
	if book.count("level=WARN") != 1 || !strings.Contains(warning, " path="+f.Path) {
		f.Fatalf("want one warning, about %s, in:\n%s", f.Path, book)
	}
}

func TestMutexOnASemaphoresPathWarnsOnce(t *testing.T) {
	onBoth(t, func(f *fixture) {
		book := new(logBook)
		s := f.session(book.option())
		f.acquire(f.ctx, f.session().Semaphore(f.Path, 1))
		for range 3 {
			f.ok(s.Mutex(f.Path).Do(f.ctx, noWork))
		}
		f.warnedOnce(s, book, "different recipes share a path")
	})
}

func TestNodeOfAnUnknownClientWarnsOnce(t *testing.T) {
	onBoth(t, func(f *fixture) {
		for _, prefix := range []string{"lock-", ""} {
			book, path := new(logBook), f.Path+"/in"+prefix
			s := f.session(book.option())
			for i := range 20 {
				f.Admin.Create(fmt.Sprintf("%s/%010d", path, 5000+i), "a key")
			}
			f.sequential(path, prefix, zk.FlagEphemeral)
			for range 3 {
				f.ok(s.Mutex(path).Do(f.ctx, noWork))
			}
			f.warnedOnce(s, book, "unknown client")
		}
	})
}

func TestOrdinaryKeysGetNoWarningAndCostFewRequests(t *testing.T) {
	onBoth(t, func(f *fixture) {
		for _, name := range []string{"config", "42", "1234567890", "0000000000", "0000000007", "order-0000000001"} {
			f.Admin.Create(f.Path+"/"+name, "")
		}
		book := new(logBook)
		s := f.session(book.option())
		var looks atomic.Int32
		f.Proxy(s).AddHook(func(_ context.Context, fr proxy.Frame) proxy.Verdict {
			if proxy.Request(wire.OpExists)(fr) {
				looks.Add(1)
			}
			return proxy.Pass
		})
		for range 3 {
			f.ok(s.Mutex(f.Path).Do(f.ctx, noWork))
		}
		f.ok(s.Close())
		equal(f, "warnings", book.count("WARN"), 0)
		equal(f, "looks at the padded keys", looks.Load(), 3)
	})
}

func TestPersistentContenderWarnsOnce(t *testing.T) {
	onBoth(t, func(f *fixture) {
		book := new(logBook)
		s := f.session(book.option())
		node := f.sequential(f.Path, otherStem+"-lock-", 0)
		first := f.queue(f.ctx, s.Mutex(f.Path))
		book.await(f, "persistent")
		f.ok(first.Close())

		second := f.queue(f.ctx, s.Mutex(f.Path))
		f.Admin.Set(node, "read again")
		f.waits(s, second)
		f.Admin.Delete(node)
		f.ok(f.granted(second).Release())
		f.warnedOnce(s, book, "persistent")
	})
}
