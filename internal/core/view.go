package core

import (
	"github.com/tenure-go/tenure/internal/core/pipeline"
	"github.com/tenure-go/tenure/internal/watch"
	"github.com/tenure-go/tenure/internal/wire"
)

// view is what the session knows of one path. It lists and watches the path for whoever
// uses it, so that they all share those requests. What the children mean is up to its users.
type view struct {
	m           *Machine
	path        string
	queue       queue
	observers   [subjects][]*observer
	group       *group // nil unless the members are observed
	memberships []*membership

	wants       needs         // as of when it last advanced
	listings    int           // how many are unanswered
	listingLane pipeline.Lane // that of the last one sent
	listedAt    uint64        // the machine's serial when the last was answered

	listed bool // a listing has been answered on the present link
	absent bool // the latest news on this link is that there is no such path
	dirty  bool // it is among the machine's dirtyViews

	audit audit
}

// needs is what a view's users want of it. They say so anew each time that it advances.
type needs uint8

const (
	needsListing    needs = 1 << iota // a new listing, unless one is on its way
	needsOwnListing                   // a new listing in any case
	needsChildWatch                   // news of the next change to the children, or of the path's creation
	needsAudit                        // an audit of the watches that they rely on
)

// viewOf returns the view of path, which the caller is about to use.
func (m *Machine) viewOf(path string) *view {
	v := m.views[path]
	if v == nil {
		v = &view{m: m, path: path}
		v.queue = queue{m: m, view: v, epoch: 1}
		v.queue.dir = m.dirs.Dir(path)
		m.views[path] = v
	}
	v.markDirty()
	return v
}

// lane returns the lane of the view's most urgent user.
func (v *view) lane() pipeline.Lane {
	switch {
	case v.queue.hasClaims():
		return pipeline.Claims
	case len(v.memberships) > 0:
		return pipeline.Calls
	}
	return pipeline.Watches
}

// isListing reports whether a listing is on its way, in a lane no slower than ln.
func (v *view) isListing(ln pipeline.Lane) bool { return v.listings > 0 && v.listingLane <= ln }

// childWatch returns the watch that fires when the path next has other children.
func (v *view) childWatch() watch.Key {
	if v.absent {
		return watch.Node(v.path)
	}
	return watch.Children(v.path)
}

func (v *view) unused() bool {
	return v.queue.unused() && len(v.observers[Data])+len(v.observers[Members])+len(v.memberships) == 0 && v.listings == 0
}

func (v *view) advance() {
	if v.advanceMemberships(); v.unused() {
		v.stopAudit()
		v.m.timers.Stop(&v.queue.lastID.timer)
		v.m.unwatchSoon()
		v.m.stopRanking(&v.queue)
		if v.dropGroup(); v.m.views[v.path] == v {
			delete(v.m.views, v.path)
			v.m.watches.Forget(v.path)
		}
		return
	}
	if !v.m.link.up {
		return
	}
	want := v.queue.advance() | v.tellData() | v.tellMembers()
	if v.wants&^want&needsChildWatch != 0 {
		v.m.unwatchSoon()
	}
	v.wants = want
	unwatched := want&needsChildWatch != 0 && !v.m.watches.IsSet(v.childWatch())
	switch {
	case want&needsListing != 0 || unwatched && !v.absent:
		if !v.isListing(v.lane()) || want&needsOwnListing != 0 {
			v.m.sendListingIn(v.lane(), v, unwatched)
		}
	case unwatched:
		v.watchForPath()
	}
	v.syncObservers(Members, pipeline.Watches) // behind any listing
	if want&needsAudit != 0 || len(v.memberships) > 0 {
		v.planAudit()
	}
}

// list lists a path for a claim.
func (v *view) list(watched bool) { v.m.sendListingIn(pipeline.Claims, v, watched) }

func (m *Machine) sendListingIn(ln pipeline.Lane, v *view, watched bool) {
	v.listings++
	v.listingLane = ln
	m.send(ln, wire.Request{Op: wire.OpChildren, Path: v.path, Watch: watched}, func(r *wire.Reply) {
		v.listings--
		v.markDirty()
		switch {
		case r.Code.Unanswered():
		case r.Code == wire.OK || r.Code == wire.NoNode:
			v.listed, v.listedAt, v.absent = true, m.nextSerial(), r.Code == wire.NoNode
			v.queue.dir.Listed(r.Stat)
			if watched && !v.absent {
				m.setWatch(watch.Children(v.path), watch.Value{})
			}
			v.queue.onListing(r.Children)
			v.queue.onSpentListing(r.Children, r.Stat)
			if v.group != nil {
				v.onGroupListing(r.Children)
			}
		default:
			err := m.refusal("list", v.path, r.Code)
			v.queue.refuse(err)
			v.refuseObservers(Members, err)
		}
	})
}
