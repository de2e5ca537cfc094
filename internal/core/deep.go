package core

import (
	"github.com/tenure-go/tenure/internal/core/pipeline"
	"github.com/tenure-go/tenure/internal/wire"
)

// A waiter that is not next relies on its watches of the two nodes ahead. If the server drops
// both events, it would never learn that its turn has come. So now and then it asks whether the
// nearer node exists, which it cannot once that turn has come. That is a read and not a beat's
// check, since a line may have thousands of such waiters and the server logs every beat.

// auditsPerPoll makes that one read every 2 T.
const auditsPerPoll = 4

// deepWait is a queue's state for the first of our waiters that is not next. The rest need
// none, since what it finds out holds for the whole line.
type deepWait struct {
	behind string // its nearest blocker, or "" if there is no such waiter
	audits int    // how many there have been since the last read
}

func (q *queue) auditDeepWait() {
	d := &q.deep
	if d.behind == "" || !q.m.link.up {
		return
	}
	d.audits++
	if d.audits < auditsPerPoll {
		return
	}
	d.audits = 0
	path := d.behind
	q.m.send(pipeline.Claims, wire.Request{Op: wire.OpExists, Path: path}, func(r *wire.Reply) {
		if r.Code == wire.OK || r.Code.Unanswered() {
			return
		}
		// It has gone or cannot be read, so we may have missed other events too.
		q.m.readAgain(path)
		q.epoch++
		q.view.markDirty()
	})
}
