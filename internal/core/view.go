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
	observers   [subjects][]*observer
	queue       *queue // nil until the path is used as a lock or an election
	group       *group // nil unless the members are observed
	memberships []*membership

	wants       needs         // as of when it last advanced
	listings    int           // how many are unanswered
	listingLane pipeline.Lane // that of the last one sent
	listedAt    uint64        // the machine's serial when the last was answered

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
		m.views[path] = v
	}
	v.markDirty()
	return v
}

func (v *view) hasClaims() bool { return v.queue != nil && v.queue.hasClaims() }

// lane returns the lane of the view's most urgent user.
func (v *view) lane() pipeline.Lane {
	switch {
	case v.hasClaims():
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
	if v.queue != nil && !v.queue.unused() {
		return false
	}
	return len(v.observers[Data])+len(v.observers[Members])+len(v.memberships)+v.listings == 0
}

// advance advances each of the view's users, and then sends what they need.
func (v *view) advance() {
	v.advanceMemberships()
	if v.unused() {
		v.drop()
		return
	}
	if !v.m.link.up {
		return
	}
	var want needs
	if v.queue != nil {
		want = v.queue.advance()
	}
	want |= v.tellData()
	want |= v.tellMembers()
	v.provide(want)
	v.syncObservers(Members, pipeline.Watches) // behind any listing
	if want&needsAudit != 0 || len(v.memberships) > 0 {
		v.planAudit()
	}
}

func (v *view) provide(want needs) {
	if v.wants&^want&needsChildWatch != 0 {
		v.m.unwatchSoon()
	}
	v.wants = want
	unwatched := want&needsChildWatch != 0 && !v.m.watches.IsSet(v.childWatch())
	switch {
	case want&needsListing != 0 || unwatched && !v.absent:
		if !v.isListing(v.lane()) || want&needsOwnListing != 0 {
			v.list(v.lane(), unwatched)
		}
	case unwatched:
		v.watchForPath()
	}
}

// drop forgets a view that has no user.
func (v *view) drop() {
	v.stopAudit()
	v.m.unwatchSoon()
	if v.queue != nil {
		v.queue.stop()
	}
	v.dropGroup()
	if v.m.views[v.path] == v {
		delete(v.m.views, v.path)
		v.m.watches.Forget(v.path)
	}
}

// dropLink forgets all that was true only while the link was unbroken.
func (v *view) dropLink() {
	v.markDirty()
	v.absent = false
	if v.queue != nil {
		v.queue.dropLink()
	}
}

// listForClaim lists the path at once, with no watch.
func (v *view) listForClaim() { v.list(pipeline.Claims, false) }

func (v *view) list(ln pipeline.Lane, watched bool) {
	v.listings++
	v.listingLane = ln
	v.m.send(ln, wire.Request{Op: wire.OpChildren, Path: v.path, Watch: watched}, func(r *wire.Reply) {
		v.listings--
		v.markDirty()
		switch {
		case r.Code.Unanswered():
		case r.Code == wire.OK || r.Code == wire.NoNode:
			v.onListing(r, watched)
		default:
			v.onListingRefused(v.m.refusal("list", v.path, r.Code))
		}
	})
}

func (v *view) onListing(r *wire.Reply, watched bool) {
	v.listedAt = v.m.nextSerial()
	v.absent = r.Code == wire.NoNode
	if watched && !v.absent {
		v.m.setWatch(watch.Children(v.path), watch.Value{})
	}
	if v.queue != nil {
		v.queue.onListing(r.Children, r.Stat)
	}
	if v.group != nil {
		v.group.onListing(r.Children)
	}
}

func (v *view) onListingRefused(err error) {
	if v.queue != nil {
		v.queue.refuse(err)
	}
	v.refuseObservers(Members, err)
}
