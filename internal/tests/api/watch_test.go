package api

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
)

func (f *fixture) watch(ctx context.Context, s *tenure.Session, path string) <-chan tenure.Event {
	f.Helper()
	values, err := s.Watch(ctx, path)
	f.ok(err)
	return values
}

func (f *fixture) nextValueIs(values <-chan tenure.Event, data string, version int32) {
	f.Helper()
	equal(f, "the value", f.expect(values, tenure.DataChanged).Value, &tenure.Value{Data: []byte(data), Version: version})
}

func (f *fixture) nextValueIsMissing(values <-chan tenure.Event) {
	f.Helper()
	equal(f, "the value", f.expect(values, tenure.DataChanged).Value, nil)
}

func TestWatchGivesThePresentValueAndThenEachChange(t *testing.T) {
	onBoth(t, func(f *fixture) {
		f.Admin.Create(f.Path, "old")
		f.Admin.Set(f.Path, "present")
		ctx, end := f.scope()
		values := f.watch(ctx, f.session(), f.Path)
		f.nextValueIs(values, "present", 1)
		f.Admin.Create(f.Path+"/child", "") // this is no change to the value
		f.Admin.Set(f.Path, "present")
		f.nextValueIs(values, "present", 2)
		f.Admin.Set(f.Path, "")
		f.nextValueIs(values, "", 3)
		end()
		f.expect(values, closed)
	})
}

func TestWatchFollowsANodeThatComesAndGoes(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, node := f.ConnectString(f, f.Addr()+f.Path, f.options(nil)...), f.Path+"/a/b"
		values := f.watch(f.ctx, s, "/a/b")
		first := f.expect(values, tenure.DataChanged)
		equal(f, "the path", first.Path, "/a/b")
		equal(f, "the value", first.Value, nil)
		for range 2 {
			f.Admin.Create(node, "x")
			f.nextValueIs(values, "x", 0)
			f.Admin.DeleteAll(f.Path)
			f.nextValueIsMissing(values)
		}

		// A node that is remade in one step is new, though it looks the same.
		f.Admin.Create(node, "x")
		f.nextValueIs(values, "x", 0)
		f.ok(s.Txn(f.ctx, tenure.OpDelete("/a/b", -1), put("/a/b", "x")))
		value := f.expect(values, tenure.DataChanged).Value
		if value == nil { // the watcher may tell of the deletion first
			value = f.expect(values, tenure.DataChanged).Value
		}
		equal(f, "the remade value", value, &tenure.Value{Data: []byte("x")})
		f.ok(s.Close())
		f.expect(values, closed)
		f.is(errOf(s.Watch(f.ctx, "/a/b")), tenure.ErrClosed)
	})
}

func TestWatchNeverGoesBackToAnOlderValue(t *testing.T) {
	onBoth(t, func(f *fixture) {
		const writes = 100
		s, writer := f.session(), f.session()
		f.Admin.Create(f.Path, "0")
		values := f.watch(f.ctx, s, f.Path)
		written := f.start(func() (err error) {
			for i := 1; i <= writes && err == nil; i++ {
				err = writer.Txn(f.ctx, put(f.Path, strconv.Itoa(i)))
				if i == writes/2 {
					f.Proxy(s).Disconnect()
				}
			}
			return err
		})
		for last := int32(-1); last < writes; {
			value := f.expect(values, tenure.DataChanged).Value
			if value.Version <= last || string(value.Data) != strconv.Itoa(int(value.Version)) {
				f.Fatalf("got %q at version %d, after version %d", value.Data, value.Version, last)
			}
			last = value.Version
		}
		f.ok(written())
	})
}

func TestWatchCatchesUpAfterACutAndAnExpiry(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		f.Admin.Create(f.Path, "a")
		values := f.watch(f.ctx, s, f.Path)
		f.nextValueIs(values, "a", 0)

		f.cut(s)
		f.Admin.Set(f.Path, "skipped")
		f.Admin.Set(f.Path, "b")
		late := f.watch(f.ctx, s, f.Path)
		f.heal(s)
		f.nextValueIs(values, "b", 2)
		f.nextValueIs(late, "b", 2)

		f.cut(s)
		f.Expire(s)
		f.Admin.Delete(f.Path)
		f.heal(s)
		f.nextValueIsMissing(values)
		f.Admin.Create(f.Path, "c")
		f.nextValueIs(values, "c", 0)

		// A break in which nothing changes gives no event.
		f.cut(s)
		f.heal(s)
		f.nextValueIs(f.watch(f.ctx, s, f.Path), "c", 0)
		f.Admin.Set(f.Path, "d")
		f.nextValueIs(values, "d", 1)
	})
}

func TestWatchEndsWhenItsNodeCannotBeRead(t *testing.T) {
	inBubbleAndOnReal(t, func(f *fixture) {
		s := f.session()
		f.Admin.Create(f.Path, "a")
		values := f.watch(f.ctx, s, f.Path)
		f.nextValueIs(values, "a", 0)
		f.findsOut(s, func() {
			f.allow(f.Path, allButRead)
			f.Admin.Set(f.Path, "secret")
		}, func() { f.is(f.expect(values, tenure.Ended).Err, tenure.ErrNoAuth) })
		f.expect(values, closed)
		f.is(errOf(s.Watch(f.ctx, f.Path)), tenure.ErrNoAuth)

		f.allow(f.Path, tenure.PermAll)
		f.nextValueIs(f.watch(f.ctx, s, f.Path), "secret", 1)
	})
}

func TestTwoWatchersOfANodeAreIndependent(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		f.Admin.Create(f.Path, "a")
		ctx, end := f.scope()
		first := f.watch(ctx, s, f.Path)
		f.expect(first, tenure.DataChanged).Value.Data[0] = 'z' // each has its own copy
		second := f.watch(f.ctx, s, f.Path)
		f.nextValueIs(second, "a", 0)

		f.Admin.Set(f.Path, "b")
		f.nextValueIs(first, "b", 1)
		f.nextValueIs(second, "b", 1)
		end()
		f.expect(first, closed)
		f.Admin.Set(f.Path, "c")
		f.nextValueIs(second, "c", 2)
	})
}

func TestUnreadWatchDropsOldValuesAndKeepsTheLatest(t *testing.T) {
	inBubble(t, func(f *fixture) {
		const writes = 300
		s := f.session()
		f.Admin.Create(f.Path, "")
		values := f.watch(f.ctx, s, f.Path)
		for range writes {
			f.Admin.Set(f.Path, "x")
			pass(time.Millisecond)
		}
		f.onlyBeats(s)

		read := 0
		for next := int32(0); next <= writes; read++ {
			ev := f.expect(values, tenure.DataChanged)
			equal(f, "the version", ev.Value.Version, next+int32(ev.Missed))
			next = ev.Value.Version + 1
		}
		equal(f, "whether the backlog was bounded", read < writes/2, true)
		equal(f, "dropped events", s.Stats().DroppedEvents, int64(1+writes-read))
	})
}
