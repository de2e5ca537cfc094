package core

import (
	"fmt"

	"github.com/tenure-go/tenure/internal/core/pipeline"
	"github.com/tenure-go/tenure/internal/wire"
)

const (
	// MaxRequest bounds a transaction. A server hangs up on a request over about 1 MiB.
	MaxRequest = 1_000_000
	// smallRequest bounds the transactions that the machine puts together by itself, so that
	// none of them chokes a narrow link.
	smallRequest = pipeline.LargeFrame / 2
)

// send queues a request. The link must be up. The machine relies on the order of the replies,
// but not on that of the requests, which lanes and throttling can change.
func (m *Machine) send(ln pipeline.Lane, req wire.Request, done func(*wire.Reply)) *pipeline.Request {
	return m.requests.Add(ln, req, done)
}

func (m *Machine) dispatch() {
	batch := m.requests.Dispatch(m.now, m.link.aclSize)
	if batch != nil {
		m.emit(Send{Link: m.link.id, Requests: batch})
	}
}

func (in Receiving) apply(m *Machine) {
	if m.link.is(in.Link) {
		m.requests.Receiving(in.Size)
	}
}

func (in *Reply) apply(m *Machine) {
	switch {
	case !m.link.is(in.Link):
	case in.Code == wire.AuthRequired:
		// The server hangs up after the first request, and would refuse the rest too.
		m.timers.Stop(&m.throttled)
		m.requests.Fail(in.Code, in.Code, in.Code)
		m.suspend(fmt.Errorf("%w: %s", ErrNoAuth, in.Code))
	default:
		m.requests.Receive(&in.Reply, in.Overtook)
		for r := m.requests.Next(); r != nil; r = m.requests.Next() {
			m.onAnswer(r)
		}
	}
}

func (in Pong) apply(m *Machine) {
	if m.link.is(in.Link) {
		m.noteDelay(in.Sent)
		m.lease.Answered(in.Sent, m.now)
	}
}

func (m *Machine) onAnswer(r *pipeline.Request) {
	m.link.answered = true
	m.noteDelay(r.SentAt())
	if r.Code() == wire.Throttled {
		m.retryLater(r)
		return
	}
	if !r.Code().CanComeEarly() { // such a refusal may not count as a sign of life
		m.lease.Answered(r.SentAt(), m.now)
	}
	if r.Code() == wire.OK && r.Op.IsWrite() {
		m.renewLease(r.SentAt())
	}
	r.Finish()
}

func (m *Machine) retryLater(r *pipeline.Request) {
	m.requests.Postpone(r)
	if m.throttled.Running() {
		return
	}
	pause := m.link.timeout.throttlePause()
	m.timers.Set(&m.throttled, m.after(pause), func() {
		m.health.Throttled(m.now-pause, m.now)
		m.onStrain()
		m.requests.Retry()
	})
}

// failRequests answers the requests of a link that has ended.
func (m *Machine) failRequests() {
	m.timers.Stop(&m.throttled)
	for _, r := range m.requests.InFlight() {
		m.late.noteCreates(r.Request, m.now)
	}
	oldest := wire.ConnectionLoss
	choked := m.requests.ChokedTwice(m.now, m.link.timeout.whole())
	if choked {
		oldest = wire.Choked
	}
	m.requests.Fail(oldest, wire.ConnectionLoss, wire.NotSent)
}

// check is a multi's step that fails unless the node exists.
func check(path string) wire.Request {
	return wire.Request{Op: wire.OpCheck, Path: path, Version: wire.AnyVersion}
}

func multi(ops ...wire.Request) wire.Request { return wire.Request{Op: wire.OpMulti, Ops: ops} }
