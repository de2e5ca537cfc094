package core

import (
	"fmt"
	"math"

	"github.com/tenure-go/tenure/internal/wire"
)

// MaxRequest bounds a transaction. A server hangs up on a request over about 1 MiB.
const MaxRequest = 1_000_000

// lane is a request's priority. Requests in one lane are sent in order.
type lane uint8

const (
	beatLane   lane = iota
	deleteLane      // deletes of our own nodes
	normalLane      // all else that a claim or a hold needs
	callLane        // users' reads and transactions, and what keeps our members in their groups
	watchLane       // the reads of observers, of which there may be thousands
	lanes
)

// A pool is the unanswered requests of some lanes. The lanes of claims share the first, and each
// later lane has its own. So a claim waits for none of their backlog, and cannot starve them.
type pool struct {
	requests, bytes int
	// A reply's size is not known beforehand, so the latest of its kind stand in.
	recentData, recentListing int
}

func (rs *requests) poolOf(ln lane) *pool { return &rs.pools[max(ln, normalLane)-normalLane] }

// window is how much of its pool may be unanswered for one more request of a lane to go out.
type window struct{ requests, bytes int }

// maxBytesInFlight is small, since a beat waits for all that is ahead of it.
const maxBytesInFlight = 32 << 10

// windows keep a backlog here, where other lanes can pass it.
var windows = [lanes]window{
	beatLane:   {requests: 257, bytes: math.MaxInt},
	deleteLane: {requests: 256, bytes: 2 * maxBytesInFlight},
	normalLane: {requests: 128, bytes: maxBytesInFlight},
	callLane:   {requests: 128, bytes: maxBytesInFlight},
	watchLane:  {requests: 128, bytes: maxBytesInFlight},
}

type request struct {
	wire.Request
	lane   lane
	sentAt Time
	done   func(*wire.Reply) // called exactly once

	replySize int         // the least to expect
	weight    int         // its share of the bytes in flight
	receiving int         // the size of its reply, if that is large and has begun to arrive
	early     *wire.Reply // a refusal that overtook the replies to earlier requests
}

type requests struct {
	waiting   [lanes]fifo[*request]
	sent      fifo[*request] // in the order in which their replies are handled
	throttled fifo[*request]
	retry     timer

	pools  [lanes - normalLane]pool
	chokes map[chokeKey]Time // when each last broke a link
}

// send queues a request. The link must be up.
func (m *Machine) send(ln lane, req wire.Request, done func(*wire.Reply)) *request {
	r := &request{Request: req, lane: ln, done: done}
	m.requests.waiting[ln].push(r)
	return r
}

func (m *Machine) dispatch() {
	rs := &m.requests
	var batch []*wire.Request
	for ln, w := range windows {
		p := rs.poolOf(lane(ln))
		for p.requests < w.requests && p.bytes < w.bytes {
			r, ok := rs.waiting[ln].pop()
			if !ok {
				break
			}
			r.sentAt, r.weight = m.now, r.Size(m.link.aclSize)+max(r.replySize, p.expectedReply(r.Op))
			p.requests++
			p.bytes += r.weight
			rs.sent.push(r)
			batch = append(batch, &r.Request)
		}
	}
	if batch != nil {
		m.emit(Send{Link: m.link.id, Requests: batch})
	}
}

func (p *pool) expectedReply(op wire.Op) int {
	switch op {
	case wire.OpGetData:
		return p.recentData
	case wire.OpChildren:
		return p.recentListing
	default:
		return 0
	}
}

// expectBulk has the next few reads go out with care, since nothing is known of their size.
func (p *pool) expectBulk() { p.recentData = max(p.recentData, minBulkyReply) }

// noteReplySize raises an estimate at once, and lowers it by halves.
func (p *pool) noteReplySize(op wire.Op, reply *wire.Reply) {
	switch op {
	case wire.OpGetData:
		p.recentData = max(p.recentData/2, len(reply.Data))
	case wire.OpChildren:
		size := 0
		for _, name := range reply.Children {
			size += 4 + len(name)
		}
		p.recentListing = max(p.recentListing/2, size)
	default:
	}
}

func (in *Reply) apply(m *Machine) {
	rs := &m.requests
	switch {
	case !m.link.is(in.Link):
	case in.Code == wire.AuthRequired:
		// The server hangs up after the first request, and would refuse the rest too.
		m.failRequests(in.Code, in.Code)
		m.suspend(fmt.Errorf("%w: %s", ErrNoAuth, in.Code))
	case in.Overtook > 0:
		rs.keepEarly(in)
	case rs.sent.len() > 0:
		m.answerOldest(&in.Reply)
		for rs.sent.len() > 0 && rs.sent.first().early != nil {
			m.answerOldest(rs.sent.first().early)
		}
	}
}

// keepEarly puts a refusal aside until its turn, because the making of parents
// depends on the order of the replies.
func (rs *requests) keepEarly(in *Reply) {
	ahead := in.Overtook
	for _, r := range rs.sent.all() {
		if r.early == nil {
			if ahead == 0 {
				r.early = &in.Reply
				return
			}
			ahead--
		}
	}
}

func (m *Machine) answerOldest(reply *wire.Reply) {
	r, _ := m.requests.sent.pop()
	m.link.answered = true
	p := m.requests.poolOf(r.lane)
	p.requests--
	p.bytes -= r.weight
	m.noteDelay(r.sentAt)
	if reply.Code == wire.Throttled {
		m.retryLater(r)
		return
	}
	if !reply.Code.CanComeEarly() { // such a refusal may not count as a sign of life
		m.noteActivity(r.sentAt)
	}
	if reply.Code == wire.OK && r.Op.IsWrite() {
		m.renewLease(r.sentAt)
	}
	p.noteReplySize(r.Op, reply)
	r.done(reply)
}

// retryLater sends a throttled request again. It was not carried out, so those
// behind it have passed it. The machine relies only on the order of replies. A
// caller whose read relies on the sync before it must see that the answers come
// in the wrong order, and ask again.
func (m *Machine) retryLater(r *request) {
	rs, pause := &m.requests, m.link.timeout/50
	rs.throttled.push(r)
	if !rs.retry.running() {
		m.timers.set(&rs.retry, m.after(pause), func() {
			m.addStrain(m.now-pause, pause)
			for _, r := range rs.throttled.take() {
				rs.waiting[r.lane].push(r)
			}
		})
	}
}

// failRequests answers every request, with one code if it was sent and another if not.
func (m *Machine) failRequests(ifSent, ifUnsent wire.Code) {
	rs := &m.requests
	m.timers.stop(&rs.retry)
	for i := range rs.pools {
		rs.pools[i].requests, rs.pools[i].bytes = 0, 0
	}
	for i, r := range rs.sent.take() {
		code := ifSent
		if i == 0 && code == wire.ConnectionLoss && m.chokedTwice(r) {
			code = wire.Choked
		}
		if code.MayHaveRun() {
			m.late.noteCreates(r.Request, m.now)
		}
		r.done(&wire.Reply{Code: code})
	}
	unsent := rs.throttled.take()
	for ln := range lanes {
		unsent = append(unsent, rs.waiting[ln].take()...)
	}
	for _, r := range unsent {
		r.done(&wire.Reply{Code: ifUnsent})
	}
}

// check is a multi's step that fails unless the node exists.
func check(path string) wire.Request {
	return wire.Request{Op: wire.OpCheck, Path: path, Version: wire.AnyVersion}
}

func multi(ops ...wire.Request) wire.Request { return wire.Request{Op: wire.OpMulti, Ops: ops} }
