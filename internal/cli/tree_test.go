//go:build unix

package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkserver"
	"github.com/tenure-go/tenure/internal/wire"
)

// lead takes the lock at path, and waits until watch -r has shown that.
func lead(t *testing.T, s *tenure.Session, watcher *process, path string) *tenure.Hold {
	t.Helper()
	hold := acquire(t, s.Mutex(path, tenure.WithID("x"), tenure.PersistentParents()))
	watcher.out.await(t, fmt.Sprintf("  %s  x leads with token %d\n", path, hold.Token()))
	return hold
}

func TestRecursiveWatchFindsLocksThatAppearLater(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		s, root := env.Connect(t), env.Path+"/root"
		link, addr := behindProxy(t, env)
		sent := link.Record()
		watcher := start(t, addr, "watch", "-r", root)
		suite.Eventually(t, "a look at the missing path", func() bool { return len(sent.Frames(proxy.Reply(wire.OpChildren))) > 0 })

		lead(t, s, watcher, root)
		env.Admin.Create(root+"/config/value", "no lock")
		lead(t, s, watcher, root+"/a")
		for range 2 { // the second time, the path has been removed and is made again
			hold := lead(t, s, watcher, root+"/a/b/c/d")
			suite.Must(t, hold.Release())
			env.Admin.DeleteAll(root + "/a/b")
			watcher.out.await(t, root+"/a/b/c/d  no leader\n$")
		}
		link.Disconnect()
		lead(t, s, watcher, root+"/config/value/lock")
		if text := watcher.out.String(); strings.Count(text, "\n") != 7 {
			t.Errorf("want a line for each of 5 grants and 2 releases, got:\n%s", text)
		}
		if listed := sent.Frames(func(f proxy.Frame) bool { return f.Op == wire.OpChildren && strings.Contains(f.Path, "-lock-") }); len(listed) > 0 {
			t.Errorf("it descended into the contender %s", listed[0].Path)
		}

		start(t, env.Addr(), "watch", "-r", "--json", root).out.await(t, `"path":"`+root+`/a","leader":\{[^}]*"id":"x"`)
		watcher.send(syscall.SIGTERM)
		watcher.exits(128 + 15)
	})
}

func TestRecursiveWatchAtRestReadsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		env := suite.InMemory(t, zkserver.Config{})
		env.Admin.Create(env.Path+"/a/b", "")
		env.Admin.Create(env.Path+"/gone/too", "")
		s := env.Connect(t)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		done := make(chan error, 1)
		go func() { done <- (&invocation{path: env.Path, recursive: true}).watchTree(ctx, s) }()
		time.Sleep(time.Second)
		env.Admin.DeleteAll(env.Path + "/gone")
		time.Sleep(time.Minute)

		sent := env.Proxy(s).Record()
		time.Sleep(5 * time.Minute)
		for _, f := range sent.Requests() {
			if f.Op != wire.OpMulti {
				t.Fatalf("at rest it sent %+v", f)
			}
		}
		cancel()
		if err := <-done; !errors.Is(err, context.Canceled) {
			t.Errorf("it ended with %v", err)
		}
	})
}

func TestRecursiveWatchSaysWhatItCannotFollow(t *testing.T) {
	onBoth(t, func(t *testing.T, env *suite.Env) {
		s := env.Connect(t)
		env.Admin.Create(env.Path+"/app/open", "")
		_, err := env.Admin.Conn().Create(env.Path+"/app/secret", nil, 0, zk.WorldACL(zk.PermAll&^zk.PermRead))
		suite.Must(t, err)
		t.Cleanup(func() { env.Admin.Delete(env.Path + "/app/secret") })

		watcher := start(t, env.Addr(), "watch", "-r", env.Path)
		watcher.err.await(t, "below "+env.Path+"/app will not be noticed")
		lead(t, s, watcher, env.Path+"/app")
		hold := lead(t, s, watcher, env.Path+"/app/open/new")

		top := start(t, env.Addr()+env.Path, "watch", "-r", "/")
		top.err.await(t, "below / will not be noticed")
		top.out.await(t, fmt.Sprintf("  /app/open/new  x leads with token %d\n", hold.Token()))

		start(t, env.Addr(), "watch", "-r", env.Path+"/app/secret").exits(exitFailure, "secret")
		start(t, env.Addr(), "watch", "-r", env.Path+"//").exits(exitUsage)
	})
}
