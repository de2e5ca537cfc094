package core

import "github.com/tenure-go/tenure/internal/wire"

// parents tracks the making of a line's path.
type parents struct {
	missing bool  // a create found no parent
	deep    bool  // the parent's parent is missing too
	refusal error // why the path cannot be made
}

// makeParents asks for the line's path, with no wait before the creates that
// follow. If those fail again, as when a container is reaped between the two,
// they ask again.
func (m *Machine) makeParents(l *line, persistent bool) {
	deep := l.parents.deep
	l.parents = parents{}
	for end := 1; deep && end < len(l.path); end++ {
		if l.path[end] == '/' {
			m.makeParent(l, l.path[:end], persistent)
		}
	}
	m.makeParent(l, l.path, persistent)
}

func (m *Machine) makeParent(l *line, path string, persistent bool) {
	req := wire.Request{Op: wire.OpCreateContainer, Path: path, Data: []byte{}, Flags: wire.FlagContainer}
	if persistent || len(path) <= len(m.cfg.Chroot) {
		req.Op, req.Flags = wire.OpCreate, 0
	}
	m.send(normalLane, req, func(r *wire.Reply) {
		switch {
		case r.Code.Unanswered():
			l.parents = parents{}
		case r.Code == wire.OK || r.Code == wire.NodeExists:
			// The server checks ACLs first, so it also refuses nodes that exist.
			// Such a refusal higher up was harmless.
			l.parents.refusal = nil
		case r.Code == wire.NoNode:
			l.parents.deep = true
		default:
			l.parents.refusal = m.refusal("create", path, r.Code)
		}
	})
}
