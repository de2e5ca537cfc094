// Package pipeline holds a session's requests from when they are made until they are answered.
// It decides what goes out next, and limits how much is in flight. A server answers in order, so
// whatever is in flight delays all that follows. A backlog therefore waits here, where more urgent
// requests can pass it.
package pipeline

import (
	"github.com/tenure-go/tenure/internal/core/fifo"
	"github.com/tenure-go/tenure/internal/core/timers"
	"github.com/tenure-go/tenure/internal/wire"
)

// A Request is one request, with the function that gets its reply.
type Request struct {
	wire.Request
	lane   Lane
	sentAt timers.Time
	done   func(*wire.Reply) // called exactly once

	replySize int         // the least to expect
	weight    int         // its share of the bytes in flight
	receiving int         // the size of its reply, if that is large and has begun to arrive
	reply     *wire.Reply // set once it has come, which may be before its turn
}

// ExpectBulk says that r reads a user's data, which may be large.
func (r *Request) ExpectBulk() { r.replySize = minBulkyReply }

// SentAt returns when r was sent.
func (r *Request) SentAt() timers.Time { return r.sentAt }

// Code returns the result of a request that Next has returned.
func (r *Request) Code() wire.Code { return r.reply.Code }

// Finish hands the reply to whoever made a request that Next has returned.
func (r *Request) Finish() { r.done(r.reply) }

// Pipeline is the requests of one session. Its zero value is empty.
type Pipeline struct {
	waiting   [lanes]fifo.Queue[*Request]
	sent      fifo.Queue[*Request] // in the order in which their replies are handled
	throttled fifo.Queue[*Request]
	pools     [pools]pool
	chokes    map[chokeKey]timers.Time // when each last broke a link
}

// Add queues a request. done is called exactly once, by Finish or by Fail.
func (p *Pipeline) Add(ln Lane, req wire.Request, done func(*wire.Reply)) *Request {
	r := &Request{Request: req, lane: ln, done: done}
	p.waiting[ln].Push(r)
	return r
}

// ExpectBulk has the next few reads in a lane go out with care, since nothing is known of their size.
func (p *Pipeline) ExpectBulk(ln Lane) {
	pool := p.poolOf(ln)
	pool.recentData = max(pool.recentData, minBulkyReply)
}

// Dispatch returns the requests to send now, in order. aclSize is as for wire.Request.Size.
func (p *Pipeline) Dispatch(now timers.Time, aclSize int) (batch []*wire.Request) {
	for ln := range lanes {
		pool, waiting := p.poolOf(ln), &p.waiting[ln]
		for waiting.Len() > 0 && pool.hasRoom(ln) {
			r := waiting.Pop()
			r.sentAt = now
			pool.add(r, aclSize)
			p.sent.Push(r)
			batch = append(batch, &r.Request)
		}
	}
	return batch
}

// InFlight returns the requests that have been sent and not yet answered, the oldest first.
func (p *Pipeline) InFlight() []*Request { return p.sent.All() }

// Receive takes in a reply, which overtook so many older requests. It is put aside until its
// turn, because callers depend on the order of the replies.
func (p *Pipeline) Receive(reply *wire.Reply, overtook int) {
	for _, r := range p.sent.All() {
		switch {
		case r.reply != nil:
		case overtook > 0:
			overtook--
		default:
			r.reply = reply
			return
		}
	}
}

// Next returns the oldest request if it has its reply, and otherwise nil. The caller must
// give it to Postpone if the server has throttled it, and otherwise call its Finish.
func (p *Pipeline) Next() *Request {
	if p.sent.Len() == 0 || p.sent.First().reply == nil {
		return nil
	}
	r := p.sent.Pop()
	p.poolOf(r.lane).remove(r)
	return r
}

// Postpone keeps a throttled request until Retry. It was not carried out, so those behind it have
// passed it. A caller whose read relies on the sync before it must see that the answers come in the
// wrong order, and ask again.
func (p *Pipeline) Postpone(r *Request) {
	r.reply = nil
	p.throttled.Push(r)
}

// Retry puts the postponed requests at the back of their lanes.
func (p *Pipeline) Retry() {
	for _, r := range p.throttled.Take() {
		p.waiting[r.lane].Push(r)
	}
}

// Fail answers every request: the oldest in flight with one code, the others in flight with a
// second, and those that were not sent with a third.
func (p *Pipeline) Fail(oldest, sent, unsent wire.Code) {
	for i := range p.pools {
		p.pools[i].requests, p.pools[i].bytes = 0, 0
	}
	code := oldest
	for _, r := range p.sent.Take() {
		r.done(&wire.Reply{Code: code})
		code = sent
	}
	rest := p.throttled.Take()
	for ln := range lanes {
		rest = append(rest, p.waiting[ln].Take()...)
	}
	for _, r := range rest {
		r.done(&wire.Reply{Code: unsent})
	}
}
