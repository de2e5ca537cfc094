package proxy

import "time"

// speed is how fast one direction carries bytes.
type speed struct {
	delay     time.Duration
	bandwidth int // in bytes a second; zero for no limit
}

// SetDelay adds roundTrip to every round trip, half of it each way.
func (p *Proxy) SetDelay(roundTrip time.Duration) { p.Delay(BothWays, roundTrip/2) }

// Delay makes all that travels in direction d arrive that much later, including
// what is already on its way. Bytes are delayed from their own arrival, so
// requests sent together still cost one round trip.
func (p *Proxy) Delay(d Direction, delay time.Duration) {
	p.changeSpeed(d, func(s *speed) { s.delay = delay })
}

// Throttle lets each connection carry only bytesPerSecond in direction d, or any
// amount if that is zero. A large frame trickles through, and the rest queue behind it.
func (p *Proxy) Throttle(d Direction, bytesPerSecond int) {
	p.changeSpeed(d, func(s *speed) { s.bandwidth = bytesPerSecond })
}

// FullSpeed undoes SetDelay, Delay and Throttle.
func (p *Proxy) FullSpeed() { p.changeSpeed(BothWays, func(s *speed) { *s = speed{} }) }

func (p *Proxy) changeSpeed(d Direction, change func(*speed)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, way := range []Direction{ToServer, ToClient} {
		if d&way != 0 {
			change(&p.speeds[way])
		}
	}
	close(p.speedChanged)
	p.speedChanged = make(chan struct{})
}

// speed returns the lane's speed, and a channel that is closed when it changes.
func (ln *lane) speed() (speed, <-chan struct{}) {
	p := ln.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.speeds[ln.dir], p.speedChanged
}

// awaitDelay returns once c has been delayed for long enough, or the link closes.
func (ln *lane) awaitDelay(c chunk) {
	for ln.ctx.Err() == nil {
		s, changed := ln.speed()
		rest := s.delay - time.Since(c.arrived)
		if rest <= 0 {
			return
		}
		ln.alarm.sleep(ln.ctx, rest, changed)
	}
}

// writeThrottled writes data no faster than the bandwidth allows.
func (ln *lane) writeThrottled(data []byte) {
	const piecesPerSecond = 100
	// Each piece is due a fixed time after the last was due, so that waking late
	// does not lower the rate.
	for due := time.Now(); len(data) > 0; {
		s, _ := ln.speed()
		if s.bandwidth <= 0 {
			ln.write(data)
			return
		}
		n := min(len(data), max(1, s.bandwidth/piecesPerSecond))
		cost := time.Duration(n) * time.Second / time.Duration(s.bandwidth)
		due = due.Add(cost)
		sleep(ln.ctx, time.Until(due), nil)
		woke := time.Now()
		if !ln.waitOutBlackhole() {
			return
		}
		due = due.Add(time.Since(woke)) // time in a blackhole earns no burst
		ln.write(data[:n])
		data = data[n:]
	}
}
