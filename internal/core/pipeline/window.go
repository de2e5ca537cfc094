package pipeline

import (
	"math"

	"github.com/tenure-go/tenure/internal/wire"
)

// A Lane is a request's priority. Requests in one lane are sent in order.
type Lane uint8

// The lanes, the most urgent first.
const (
	Beats   Lane = iota // what renews the lease
	Deletes             // deletes of our own nodes
	Claims              // all else that a claim or a hold needs
	Calls               // users' reads and transactions, and what keeps our members in their groups
	Watches             // the reads of observers, of which there may be thousands
	lanes
)

const (
	// maxBytes is small, since a beat waits for all that is ahead of it.
	maxBytes = 32 << 10
	// minBulkyReply is what the reply to a read of a user's data is taken to weigh
	// until larger ones have been seen. It lets eight such reads be on their way.
	minBulkyReply = maxBytes / 8
)

// windows say how much of its pool may be in flight for one more request of a lane to go out.
var windows = [lanes]struct{ requests, bytes int }{
	Beats:   {257, math.MaxInt},
	Deletes: {256, 2 * maxBytes},
	Claims:  {128, maxBytes},
	Calls:   {128, maxBytes},
	Watches: {128, maxBytes},
}

// A pool counts what some lanes have in flight. The lanes up to Claims share the first, and each
// later lane has its own. So a claim waits for none of their backlog, and cannot starve them.
type pool struct {
	requests, bytes int
	// A reply's size is not known beforehand, so the latest of its kind stand in.
	recentData, recentListing int
}

const pools = lanes - Claims

func (p *Pipeline) poolOf(ln Lane) *pool { return &p.pools[max(ln, Claims)-Claims] }

func (p *pool) hasRoom(ln Lane) bool {
	return p.requests < windows[ln].requests && p.bytes < windows[ln].bytes
}

func (p *pool) add(r *Request, aclSize int) {
	replySize := r.replySize
	switch r.Op {
	case wire.OpGetData:
		replySize = max(replySize, p.recentData)
	case wire.OpChildren:
		replySize = max(replySize, p.recentListing)
	}
	r.weight = r.Size(aclSize) + replySize
	p.requests++
	p.bytes += r.weight
}

// remove also learns from r's reply. An estimate rises at once, and falls by halves.
func (p *pool) remove(r *Request) {
	p.requests--
	p.bytes -= r.weight
	switch {
	case r.reply.Code == wire.Throttled:
	case r.Op == wire.OpGetData:
		p.recentData = max(p.recentData/2, len(r.reply.Data))
	case r.Op == wire.OpChildren:
		size := 0
		for _, name := range r.reply.Children {
			size += 4 + len(name)
		}
		p.recentListing = max(p.recentListing/2, size)
	}
}
