package tenure

import "time"

// Stats is a snapshot of a [Session]. Its counters start at [Connect].
type Stats struct {
	Connected bool   // false while suspended, lost or closed
	SessionID int64  // of the ZooKeeper session; zero between a loss and the next
	Server    string // the host:port connected to, or empty
	Ailing    bool   // the connection is too slow or unsteady; see [Session.ObserveLink]

	Suspensions   int64         // broken connections and lapsed leases
	Expiries      int64         // ZooKeeper sessions lost
	Grants        int64         // holds granted
	WaitTime      time.Duration // spent in line, summed over the waits that have ended
	DroppedEvents int64         // lost by streams whose readers fell behind

	Holds   int // live now
	Waiters int // claims in line now
	// LeaseRemaining is how long a hold would last if no write succeeded from
	// now on. A session renews its lease only while it holds or is next in line,
	// and otherwise lets this run down to zero.
	LeaseRemaining time.Duration
}

// Stats returns the session's state, counters and gauges. It does no I/O.
func (s *Session) Stats() Stats {
	s.mu.Lock()
	stats := s.stats
	s.mu.Unlock()
	stats.DroppedEvents = s.streams.Dropped()
	stats.LeaseRemaining = max(0, time.Duration(s.leaseUntil.Load())-s.now())
	return stats
}
