package sim

import (
	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// meddleWithParent gives a parent data, or makes it anew as a persistent node if it is empty.
func (w *world) meddleWithParent() {
	path := pick(w, lineDirs...)
	if above, _ := zkpath.Split(path); w.oneIn(2) {
		path = above
	}
	if w.oneIn(3) {
		w.ensemble.apply(operator, wire.Request{Op: wire.OpSetData, Path: path, Data: []byte("kept"), Version: wire.AnyVersion})
		return
	}
	w.ensemble.apply(operator, wire.Request{Op: wire.OpDelete, Path: path, Version: wire.AnyVersion})
	w.ensemble.apply(operator, wire.Request{Op: wire.OpCreate, Path: path})
}

// parentsIn returns the nodes that req would delete, and that are not ephemeral.
func (j *judge) parentsIn(req wire.Request) (parents []wire.Stat) {
	if stat, exists := j.w.ensemble.tree.Stat(req.Path); req.Op == wire.OpDelete && exists && stat.EphemeralOwner <= 0 {
		return []wire.Stat{stat}
	}
	for _, step := range req.Ops {
		parents = append(parents, j.parentsIn(step)...)
	}
	return parents
}

// checkParents sees each request that succeeded, with the parents that it deleted.
func (j *judge) checkParents(session int64, req wire.Request, reply wire.Reply, deleted []wire.Stat) {
	if session == operator {
		return
	}
	cl := j.w.ensemble.sessions[session-1].conn.client
	if req.Op == wire.OpCreateContainer {
		j.containers[reply.Zxid] = cl
	}
	if isRemake(req) {
		j.checkRemake(cl, deleted[0])
		return
	}
	for _, stat := range deleted {
		j.w.count("containers deleted by their makers")
		if j.containers[stat.Czxid] != cl || stat.DataLength > 0 {
			j.w.failf("%s deletes a parent that has data, or that it did not make as a container", cl.name)
		}
	}
}
