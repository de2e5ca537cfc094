package core

import (
	"slices"

	"github.com/tenure-go/tenure/internal/wire"
)

// parents tracks the making of a path that nodes are to go under.
type parents struct {
	missing bool  // the path must be made before the next create
	deep    bool  // so must its ancestors, as far up as they are not known to exist
	guessed bool  // no create has failed; the path only seems to be missing
	refusal error // why the path cannot be made
	// asked is the machine's serial when the path was asked for. A node that joined later
	// asks again, since the refusal may no longer hold.
	asked uint64

	// made has the rarely used containers that we made in one go, from the top down to the path.
	// They are deleted with our last node there, because a server reaps only about 160 a second.
	made []container
}

// container is a parent that we made.
type container struct {
	path  string
	czxid int64
	// confirmed says that a read, made after the path below it was, showed this very node.
	confirmed bool
}

// found notes that a create under the path has succeeded.
func (p *parents) found() { *p = parents{made: p.made} }

// makeParents asks for dir to be made, and the creates under it follow without
// waiting. If those fail again, as when a container is reaped in between, they come
// back here.
func (m *Machine) makeParents(p *parents, dir string, persistent bool) {
	base, deep, guessed := m.dirs.base(dir), p.deep, p.guessed
	*p = parents{asked: m.serial}
	var rare []string
	for end := len(base) + 1; deep && end < len(dir); end++ {
		if dir[end] == '/' {
			isRare := m.dirs.use(dir[:end])
			m.makeParent(p, dir[:end], persistent, func(bool) bool { return isRare })
			if isRare && !persistent && end > len(m.cfg.Chroot) {
				rare = append(rare, dir[:end])
			}
		}
	}
	m.makeParent(p, dir, persistent, func(made bool) bool {
		if made && base != "" {
			m.dirs.expectMissingBelow(base)
		} else if !made && guessed {
			m.dirs.update(base, loseGuess)
		}
		return m.dirs.get(dir).uses <= rareUses
	})
	// These reads confirm the ancestors that we made. The listing of dir confirms dir itself.
	for _, path := range rare {
		m.send(normalLane, wire.Request{Op: wire.OpExists, Path: path}, func(r *wire.Reply) { p.confirm(dir, path, r.Stat) })
	}
}

func loseGuess(d *dir) { d.guesses = max(d.guesses, 1) - 1 }

// makeParent asks for one node. It tells learn whether this request made the node. learn
// answers whether the path is rarely used, in which case a new container is noted for deletion.
func (m *Machine) makeParent(p *parents, path string, persistent bool, learn func(made bool) (rare bool)) {
	// A container's data is null. That mark tells package txnplan that data written there needs keeping.
	req := wire.Request{Op: wire.OpCreateContainer, Path: path, Flags: wire.FlagContainer}
	if persistent || len(path) <= len(m.cfg.Chroot) {
		req.Op, req.Data, req.Flags = wire.OpCreate, []byte{}, 0
	}
	m.send(normalLane, req, func(r *wire.Reply) {
		above := p.made
		p.made = nil
		switch {
		case r.Code.Unanswered():
			*p = parents{}
			return
		case r.Code == wire.OK || r.Code == wire.NodeExists:
			// The server checks ACLs first, so it also refuses to make a node that exists.
			// Since this one exists now, any refusal higher up was of that harmless kind.
			p.refusal = nil
			m.dirs.found(path)
		case r.Code == wire.NoNode:
			p.deep = true
			if m.dirs.get(parentOf(path)).exists { // so what we know of this branch is out of date
				for dir := path; dir != ""; dir = parentOf(dir) {
					m.dirs.setExists(dir, false)
				}
			}
			return
		default:
			p.refusal = m.refusal("create", path, r.Code)
		}
		made := r.Code == wire.OK
		if made {
			m.dirs.expectMissingBelow(parentOf(path))
		}
		if learn(made) && made && req.Op == wire.OpCreateContainer {
			if len(above) > 0 && above[len(above)-1].path != parentOf(path) {
				above = nil // throttling has reordered them
			}
			p.made = append(above, container{path: path, czxid: r.Zxid})
		}
	})
}

// confirm is given the Stat of dir or of one of its ancestors. That is still our container if
// it has the same czxid. A read from before dir was made shows nothing, since an empty
// container can be replaced at any time.
func (p *parents) confirm(dir, path string, stat wire.Stat) {
	for i, c := range p.made {
		if c.path == path && p.made[len(p.made)-1].path == dir {
			p.made[i].confirmed = stat.Czxid == c.czxid && stat.Version == 0
		}
	}
}

// deleteWithParents tries to delete our last node on a path along with the containers that we
// made for it. The plain delete follows at once, so a failure here delays no successor.
//
// It can delete nothing but those containers. A listing has shown n in them, and while n
// exists they cannot have been replaced. The transaction fails if n is gone, or if one of them
// has been given data or another child.
func (m *Machine) deleteWithParents(n *ownNode) {
	q := n.queue
	if len(q.parents.made) == 0 || !m.link.up || n.listedIn == 0 || n.part.Election || len(q.line)+len(q.pending)+q.creating > 0 {
		return
	}
	steps, path := []wire.Request{{Op: wire.OpDelete, Path: n.path, Version: wire.AnyVersion}}, q.view.path
	size := 0
	for _, c := range slices.Backward(q.parents.made) {
		size += len(c.path)
		if c.path != path || !c.confirmed || size > LargeFrame/2 { // the server reaps the rest
			break
		}
		steps, path = append(steps, wire.Request{Op: wire.OpDelete, Path: path, Version: 0}), parentOf(path)
		m.dirs.setExists(c.path, false)
	}
	if q.parents.made = nil; len(steps) == 1 {
		return
	}
	m.dirs.expectMissingBelow(path)
	m.send(deleteLane, multi(steps...), func(r *wire.Reply) {
		if r.Code == wire.OK {
			m.markGone(n, false)
		}
	})
}
