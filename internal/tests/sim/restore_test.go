package sim

import (
	"fmt"

	"github.com/tenure-go/tenure/internal/testkit/zktree"
)

// restore restarts every server from a backup, which was made when the given
// number of sessions had been opened. A new epoch keeps the zxids rising.
func (e *ensemble) restore(backup *zktree.Tree, sessions int) {
	w, before := e.w, e.w.nodes()
	w.logf("the backup is restored")
	for backup.Zxid() < e.tree.Zxid() {
		backup.OpenSession()
	}
	e.tree = backup
	clear(w.judge.revoked)
	w.judge.restored = true
	for i := range memberIDs {
		w.judge.evicted[fmt.Sprint(groupPath, "/m", i)] = true
	}
	// To a node that is newer than the backup, this is an eviction.
	for _, node := range before {
		if _, kept := backup.Stat(node); !kept {
			w.judge.evicted[node], w.judge.evictedAt[node] = true, w.now
		}
	}
	for _, node := range w.nodes() {
		if w.judge.evicted[node] || w.judge.passed[node] {
			w.judge.evicted[node], w.judge.revived[node] = true, true
		}
	}
	for i, s := range e.sessions {
		if s.lagging = nil; !s.conn.closed {
			e.hangUp(s.conn)
		}
		switch {
		case s.dead:
			w.after(w.timeout, func() { e.notify(e.tree.CloseSession(s.id)) })
		case i >= sessions:
			e.end(s)
		default:
			e.setTimeout(s, w.timeout)
		}
	}
}
