package core

import "github.com/tenure-go/tenure/internal/wire"

// lane is a request's priority.
type lane uint8

const (
	beatLane lane = iota
	deleteLane
	normalLane
	lanes
)

// windows[lane] is how many requests may be unanswered for one of that lane to
// go out. A backlog thus stays here, where beats and deletes can pass it.
var windows = [lanes]int{beatLane: 257, deleteLane: 256, normalLane: 128}

type request struct {
	wire.Request
	lane   lane
	sentAt Time
	done   func(*wire.Reply) // called exactly once
}

type requests struct {
	waiting   [lanes]fifo[*request]
	sent      fifo[*request] // a server answers a session in order
	throttled fifo[*request]
	retry     timer
}

// send queues a request. The link must be up.
func (m *Machine) send(ln lane, req wire.Request, done func(*wire.Reply)) {
	m.requests.waiting[ln].push(&request{Request: req, lane: ln, done: done})
}

func (m *Machine) dispatch() {
	var batch []*wire.Request
	for ln := range lanes {
		for m.requests.sent.len() < windows[ln] {
			r, ok := m.requests.waiting[ln].pop()
			if !ok {
				break
			}
			r.sentAt = m.now
			m.requests.sent.push(r)
			batch = append(batch, &r.Request)
		}
	}
	if batch != nil {
		m.emit(Send{Link: m.link.id, Requests: batch})
	}
}

func (in *Reply) apply(m *Machine) {
	if !m.link.is(in.Link) {
		return
	}
	r, ok := m.requests.sent.pop()
	if !ok {
		return
	}
	if in.Code == wire.Throttled {
		m.retryLater(r)
		return
	}
	m.heard(r.sentAt)
	if in.Code == wire.OK && r.Op.IsWrite() {
		m.renew(r.sentAt)
	}
	r.done(&in.Reply)
}

// retryLater sends a throttled request again. It was not carried out, and
// nothing here relies on the order of requests, only on that of replies.
func (m *Machine) retryLater(r *request) {
	rs := &m.requests
	rs.throttled.push(r)
	if !rs.retry.running() {
		m.timers.set(&rs.retry, m.after(m.link.timeout/50), func() {
			for _, r := range rs.throttled.take() {
				rs.waiting[r.lane].push(r)
			}
		})
	}
}

func (m *Machine) failRequests() {
	rs := &m.requests
	m.timers.stop(&rs.retry)
	fail := func(q *fifo[*request], code wire.Code) {
		for _, r := range q.take() {
			r.done(&wire.Reply{Code: code})
		}
	}
	fail(&rs.sent, wire.ConnectionLoss)
	fail(&rs.throttled, wire.NotSent)
	for ln := range lanes {
		fail(&rs.waiting[ln], wire.NotSent)
	}
}

// check is a multi's step that fails unless the node exists.
func check(path string) wire.Request {
	return wire.Request{Op: wire.OpCheck, Path: path, Version: wire.AnyVersion}
}

func multi(ops ...wire.Request) wire.Request { return wire.Request{Op: wire.OpMulti, Ops: ops} }
