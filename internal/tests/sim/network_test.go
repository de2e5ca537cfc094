package sim

import (
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/core/pipeline"
	"github.com/tenure-go/tenure/internal/wire"
)

// network is what ails one client's way to the servers, on every connection.
type network struct {
	up, down       time.Duration // added to each message
	bandwidth      int           // bytes in each T, each way; zero for no limit
	upFor, downFor time.Duration // a flapping link's connections last so long, so far apart
	until          core.Time     // when it heals; all that it held up has arrived by then
}

// network returns what ails the client now.
func (cl *client) network() network {
	if cl.w.now >= cl.ailment.until {
		return network{}
	}
	return cl.ailment
}

// arrival returns when a message gets through, if the one before it does at last.
func (cl *client) arrival(last core.Time, delay time.Duration, size int) core.Time {
	w, n := cl.w, cl.network()
	at := max(last, w.now+delay)
	if n.bandwidth > 0 {
		at += w.timeout * time.Duration(size) / time.Duration(n.bandwidth)
	}
	return max(last, min(at, n.until), w.now+w.upTo(w.latency))
}

const smallFrame = 32

func (e *ensemble) toServer(c *conn, size int, do func()) {
	c.upAt = c.client.arrival(c.upAt, c.client.network().up, smallFrame+size)
	e.w.at(c.upAt, func() {
		if !c.closed && !c.deaf {
			c.active = true
			do()
		}
	})
}

func (e *ensemble) toClient(c *conn, size int, in core.Input) {
	c.downAt = c.client.arrival(c.downAt, c.client.network().down, smallFrame+size)
	e.w.at(c.downAt, func() {
		if _, reply := in.(*core.Reply); reply {
			c.replying--
		}
		if !c.closed && !c.mute {
			c.heard = e.w.now
			c.client.post(in)
		}
	})
}

func (e *ensemble) reply(c *conn, reply wire.Reply) {
	size := len(reply.Data) + 64*len(reply.Children)
	if size >= pipeline.LargeFrame {
		e.toClient(c, 0, core.Receiving{Link: c.link, Size: size})
	}
	c.replying++
	e.toClient(c, size, &core.Reply{Link: c.link, Reply: reply})
}

// flap breaks c after a while if its client's link flaps.
func (e *ensemble) flap(c *conn) {
	w, cl := e.w, c.client
	if n := cl.network(); n.upFor > 0 {
		w.at(max(c.downAt, w.now)+n.upFor, func() {
			if n := cl.network(); n.upFor > 0 && !c.closed {
				cl.cutUntil = max(cl.cutUntil, min(w.now+n.downFor, n.until))
				e.hangUp(c)
			}
		})
	}
}

func (w *world) slowLink() network {
	delay := w.timeout/20 + pick(w, w.upTo(w.timeout/3), w.upTo(w.timeout))
	return pick(w, network{up: delay}, network{down: delay}, network{up: delay / 2, down: delay / 2})
}

func (w *world) narrowLink() network {
	return network{bandwidth: 256 << w.rng.IntN(12)}
}

func (w *world) flappingLink() network {
	return network{upFor: 1 + pick(w, w.upTo(3*w.latency), w.upTo(w.timeout/2), w.upTo(2*w.timeout)), downFor: pick(w, w.span(w.timeout), w.upTo(w.timeout))}
}

// ail puts n between a client and the servers until the given time.
func (w *world) ail(cl *client, n network, until core.Time) {
	n.until = until
	if cl.ailment = n; cl.conn != nil {
		w.ensemble.flap(cl.conn)
	}
}
