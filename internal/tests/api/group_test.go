package api

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

func (f *fixture) enrol(s *tenure.Session, id, data string) *tenure.Membership {
	f.Helper()
	m, err := s.Group(f.Path, tenure.WithID(id)).Join(f.ctx, []byte(data))
	f.ok(err)
	return m
}

// roster writes members as "a=1 b=2".
func roster(members []tenure.Member) string {
	var words []string
	for _, m := range members {
		words = append(words, m.ID+"="+string(m.Data))
	}
	return strings.Join(words, " ")
}

func (f *fixture) members(g *tenure.Group) []tenure.Member {
	f.Helper()
	members, err := g.Members(f.ctx)
	f.ok(err)
	return members
}

func (f *fixture) membersAre(g *tenure.Group, want string) {
	f.Helper()
	equal(f, "the members", roster(f.members(g)), want)
}

func (f *fixture) nextMembersAre(changes <-chan tenure.Event, want string) {
	f.Helper()
	equal(f, "the members announced", roster(f.expect(changes, tenure.MembersChanged).Members()), want)
}

func TestMembersAreEphemeralNodesAndAreSortedByID(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, g := f.session(), f.session().Group(f.Path)
		f.membersAre(g, "")
		f.enrol(s, "m", "1")
		f.enrol(f.session(), "z", "")
		f.enrol(s, "aa", "3")
		f.membersAre(g, "aa=3 m=1 z=")

		data, stat := f.Admin.Get(f.Path + "/aa")
		equal(f, "the node's owner", stat.EphemeralOwner, s.Stats().SessionID)
		equal(f, "the first member", f.members(g)[0], tenure.Member{ID: "aa", Data: []byte(data), Joined: time.UnixMilli(stat.Ctime)})
	})
}

func TestUpdateReturnsOnceTheServerHasTheData(t *testing.T) {
	onBoth(t, func(f *fixture) {
		g, m := f.session().Group(f.Path), f.enrol(f.session(), "a", "1")
		for _, data := range []string{"2", "2", "", "3"} {
			f.ok(m.Update(f.ctx, []byte(data)))
			f.membersAre(g, "a="+data)
		}
		ctx, end := f.scope()
		end()
		f.is(m.Update(ctx, []byte("cancelled")), context.Canceled, errScope)
		f.membersAre(g, "a=3")

		f.ok(m.Close())
		f.expect(m.Events(), tenure.Queued, closed) // one node served throughout
		f.is(m.Update(f.ctx, nil), tenure.ErrClosed)
	})
}

func TestMembershipEndsWithCloseItsScopeOrItsSession(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, g := f.session(), f.session().Group(f.Path)
		ctx, end := f.scope()
		scoped, err := s.Group(f.Path, tenure.WithID("a")).Join(ctx, nil)
		f.ok(err)
		closing, last := f.enrol(s, "b", ""), f.enrol(s, "c", "")
		f.ok(scoped.Err())

		end()
		suite.Receive(f, "the end", scoped.Done())
		f.is(scoped.Err(), errScope)
		f.membersAre(g, "b= c=")
		for range 2 {
			f.ok(closing.Close())
			f.ok(closing.Err())
		}
		f.membersAre(g, "c=")

		f.ok(s.Shutdown(f.ctx))
		suite.Receive(f, "the end", last.Done())
		f.is(last.Err(), tenure.ErrClosed)
		f.membersAre(g, "")
		f.is(errOf(s.Group(f.Path).Join(f.ctx, nil)), tenure.ErrClosed)
	})
}

func TestGroupObserverFollowsJoinsUpdatesAndLeaves(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, others := f.session(), f.session()
		g := s.Group(f.Path)
		ctx, end := f.scope()
		changes, err := g.Observe(ctx)
		f.ok(err)
		f.nextMembersAre(changes, "")
		b := f.enrol(others, "b", "1")
		f.nextMembersAre(changes, "b=1")
		a := f.enrol(s, "a", "1")
		f.nextMembersAre(changes, "a=1 b=1")
		f.ok(b.Update(f.ctx, []byte("2")))
		f.nextMembersAre(changes, "a=1 b=2")

		late, err := g.Observe(f.ctx)
		f.ok(err)
		first := f.expect(late, tenure.MembersChanged)
		first.Members()[0].Data[0] = 'z' // each call returns a copy
		equal(f, "a late observer's first members", first.Members(), f.members(g))
		equal(f, "the path", first.Path, f.Path)

		f.ok(a.Close())
		f.nextMembersAre(changes, "b=2")
		f.cut(s)
		f.ok(b.Update(f.ctx, []byte("3")))
		f.enrol(others, "c", "1")
		f.Expire(s)
		f.Heal(s)
		f.nextMembersAre(changes, "b=3 c=1")
		end()
		f.expect(changes, closed)
	})
}

func TestMemberReturnsAfterAnExpiryWithItsLatestData(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, g := f.session(), f.session().Group(f.Path)
		m := f.enrol(s, "a", "1")
		f.ok(m.Update(f.ctx, []byte("2")))
		f.Expire(s)
		f.expect(m.Events(), tenure.Queued, tenure.Suspended, tenure.Lost, tenure.Reconnected, tenure.Queued)
		f.membersAre(g, "a=2")

		f.cut(s)
		f.Expire(s)
		f.membersAre(g, "")
		update := f.start(func() error { return m.Update(f.ctx, []byte("3")) })
		f.Heal(s)
		f.ok(update())
		f.membersAre(g, "a=3")
	})
}

func TestMemberReturnsAfterItsNodeIsDeleted(t *testing.T) {
	onBoth(t, func(f *fixture) {
		g, m := f.session().Group(f.Path), f.enrol(f.session(), "a", "1")
		f.expect(m.Events(), tenure.Queued)
		f.ok(m.Update(f.ctx, []byte("2")))
		for _, path := range []string{f.Path + "/a", f.Path} {
			f.Admin.DeleteAll(path)
			f.expect(m.Events(), tenure.Queued)
			f.membersAre(g, "a=2")
		}
	})
}

func TestUpdateThatTimesOutIsStillPublishedAndTheGroupComesToRest(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s, observer := f.session(), f.session()
		m := f.enrol(s, "a", "1")
		changes, err := observer.Group(f.Path).Observe(f.ctx)
		f.ok(err)
		f.nextMembersAre(changes, "a=1")
		f.cut(s)
		ctx, cancel := context.WithTimeout(f.ctx, time.Second)
		defer cancel()
		f.is(m.Update(ctx, []byte("2")), context.DeadlineExceeded)
		f.Heal(s)
		f.nextMembersAre(changes, "a=2")
		f.onlyBeats(s, observer)
	})
}

func TestMemberWhoseIDIsTakenWarnsAndWaitsAndLeavesThatNodeAlone(t *testing.T) {
	t.Parallel()
	for name, sameSession := range map[string]bool{"by another session": false, "in the same session": true} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(f *fixture) {
				book := new(logBook)
				s, g := f.session(book.option()), f.session().Group(f.Path)
				ownerSession := s
				if !sameSession {
					ownerSession = f.session()
				}
				owner := f.enrol(ownerSession, "a", "owner")
				var waiter *tenure.Membership
				f.changesNothing(func() {
					quitter := f.enrol(s, "a", "quitter")
					book.await(f, `level=WARN msg="tenure: another member has this ID`)
					f.ok(quitter.Close())
					f.expect(quitter.Events(), closed)
					waiter = f.enrol(s, "a", "waiter")
				})
				update := f.start(func() error { return waiter.Update(f.ctx, []byte("updated")) })
				f.ok(owner.Update(f.ctx, []byte("still the owner")))
				f.membersAre(g, "a=still the owner")

				f.ok(owner.Close())
				f.expect(waiter.Events(), tenure.Queued)
				f.ok(update())
				f.membersAre(g, "a=updated")
			})
		})
	}
}

func TestMemberThatLostItsIDDuringAnExpiryLeavesTheNewOwnerAlone(t *testing.T) {
	onBoth(t, func(f *fixture) {
		book := new(logBook)
		s := f.session(book.option())
		m := f.enrol(s, "a", "old")
		f.cut(s)
		f.Expire(s)
		f.enrol(f.session(), "a", "new")
		f.changesNothing(func() {
			f.Heal(s)
			book.await(f, "another member has this ID")
			f.ok(m.Close())
		})
	})
}

func TestMemberThatClosesWhileCutOffIsRemovedOnReconnecting(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, g := f.session(), f.session().Group(f.Path)
		m := f.enrol(s, "a", "1")
		f.cut(s)
		f.ok(f.start(m.Close)())
		late := f.enrol(s, "b", "2")
		f.membersAre(g, "a=1")

		f.Heal(s)
		f.expect(late.Events(), tenure.Suspended, tenure.Reconnected, tenure.Queued)
		suite.Eventually(f, "the node to go", func() bool { return roster(f.members(g)) == "b=2" })
		equal(f, "expiries", s.Stats().Expiries, 0)
	})
}

func TestMemberKnowsItsOwnNodeAfterALostReply(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		f.Admin.Create(f.Path, "")
		f.Proxy(s).CutAt(proxy.Reply(wire.OpCreate))
		m := f.enrol(s, "a", "1")
		f.Heal(s)
		f.ok(m.Update(f.ctx, []byte("2")))
		f.membersAre(s.Group(f.Path), "a=2")
		f.ok(m.Close())
		f.membersAre(s.Group(f.Path), "")
	})
}

func TestGroupReportsTheServersRefusal(t *testing.T) {
	onBoth(t, func(f *fixture) {
		g := f.session().Group(f.Path)
		f.Admin.Create(f.Path, "")
		f.allow(f.Path, 0)
		for _, err := range f.groupErrors(g) {
			f.is(err, tenure.ErrNoAuth)
		}
	})
}

func TestMemberIDMustBeOneElementOfAPath(t *testing.T) {
	inBubble(t, func(f *fixture) {
		s := f.session()
		sent := f.Proxy(s).Record()
		for id, want := range map[string]error{
			"": tenure.ErrInvalidOption, "a/b": tenure.ErrInvalidOption, "..": tenure.ErrInvalidPath, "🔒": tenure.ErrInvalidPath,
			"\xff": tenure.ErrInvalidPath, strings.Repeat("x", 4<<10): tenure.ErrTooLarge,
		} {
			f.allSay([]error{errOf(s.Group(f.Path, tenure.WithID(id)).Join(f.ctx, nil))}, want, "EscapeKey")
		}
		equal(f, "requests", len(sent.Requests()), 0)
	})
}

func TestMemberDataHasALimit(t *testing.T) {
	onBoth(t, func(f *fixture) {
		g, data := f.session().Group(f.Path), bytes.Repeat([]byte("d"), 64<<10+1)
		m, err := g.Join(f.ctx, data[1:])
		f.ok(err)
		f.allSay([]error{errOf(g.Join(f.ctx, data)), m.Update(f.ctx, data)}, tenure.ErrTooLarge, "65536")
		equal(f, "the data's length", len(f.members(g)[0].Data), 64<<10)
		f.ok(m.Err())
	})
}

func TestGroupSizeHasALimit(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s := f.session()
		f.Admin.Create(f.Path, "")
		f.growGroup(s, 0, 9_999)
		last := f.enrol(s, "last", "")
		g := s.Group(f.Path)
		f.allSay([]error{errOf(g.Join(f.ctx, nil))}, tenure.ErrTooLarge, "the limit is 10000")

		f.ok(last.Close())
		f.growGroup(s, 9_999, 20_001)
		f.allSay([]error{errOf(g.Members(f.ctx)), errOf(g.Observe(f.ctx))}, tenure.ErrTooLarge, "the limit is 20000")
	})
}

func TestJoinsThatRaceDoNotPassTheLimit(t *testing.T) {
	onBoth(t, func(f *fixture) {
		const room, joins = 100, 600
		s := f.session()
		f.Admin.Create(f.Path, "")
		f.growGroup(s, 0, 10_000-room)

		// The first request is held up, so that many joins find room before any node is made.
		_, release := f.Proxy(s).HoldUp(proxy.Frame.IsRequest)
		var results []func() error
		for i := range joins {
			results = append(results, f.start(func() error { return errOf(s.Group(f.Path, tenure.WithID(fmt.Sprint("m", i))).Join(f.ctx, nil)) }))
		}
		release()
		joined := 0
		for _, result := range results {
			if err := result(); err == nil {
				joined++
			} else {
				f.is(err, tenure.ErrTooLarge)
			}
		}
		equal(f, "the joins that succeeded", joined, room)
		equal(f, "the members", len(f.Admin.Children(f.Path)), 10_000)
	})
}

// growGroup adds the persistent members from one number up to another.
func (f *fixture) growGroup(s *tenure.Session, from, to int) {
	for from < to {
		var ops []tenure.Op
		for ; from < to && len(ops) < 2500; from++ {
			ops = append(ops, tenure.OpCreate(fmt.Sprint(f.Path, "/", from), nil))
		}
		f.ok(s.Txn(f.ctx, ops...))
	}
}
