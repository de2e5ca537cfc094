package proxy

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Recorder keeps the frames that go through a proxy.
type Recorder struct {
	stop func()

	mu     sync.Mutex
	frames []recorded
}

type recorded struct {
	Frame
	delivered time.Time
}

// Record starts a recording.
func (p *Proxy) Record() *Recorder {
	r := &Recorder{}
	r.stop = p.AddHook(func(_ context.Context, f Frame) Verdict {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.frames = append(r.frames, recorded{f, time.Now()})
		return Pass
	})
	return r
}

// Stop ends the recording, which can still be read.
func (r *Recorder) Stop() { r.stop() }

func (r *Recorder) snapshot() []recorded {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.frames)
}

// Frames returns the recorded frames that match, in order of delivery.
func (r *Recorder) Frames(match Match) []Frame {
	var frames []Frame
	for _, f := range r.snapshot() {
		if match(f.Frame) {
			frames = append(frames, f.Frame)
		}
	}
	return frames
}

// Requests returns the recorded requests, pings aside.
func (r *Recorder) Requests() []Frame { return r.Frames(Frame.IsRequest) }

// RoundTrips returns the length of the longest chain of requests on one
// connection in which each was sent after the last had been answered. Set a
// delay first, or a quick reply can overtake a request that wasn't waiting for
// it. Under synctest any delay makes the count exact.
func (r *Recorder) RoundTrips() int {
	var (
		trips    int
		opener   int32     // the xid of the request that began this trip
		answered time.Time // when it was answered; zero until then
	)
	for _, f := range r.snapshot() {
		switch {
		case f.IsRequest() && (trips == 0 || !answered.IsZero() && !f.Arrived.Before(answered)):
			trips++
			opener, answered = f.Xid, time.Time{}
		case f.IsReply() && f.Xid == opener:
			answered = f.delivered
		}
	}
	return trips
}
