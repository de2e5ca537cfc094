package core

import (
	"github.com/tenure-go/tenure/internal/core/dirs"
	"github.com/tenure-go/tenure/internal/core/pipeline"
	"github.com/tenure-go/tenure/internal/wire"
)

// makeDir asks for a path that is missing. The creates under it follow without waiting.
func (m *Machine) makeDir(d *dirs.Dir, persistent bool) {
	for _, step := range d.Make(persistent) {
		m.send(pipeline.Claims, step.Request, step.Done)
	}
}

// dirRefusal returns why a path cannot be made, or nil.
func (m *Machine) dirRefusal(d *dirs.Dir) error {
	if r := d.Refusal(); r.Code != wire.OK {
		return m.refusal("create", r.Path, r.Code)
	}
	return nil
}

// deleteWithParents tries to delete our last node on a path along with the containers that we
// made for it. The plain delete follows at once, so a failure here delays no successor.
//
// It can delete nothing but those containers. A listing has shown n in them, and while n
// exists they cannot have been replaced. The transaction fails if n is gone, or if one of them
// has been given data or another child.
func (n *ownNode) deleteWithParents() {
	q := n.queue
	if !n.m.link.up || n.part.Election || q.known() > 0 {
		return
	}
	parents := q.dir.TakeDeletes(smallRequest)
	if len(parents) == 0 {
		return
	}
	steps := append([]wire.Request{{Op: wire.OpDelete, Path: n.path, Version: wire.AnyVersion}}, parents...)
	n.m.send(pipeline.Deletes, multi(steps...), func(r *wire.Reply) {
		if r.Code == wire.OK {
			n.markGone(false)
		}
	})
}
