package work

import (
	"context"
	"math"
	"time"
)

// drain queues a crowd behind its first member, and measures from that one's release
// to the last grant. Each takes the lock once.
func drain(recipe Recipe, sessions int) func(context.Context, *Stage, Trial) (Sample, error) {
	return func(ctx context.Context, st *Stage, t Trial) (Sample, error) {
		var before int64
		c := contest{
			recipe: recipe, servers: st.relayed, paths: []string{t.path}, sessions: min(sessions, t.Size), workers: t.Size, holders: 1,
			length: math.MaxInt64,
			gate: func() (err error) {
				before, err = st.awaitLine(ctx, t)
				return err
			},
		}
		if sessions > 1 {
			// In a rush each session's nodes would stand together, and most handoffs would stay within one.
			c.pace = time.Millisecond
		}
		s, err := st.contend(ctx, t.Client, c)
		if err != nil {
			return s, err
		}
		after, err := st.replied(ctx, t.Client)
		s.Replied = after - before
		return s, err
	}
}

// awaitLine waits until the trial's crowd is in line, and the servers send it little
// more than the answers to pings. It returns how many bytes they have sent by then.
func (st *Stage) awaitLine(ctx context.Context, t Trial) (replied int64, err error) {
	if t.Client == Etcd {
		err = st.etcd.awaitWatches(ctx, t.Size-1)
	} else {
		err = st.awaitChildren(ctx, t.path, t.Size)
	}
	const little = 4 << 10
	for last := int64(-little); err == nil; last = replied {
		replied, err = st.replied(ctx, t.Client)
		if err != nil || replied-last < little {
			break
		}
		err = sleep(ctx, 300*time.Millisecond)
	}
	return replied, err
}
