package core

import "github.com/tenure-go/tenure/internal/wire"

// parents tracks the making of a path that a create has found missing.
type parents struct {
	missing bool  // the path must be made before the next create
	deep    bool  // its own parent is missing too
	refusal error // why the path cannot be made
	// asked is the machine's serial when the path was asked for. A node that joined later
	// asks again, since the refusal may no longer hold.
	asked uint64
}

// makeParents asks for dir to be made, and the creates under it follow without
// waiting. If those fail again, as when a container is reaped in between, they come
// back here.
func (m *Machine) makeParents(p *parents, dir string, persistent bool) {
	deep := p.deep
	*p = parents{asked: m.serial}
	for end := 1; deep && end < len(dir); end++ {
		if dir[end] == '/' {
			m.makeParent(p, dir[:end], persistent)
		}
	}
	m.makeParent(p, dir, persistent)
}

func (m *Machine) makeParent(p *parents, path string, persistent bool) {
	req := wire.Request{Op: wire.OpCreateContainer, Path: path, Data: []byte{}, Flags: wire.FlagContainer}
	if persistent || len(path) <= len(m.cfg.Chroot) {
		req.Op, req.Flags = wire.OpCreate, 0
	}
	m.send(normalLane, req, func(r *wire.Reply) {
		switch {
		case r.Code.Unanswered():
			*p = parents{}
		case r.Code == wire.OK || r.Code == wire.NodeExists:
			// The server checks ACLs first, so it also refuses to make a node that exists.
			// Since this one exists now, any refusal higher up was of that harmless kind.
			p.refusal = nil
		case r.Code == wire.NoNode:
			p.deep = true
		default:
			p.refusal = m.refusal("create", path, r.Code)
		}
	})
}
