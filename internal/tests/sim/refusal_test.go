package sim

import (
	"slices"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

// refuse answers a request with NoAuth if a fault says so, and reports whether it has.
func (e *ensemble) refuse(c *conn, req wire.Request) bool {
	w, cl := e.w, c.client
	steps := append([]wire.Request{req}, req.Ops...)
	hidden := slices.IndexFunc(steps, func(step wire.Request) bool {
		_, exists := e.tree.Stat(step.Path)
		return exists && (step.Op == wire.OpGetData || step.Op == wire.OpCheck) && e.hides(step.Path, c)
	})
	if hidden < 0 && (w.now >= cl.refusedUntil || !slices.Contains(cl.refusedOps, req.Op)) {
		return false
	}
	w.logf("%s is refused op %d %s", cl.name, req.Op, short(req.Path))
	if req.Op.IsWrite() && (req.Op == wire.OpMulti || !cl.eager) {
		e.catchUp(c.session) // a refusal by the leader is a transaction too
	}
	reply := wire.Reply{Code: wire.NoAuth, Failed: max(hidden-1, 0)}
	if hidden < 0 {
		for _, claim := range cl.claims {
			claim.refused = true
		}
		for _, mb := range cl.members {
			mb.refused = true
		}
	}
	if !cl.eager || !req.Op.IsWrite() || req.Op == wire.OpMulti || c.mute || c.downAt > w.now+w.latency {
		e.reply(c, reply)
		cl.lastRefusal = max(cl.lastRefusal, c.downAt+w.latency)
		return true
	}
	if c.replying > 0 {
		w.count("replies that overtook others")
	}
	cl.post(&core.Reply{Link: c.link, Reply: reply, Overtook: c.replying})
	return true
}

// hides reports whether c may not read the node.
func (e *ensemble) hides(node string, c *conn) bool {
	return e.unreadable[node] != 0 && e.unreadable[node] != c.session.id
}

// dropsWatchEvent reports whether the server uses up c's watch in silence.
func (e *ensemble) dropsWatchEvent(c *conn, n wire.WatchEvent) bool {
	return e.hides(n.Path, c) || n.Change == wire.ChildrenChanged && n.Path != groupPath && e.w.now < c.client.untoldUntil
}

// hideNode makes a contender's node unreadable.
func (w *world) hideNode() {
	dir := pick(w, lineDirs...)
	names := w.ensemble.tree.Children(dir)
	if len(names) > 0 {
		w.hide(dir, pick(w, names...))
	}
}

func (w *world) hide(dir, name string) {
	e, node := &w.ensemble, dir+"/"+name
	stat, _ := e.tree.Stat(node)
	w.logf("%s is unreadable", short(node))
	e.unreadable[node] = stat.EphemeralOwner
	if e.hasUnreadable[dir] {
		w.pollWait = 2 * w.timeout
	}
	e.hasUnreadable[dir] = true
}

// hideBlockers makes the first two nodes of each long line unreadable, and later evicts them.
// So the third is told of neither.
func (w *world) hideBlockers(until core.Time) {
	for _, dir := range lineDirs {
		line := seqnode.Line(w.ensemble.tree.Children(dir))
		if len(line) < 3 {
			continue
		}
		w.count("waiters whose two blockers went unseen")
		for _, n := range line[:2] {
			w.hide(dir, n.Name)
			w.at(until, func() { w.evict(dir + "/" + n.Name) })
		}
	}
}

func (w *world) startRefusing(cl *client, until core.Time, eager bool) {
	ops := []wire.Op{wire.OpCreate, wire.OpCreateContainer, wire.OpDelete, wire.OpGetData, wire.OpChildren, wire.OpExists, wire.OpSetData, wire.OpMulti}
	if eager {
		ops = ops[:3]
	}
	cl.refusedOps, cl.refusedUntil, cl.eager = some(w, ops), max(cl.refusedUntil, until), eager
	if w.oneIn(2) {
		cl.observeElection() // which keeps what the machine knows of that path
	}
	for range 3 {
		w.after(w.upTo(w.latency), cl.joinAny)
	}
	// It must have forgotten the refusals by the time that these come.
	w.at(until+3*w.latency, cl.joinAny)
}
