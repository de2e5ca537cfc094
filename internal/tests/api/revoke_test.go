package api

import (
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/wire"
)

// A revocation and a contender's ID share the node's data.

func (f *fixture) awaitID(node, want string) {
	f.Helper()
	suite.Eventually(f, "the ID "+want, func() bool {
		id, _ := f.Admin.Get(node)
		return id == want
	})
}

func TestRevokeIsHeardThoughAProclaimIsOnItsWay(t *testing.T) {
	onBoth(t, func(f *fixture) {
		s, revoker := f.session(), f.session()
		for _, lock := range []*tenure.Lock{s.Mutex(f.Path), tenure.MultiLock(s.Mutex(f.Path+"/a"), s.Mutex(f.Path+"/b"))} {
			for _, earlier := range []int{0, 2} {
				h := f.acquire(f.ctx, lock)
				node := h.Node()
				if parts := h.Parts(); parts != nil {
					node = parts[1].Node()
				}
				for range earlier {
					f.ok(h.Proclaim(f.ctx, "old"))
				}
				held, release := f.Proxy(s).HoldUp(proxy.Request(wire.OpMulti))
				proclaim := f.start(func() error { return h.Proclaim(f.ctx, "new") })
				suite.Receive(f, "the request", held)
				f.ok(revoker.Revoke(f.ctx, node))
				release()

				f.ok(proclaim())
				suite.Receive(f, "the revocation", h.Revoked())
				f.awaitID(node, "new")
				f.ok(h.Release())
			}
		}
	})
}

func TestRevokedContenderWritesItsIDBack(t *testing.T) {
	onBoth(t, func(f *fixture) {
		revoker := f.session()
		h := f.acquire(f.ctx, f.mutex(tenure.WithID("holder")))
		waiter := f.queue(f.ctx, f.mutex(tenure.WithID("waiter")))
		for _, p := range f.line(revoker.Mutex(f.Path)) {
			f.ok(revoker.Revoke(f.ctx, p.Node))
			f.awaitID(p.Node, p.ID)
		}
		suite.Receive(f, "the revocation", h.Revoked())

		f.ok(h.Proclaim(f.ctx, "moved"))
		f.ok(revoker.Revoke(f.ctx, h.Node()))
		f.awaitID(h.Node(), "moved")

		f.ok(h.Release())
		suite.Receive(f, "the waiter's revocation", f.granted(waiter).Revoked())
	})
}

func TestObserverNeverReportsTheRevocationAsAnID(t *testing.T) {
	onBoth(t, func(f *fixture) {
		// This leader never writes its ID back, as Curator's does not.
		s, node := f.session(), f.contender(f.Path, "-lock-")
		early, err := s.Election(f.Path).Observe(f.ctx)
		f.ok(err)
		equal(f, "the ID", f.expect(early, tenure.LeaderChanged).Leader.ID, "other")
		sent := f.Proxy(s).Record()
		f.Admin.Set(node, seqnode.RevokeData)
		f.awaitReplies(sent, 1, wire.OpGetData, node)

		late, err := f.election().Observe(f.ctx)
		f.ok(err)
		leader := f.expect(late, tenure.LeaderChanged).Leader
		equal(f, "the leader of a late observer", [2]string{leader.Node, leader.ID}, [2]string{node, ""})

		f.Admin.Set(node, "moved")
		for _, events := range []<-chan tenure.Event{early, late} {
			equal(f, "the next ID", f.expect(events, tenure.LeaderChanged).Leader.ID, "moved")
		}
	})
}

func TestEveryViewOfALeaderAgrees(t *testing.T) {
	inBubbleAndOnReal(t, func(f *fixture) {
		e := f.election()
		node := f.Path + "/_c_00000000-0000-4000-8000-000000000000-lock-0000000000"
		f.Admin.Create(node, "restored") // so it is persistent
		changes, err := e.Observe(f.ctx)
		f.ok(err)
		agreeOn := func(id string) {
			f.Helper()
			observed := f.expect(changes, tenure.LeaderChanged).Leader
			equal(f, "the ID", observed.ID, id)
			equal(f, "whether it is persistent", observed.Persistent, true)
			leader, err := e.Leader(f.ctx)
			f.ok(err)
			equal(f, "the leader", leader, observed)
			equal(f, "the participants", f.line(e), []tenure.Participant{observed})
		}
		agreeOn("restored")
		f.Admin.Set(node, seqnode.RevokeData)
		agreeOn("")
	})
}
