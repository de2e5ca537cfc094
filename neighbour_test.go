package tenure_test

import (
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure"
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
		book := new(logBook)
		s := f.session(book.option())
		f.sequential(f.Path, "lock-", zk.FlagEphemeral)
		f.Admin.Create(f.Path+"-plain/config", "") // an ordinary child is no contender
		for range 3 {
			f.ok(s.Mutex(f.Path).Do(f.ctx, noWork))
			f.ok(s.Mutex(f.Path+"-plain").Do(f.ctx, noWork))
		}
		f.warnedOnce(s, book, "unknown client")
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
