package core

import (
	"slices"

	"github.com/tenure-go/tenure/internal/core/dirs"
	"github.com/tenure-go/tenure/internal/core/pipeline"
	"github.com/tenure-go/tenure/internal/core/timers"
	"github.com/tenure-go/tenure/internal/watch"
	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// membership keeps one ephemeral node in a group, with its latest data.
//
// The node's name is the member's ID, so another session may own a node of that name. A
// membership therefore changes or deletes the node only while a watch shows it to be ours.
// It compares the node with what is wanted each time that its view advances, which covers
// an expiry, an eviction and a lost reply alike.
type membership struct {
	JoinGroup
	view     *view    // of the node itself
	revision uint64   // of Data: 1 at first, and then as in SetMemberData
	size     int      // its share of the machine's nodeBytes
	dir      dirs.Dir // the group's path

	counted bool         // the group had room when we first looked, so the node may be made
	placed  bool         // it still had room once the node was there
	pending int          // how many requests of its own are unanswered
	unsure  bool         // a write went unanswered, so a barrier must come before we trust a read
	retry   timers.Timer // runs after a refused delete

	last   MemberState // as last emitted
	ending bool        // it is to leave; err says why
	ended  bool        // MemberDone has been emitted
	err    error

	undeleted error // as in MemberDone
}

func (in JoinGroup) apply(m *Machine) {
	mb := m.addMembership(in)
	m.memberships[in.Member] = mb
	if m.draining {
		m.endMembership(mb, ErrClosed)
	} else if m.nodeBytes > maxLogRecord {
		m.endMembership(mb, errTooManyNodes)
	}
}

func (m *Machine) addMembership(in JoinGroup) *membership {
	dir, _ := zkpath.Split(in.Path)
	mb := &membership{JoinGroup: in, dir: m.dirs.Dir(dir), view: m.viewOf(in.Path), revision: 1, size: 4 + len(in.Path)}
	mb.view.memberships = append(mb.view.memberships, mb)
	m.nodeBytes += mb.size
	return mb
}

func (in SetMemberData) apply(m *Machine) {
	if mb := m.memberships[in.Member]; mb != nil && in.Revision > mb.revision {
		mb.Data, mb.revision = in.Data, in.Revision
		m.markViewDirty(mb.view)
	}
}

func (in LeaveGroup) apply(m *Machine) {
	if mb := m.memberships[in.Member]; mb != nil {
		m.endMembership(mb, in.Cause)
	}
}

func (m *Machine) endMembership(mb *membership, err error) {
	if !mb.ending {
		mb.ending, mb.err = true, err
	}
	m.markViewDirty(mb.view)
}

// reportEnd tells the caller that the node is gone, or is left to the session to delete.
func (m *Machine) reportEnd(mb *membership) {
	if !mb.ended {
		mb.ended = true
		delete(m.memberships, mb.Member)
		m.emit(MemberDone{Member: mb.Member, Err: mb.err, Undeleted: mb.undeleted})
	}
}

func (m *Machine) forgetMembership(mb *membership) {
	m.reportEnd(mb)
	m.timers.Stop(&mb.retry)
	m.nodeBytes -= mb.size
	mb.view.memberships = slices.DeleteFunc(mb.view.memberships, func(other *membership) bool { return other == mb })
	m.markViewDirty(mb.view)
}

// advanceMemberships lets the first membership of a node act. Any others wait for it to end.
func (m *Machine) advanceMemberships(v *view) {
	if all := v.memberships; len(all) > 1 && all[0].ended && !all[0].busy() && !all[1].ending {
		// The node could not be deleted, or not yet. The next membership takes it over.
		all[1].counted, all[1].unsure = all[0].counted, all[0].unsure
		m.forgetMembership(all[0])
	}
	for i, mb := range slices.Clone(v.memberships) {
		switch {
		case mb.ending && !mb.busy() && (i > 0 || !mb.counted || m.link.session == 0):
			m.forgetMembership(mb) // it has no node
		case mb.ending && !m.link.up:
			m.reportEnd(mb)
		case !m.link.up || mb.busy() || mb.retry.Running():
		case i == 0:
			m.advanceMembership(mb)
		case !v.memberships[0].ending:
			m.reportState(mb, MemberState{Taken: true})
		}
	}
}

func (m *Machine) advanceMembership(mb *membership) {
	value, watched := m.watches.Get(watch.Node(mb.Path))
	switch {
	case mb.unsure:
		m.sendFor(mb, multi(check(mb.Path)), func(*wire.Reply) { m.readAfresh(mb.view) })
	case !mb.counted:
		m.countMembers(mb)
	case !watched && !mb.view.absent:
		m.watchNode(mb.Path)
	case mb.ending && value.Owner != m.link.session:
		m.forgetMembership(mb)
	case mb.ending:
		m.deleteMember(mb, value.Version)
	case !value.Exists():
		m.createMember(mb)
	case value.Owner != m.link.session:
		m.reportState(mb, MemberState{Taken: true})
	case !mb.placed:
		m.countAgain(mb, &MemberState{Created: value.Czxid})
	case value.Data != mb.Data || m.late.threatens(mb.Path, value.Version):
		m.storeMemberData(mb, value)
	default:
		m.reportState(mb, MemberState{Created: value.Czxid, Revision: mb.revision})
	}
}

func (mb *membership) busy() bool { return mb.pending > 0 }

// sendFor sends a request of a membership's, and calls done only if that is answered.
func (m *Machine) sendFor(mb *membership, req wire.Request, done func(*wire.Reply)) {
	ln := pipeline.Calls
	if req.Op == wire.OpDelete {
		ln = pipeline.Deletes
	}
	mb.pending++
	m.send(ln, req, func(r *wire.Reply) {
		mb.pending--
		m.markViewDirty(mb.view)
		if r.Code != wire.NotSent && req.Op.IsWrite() {
			mb.unsure = r.Code.MayHaveRun()
		}
		if r.Code.MayHaveRun() {
			m.late.noteSet(req)
		}
		if !r.Code.Unanswered() {
			done(r)
		}
	})
}

func (m *Machine) countMembers(mb *membership) {
	dir, _ := zkpath.Split(mb.Path)
	m.watchNode(mb.Path)
	m.sendFor(mb, wire.Request{Op: wire.OpExists, Path: dir}, func(r *wire.Reply) {
		if count := int(r.Stat.NumChildren); count >= MaxMembers && mb.view.absent {
			m.endMembership(mb, TooManyMembers(m.userPath(dir), count, MaxMembers))
			return
		}
		mb.counted = true
		mb.dir.Expect(r.Code == wire.NoNode)
	})
}

// countAgain counts the members once our node is among them, since many joins may have found
// room at once. made describes that node by the time of the reply, if it exists. A node too many
// goes at once, so that the group never grows far past its limit.
func (m *Machine) countAgain(mb *membership, made *MemberState) {
	dir, _ := zkpath.Split(mb.Path)
	m.sendFor(mb, wire.Request{Op: wire.OpExists, Path: dir}, func(r *wire.Reply) {
		switch others := int(r.Stat.NumChildren) - 1; {
		case made.Created == 0:
		case others < MaxMembers:
			mb.placed = true
			m.reportState(mb, *made)
		case m.link.up:
			m.endMembership(mb, TooManyMembers(m.userPath(dir), others, MaxMembers))
			m.deleteMember(mb, 0)
		}
	})
}

func (m *Machine) createMember(mb *membership) {
	if mb.dir.Missing() {
		m.makeDir(&mb.dir, mb.Persistent)
	}
	made := MemberState{Revision: mb.revision}
	m.madeNodes = true
	create := wire.Request{Op: wire.OpCreate, Path: mb.Path, Data: append([]byte{}, mb.Data...), Flags: wire.FlagEphemeral}
	m.sendFor(mb, m.late.stepOver(create, 0), func(r *wire.Reply) {
		switch {
		case r.Code == wire.OK:
			made.Created = r.Zxid
			if mb.placed {
				m.reportState(mb, made)
			}
			fallthrough
		case r.Code == wire.NodeExists:
			mb.dir.Reset()
			m.readAfresh(mb.view)
		case r.Code != wire.NoNode:
			m.endMembership(mb, m.refusal("create", mb.Path, r.Code))
		case m.dirRefusal(&mb.dir) != nil:
			m.endMembership(mb, m.dirRefusal(&mb.dir))
		default:
			mb.dir.Expect(true)
		}
	})
	if !mb.placed {
		m.countAgain(mb, &made)
	}
}

func (m *Machine) storeMemberData(mb *membership, old watch.Value) {
	revision := mb.revision
	set := wire.Request{Op: wire.OpSetData, Path: mb.Path, Data: append([]byte{}, mb.Data...), Version: old.Version}
	m.sendFor(mb, m.late.stepOver(set, old.Version+1), func(r *wire.Reply) {
		switch r.Code {
		case wire.OK:
			m.reportState(mb, MemberState{Created: old.Czxid, Revision: revision})
		case wire.NoNode, wire.BadVersion:
		default:
			m.endMembership(mb, m.refusal("set", mb.Path, r.Code))
		}
		m.readAfresh(mb.view)
	})
}

func (m *Machine) deleteMember(mb *membership, version int32) {
	m.sendFor(mb, wire.Request{Op: wire.OpDelete, Path: mb.Path, Version: version}, func(r *wire.Reply) {
		switch r.Code {
		case wire.OK, wire.NoNode:
			m.forgetMembership(mb)
		case wire.BadVersion:
		default:
			m.refuseMembership(mb, m.refusal("delete", mb.Path, r.Code))
		}
		m.readAfresh(mb.view)
	})
}

// refuseMembership ends a membership whose node cannot be read or deleted. If that node
// may be ours, the session keeps trying to delete it.
func (m *Machine) refuseMembership(mb *membership, err error) {
	if m.endMembership(mb, err); !mb.counted || mb.retry.Running() {
		return
	}
	mb.undeleted = err
	m.reportEnd(mb)
	m.warn("cannot delete a member's node; will retry", mb.Path, err)
	m.timers.Set(&mb.retry, m.after(m.link.timeout.whole()), func() { m.markViewDirty(mb.view) })
}

func (m *Machine) reportState(mb *membership, state MemberState) {
	if state.Member = mb.Member; state == mb.last || mb.ending {
		return
	}
	if mb.last = state; state.Taken {
		m.warn("another member has this ID; waiting for its node to go", mb.Path, nil)
	}
	m.emit(state)
}

// deleteStrayMember deletes a member's node that no membership wants, once it is seen to be ours.
func (m *Machine) deleteStrayMember(path string) {
	if len(m.viewOf(path).memberships) == 0 {
		mb := m.addMembership(JoinGroup{Path: path})
		mb.counted, mb.ending, mb.ended = true, true, true
	}
}
