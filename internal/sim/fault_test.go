package sim

import (
	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

// fault strikes a client whose connection is c, and is over by the given time.
type fault struct {
	name   string
	strike func(w *world, cl *client, c *conn, until core.Time)
}

var faults = []fault{
	{"cuts", func(w *world, cl *client, c *conn, until core.Time) {
		cl.cutUntil = max(cl.cutUntil, until)
		w.ensemble.hangUp(c)
	}},
	{"blackholes", func(w *world, cl *client, c *conn, until core.Time) {
		cl.cutUntil = max(cl.cutUntil, until)
		c.deaf = c.deaf || w.oneIn(2)
		c.mute = c.mute || !c.deaf || w.oneIn(2)
		w.at(until, func() { w.ensemble.hangUp(c) }) // TCP never skips bytes
	}},
	{"delays", func(w *world, _ *client, c *conn, until core.Time) {
		at := pick(w, &c.upAt, &c.downAt)
		*at = max(*at, until)
	}},
	{"isolated followers", func(w *world, _ *client, c *conn, until core.Time) {
		c.isolated = true
		w.at(until, func() { w.ensemble.rejoin(c) })
	}},
	{"doomed replies", func(w *world, cl *client, c *conn, _ core.Time) {
		c.loseReplyAfter = 1 + w.rng.IntN(6)
		cl.joinAny() // so that it is often a create's
	}},
	{"pauses", func(_ *world, cl *client, _ *conn, until core.Time) { cl.pausedUntil = max(cl.pausedUntil, until) }},
	{"evictions", func(w *world, _ *client, _ *conn, _ core.Time) {
		if nodes := w.nodes(); len(nodes) > 0 {
			w.evict(pick(w, nodes...))
		}
	}},
	{"deleted paths", func(w *world, _ *client, _ *conn, _ core.Time) {
		dir := pick(w, lineDirs...)
		for _, name := range w.ensemble.tree.Children(dir) {
			w.evict(dir + "/" + name)
		}
		w.evict(dir)
	}},
	{"data changes", func(w *world, _ *client, _ *conn, _ core.Time) {
		if nodes := w.nodes(); len(nodes) > 0 {
			node, data := pick(w, nodes...), pick(w, seqnode.RevokeData, "new")
			w.ensemble.apply(operator, wire.Request{Op: wire.OpSetData, Path: node, Data: []byte(data), Version: wire.AnyVersion})
			if w.oneIn(3) {
				w.evict(node)
			}
		}
	}},
	{"reapings", func(w *world, _ *client, _ *conn, until core.Time) {
		for range 10 {
			w.at(w.now+w.upTo(until-w.now), func() { w.ensemble.notify(w.ensemble.tree.Reap()) })
		}
	}},
	{"restarts", func(w *world, cl *client, _ *conn, until core.Time) {
		if w.oneIn(2) {
			until = w.now
		} else {
			cl.post(core.Shutdown{})
		}
		w.at(until, func() { cl.post(core.Close{}) })
		w.newClient()
	}},
}

// strike lets one fault happen, and returns when it will be over.
func (w *world) strike(from []fault) core.Time {
	cl, f := pick(w, w.clients...), pick(w, from...)
	if cl.conn == nil || cl.conn.closed || cl.closed {
		return w.now
	}
	until := w.now + pick(w, w.span(w.timeout), w.upTo(2*w.timeout))
	w.logf("fault: %s, %s, until %v", f.name, cl.name, until)
	w.count(f.name)
	f.strike(w, cl, cl.conn, until)
	return until
}

func (w *world) evict(node string) {
	w.judge.evicted[node], w.judge.evictedAt[node] = true, w.now
	w.ensemble.apply(operator, wire.Request{Op: wire.OpDelete, Path: node, Version: wire.AnyVersion})
}

// nodes returns every contender's node on the server.
func (w *world) nodes() (all []string) {
	for _, dir := range lineDirs {
		for _, name := range w.ensemble.tree.Children(dir) {
			all = append(all, dir+"/"+name)
		}
	}
	return all
}
