package work

import (
	"context"
	"log/slog"
	"time"

	"github.com/tenure-go/tenure"
)

// reconnect times from the closing of a connection to the client's word that it
// has its session back.
func reconnect(ctx context.Context, st *Stage, t Trial) (s Sample, err error) {
	tap, err := st.newTap(t)
	if err != nil {
		return s, err
	}
	defer tap.Close()

	var reconnected func() error
	if t.Client == Tenure {
		session, err := tenure.Connect(ctx, tap.addr, tenure.WithLogger(slog.New(slog.DiscardHandler)))
		if err != nil {
			return s, err
		}
		defer session.Close()
		events := session.Subscribe(ctx)
		reconnected = func() error { return await(ctx, events, isKind(tenure.Reconnected)) }
	} else {
		conn, events, err := connectStock(ctx, tap.addr)
		if err != nil {
			return s, err
		}
		defer conn.Close()
		reconnected = func() error { return await(ctx, events, hasSession) }
	}

	for start := time.Now(); s.Ops == 0 || time.Since(start) < t.Length; s.Ops++ {
		// A client backs off from a connection that breaks as soon as it is made.
		if err := sleep(ctx, 20*time.Millisecond); err != nil {
			return s, err
		}
		m := startMeter()
		tap.Disconnect()
		if err := reconnected(); err != nil {
			return s, err
		}
		s.Latencies = append(s.Latencies, time.Since(m.began))
		m.stop(&s)
	}
	return s, nil
}
