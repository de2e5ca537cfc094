package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/testkit/zktree"
	"github.com/tenure-go/tenure/internal/watch"
	"github.com/tenure-go/tenure/internal/wire"
)

// The group has few IDs, so that members often want the same one. The first member's node
// is watched as plain data too.
const (
	groupPath   = "/app/group"
	watchedPath = groupPath + "/m0"
	memberIDs   = 3
)

// member is a user of one membership.
type member struct {
	client *client
	core.SetMemberData
	path    string
	left    bool
	refused bool // as for a claim
}

// useGroup does one thing with the group.
func (cl *client) useGroup() {
	w := cl.w
	if cl.closed || !cl.started || w.calm {
		return
	}
	if w.oneIn(3) {
		cl.startObserving(pick(w, core.Observe{Path: groupPath, Subject: core.Members}, core.Observe{Path: watchedPath, Subject: core.Data}))
		return
	}
	mb := cl.joinGroup(fmt.Sprint(groupPath, "/m", w.rng.IntN(memberIDs)))
	for range w.rng.IntN(4) {
		w.after(w.span(w.timeout), mb.update)
	}
	if w.oneIn(2) {
		w.after(w.span(w.timeout), mb.leave)
	}
}

func (cl *client) joinGroup(path string) *member {
	mb := &member{client: cl, path: path, refused: cl.w.now <= cl.refusalHeardBy()}
	mb.SetMemberData = core.SetMemberData{Member: core.MemberID(cl.nextID()), Data: fmt.Sprint(cl.name, cl.ids), Revision: 1}
	cl.members = append(cl.members, mb)
	cl.post(core.JoinGroup{Member: mb.Member, Path: mb.path, Data: mb.Data})
	return mb
}

func (mb *member) update() {
	mb.Data, mb.Revision = mb.Data+"+", mb.Revision+1
	mb.client.post(mb.SetMemberData)
}

func (mb *member) leave() {
	mb.left = true
	mb.client.post(core.LeaveGroup{Member: mb.Member, Cause: context.Canceled})
}

func (cl *client) memberDone(e core.MemberDone) {
	i := slices.IndexFunc(cl.members, func(mb *member) bool { return mb.Member == e.Member })
	if mb := cl.members[i]; !mb.left && !cl.closed && !errors.Is(e.Err, core.ErrClosed) && (!mb.refused || !errors.Is(e.Err, core.ErrNoAuth)) {
		cl.w.failf("Live: a membership of %s ends with %v", cl.name, e.Err)
	}
	cl.members = slices.Delete(cl.members, i, i+1)
}

// checkOwner sees each write before it is applied.
func (j *judge) checkOwner(session int64, req wire.Request) {
	stat, exists := j.w.ensemble.tree.Stat(req.Path)
	changes := (req.Op == wire.OpDelete || req.Op == wire.OpSetData) && req.Version == stat.Version
	// No request can check an owner, so a node that was deleted behind our back and at once made anew is excused.
	if exists && changes && session != operator && stat.EphemeralOwner != 0 && stat.EphemeralOwner != session &&
		len(req.Path) == len(watchedPath) && !j.evicted[req.Path] {
		j.w.failf("Exclusive: session %d changes %s, which belongs to session %d", session, req.Path, stat.EphemeralOwner)
	}
}

// checkProgress sees each news that an observer gets, with the one before it.
func (j *judge) checkProgress(last, next core.Observed) {
	older := func(a, b watch.Value) bool {
		return a.Exists() && !j.restored && (a.Czxid < b.Czxid || a.Czxid == b.Czxid && a.Version < b.Version)
	}
	goesBack := next.Node == "" && older(next.Value, last.Value)
	if last.Members != nil && next.Members != nil {
		for _, was := range *last.Members {
			goesBack = goesBack || slices.ContainsFunc(*next.Members, func(is core.Member) bool { return is.ID == was.ID && older(is.Value, was.Value) })
		}
	}
	if goesBack {
		j.w.failf("an observer is told of an older value than before")
	}
}

func (w *world) read(path string) watch.Value {
	r, _ := w.ensemble.tree.Apply(zktree.Caller{Session: operator}, wire.Request{Op: wire.OpGetData, Path: path}, time.Time{})
	return watch.Value{Data: string(r.Data), Version: r.Stat.Version, Czxid: r.Stat.Czxid, Ctime: r.Stat.Ctime, Owner: r.Stat.EphemeralOwner}
}

// groupAtRest checks that each wanted ID has a node with its owner's latest data, that no
// other has, and that every observer knows.
func (j *judge) groupAtRest() {
	w := j.w
	var members []core.Member
	for i := range memberIDs {
		id := fmt.Sprint("m", i)
		value, wanted, owned := w.read(groupPath+"/"+id), false, false
		for _, cl := range w.clients {
			for _, mb := range cl.members {
				if mb.path == groupPath+"/"+id {
					wanted, owned = true, owned || value.Owner == cl.session.id && value.Data == mb.Data
				}
			}
		}
		if wanted != owned || wanted != value.Exists() {
			w.failf("Clean: member %s is wanted: %v, and its node is %+v", id, wanted, value)
		}
		if value.Exists() {
			members = append(members, core.Member{ID: id, Value: value})
		}
	}
	for _, cl := range w.clients {
		for _, o := range cl.observers {
			switch {
			case cl.closed || o.stopped || o.seen.Err != nil:
			case o.Subject == core.Data && (!o.told || o.seen.Value != w.read(watchedPath)):
				w.failf("Live: %s watches %+v, and the value is %+v", cl.name, o.seen.Value, w.read(watchedPath))
			case o.Subject == core.Members && (!o.told || !slices.Equal(*o.seen.Members, members)):
				w.failf("Live: %s observes %+v, and the members are %+v", cl.name, o.seen.Members, members)
			}
		}
	}
}
