package work

import (
	"context"
	"time"

	"github.com/tenure-go/tenure"
)

// holdErr calls Hold.Err. A call is too quick to time alone, so each latency is
// the mean of a batch.
func holdErr(ctx context.Context, session *tenure.Session, tap *tap, t Trial) (s Sample, err error) {
	hold, err := session.Mutex(t.path).Acquire(ctx)
	if err != nil {
		return s, err
	}
	if err := tap.settle(ctx); err != nil {
		return s, err
	}
	const batch = 10000
	m := startMeter()
	for ; s.Ops == 0 || time.Since(m.began) < t.Length; s.Ops += batch {
		start := time.Now()
		for range batch {
			if err := hold.Err(); err != nil {
				return s, err
			}
		}
		s.Latencies = append(s.Latencies, time.Since(start)/batch)
	}
	m.stop(&s)

	// The lease is due a beat in each interval, and one more can straddle them.
	sent, due := tap.take(), float64(1+s.Elapsed/(session.Timeout()/6))
	s.Counts = map[string]float64{Requests: sent.others + max(0, sent.beats-due), ChannelTrip: channelTrip()}
	return s, hold.Release()
}

// channelTrip returns the least that asking another goroutine can cost.
func channelTrip() float64 {
	const trips = 10000
	ask, answer := make(chan struct{}), make(chan struct{})
	defer close(ask)
	go func() {
		for range ask {
			answer <- struct{}{}
		}
	}()
	start := time.Now()
	for range trips {
		ask <- struct{}{}
		<-answer
	}
	return float64(time.Since(start)) / trips
}
