package sim

import (
	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/txnplan"
	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// userData is what users put on the paths of locks, and on their parents.
const userData = "a user's data"

// putOnParent does what Session.Txn does with one OpPut. It gives up if the link breaks.
func (cl *client) putOnParent() {
	path := pick(cl.w, cl.w.paths...)
	if cl.w.oneIn(2) {
		path, _ = zkpath.Split(path)
	}
	set := wire.Request{Op: wire.OpSetData, Path: path, Data: []byte(userData), Version: wire.AnyVersion}
	cl.follow(txnplan.New([]txnplan.Op{{Request: set, Put: true}}, new(txnplan.Memory)))
}

func (cl *client) follow(planner *txnplan.Planner) {
	reads, steps := planner.Plan()
	if len(reads) == 0 {
		cl.call(wire.Request{Op: wire.OpMulti, Ops: steps}, func(r wire.Reply) {
			outdated := planner.Failed(r)
			if outdated {
				cl.follow(planner)
			} else if r.Code == wire.OK {
				cl.finishPut(planner, r)
			}
		})
		return
	}
	unanswered := len(reads)
	for _, read := range reads {
		cl.call(read, func(r wire.Reply) {
			planner.Learn(read, r)
			unanswered--
			if unanswered == 0 {
				cl.follow(planner)
			}
		})
	}
}

// finishPut tells the judge of a write once Session.Txn would return nil for it.
func (cl *client) finishPut(planner *txnplan.Planner, r wire.Reply) {
	// Nothing shows that a node is a container once another client has written to it.
	acknowledge := func() { cl.w.judge.acknowledged[r.Stats[0].Czxid] = r.Stats[0].Version == 1 }
	keepers := planner.Succeeded(r)
	if len(keepers) == 0 {
		acknowledge()
		return
	}
	cl.call(keepers[0], func(kept wire.Reply) {
		if kept.Code == wire.OK {
			acknowledge()
		}
	})
}

// call sends a request, and calls answered unless that is refused or the link breaks.
func (cl *client) call(req wire.Request, answered func(wire.Reply)) {
	if cl.closed {
		return
	}
	id := core.CallID(cl.nextID())
	cl.calls++
	cl.awaiting[id] = func(r wire.Reply) {
		if !r.Code.Unanswered() && r.Code != wire.NoAuth {
			answered(r)
		}
	}
	cl.post(core.Call{Call: id, Request: req})
}

// reap has the server delete its empty containers, whatever data they hold.
func (w *world) reap() {
	var written []string
	for _, dir := range lineDirs {
		for path := dir; path != ""; path, _ = zkpath.Split(path) {
			if value := w.read(path); value.Data == userData && w.judge.acknowledged[value.Czxid] && !w.judge.restored {
				written = append(written, path)
			}
		}
	}
	w.ensemble.notify(w.ensemble.tree.Reap())
	for _, path := range written {
		w.count("reapings that spared a user's data")
		if !w.read(path).Exists() {
			w.failf("the server reaps %s, with the data that a user put there", path)
		}
	}
}
