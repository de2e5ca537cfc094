package work

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/wire"
)

// tap is a delay proxy in this process, for the rows that count frames or
// break connections.
type tap struct {
	*proxy.Proxy
	addr string

	pings, beats, others atomic.Int64
}

// traffic counts what clients sent.
type traffic struct{ pings, beats, others float64 }

func (st *Stage) newTap(t Trial) (_ *tap, err error) {
	p := &tap{Proxy: proxy.New(nil)}
	p.addr, err = p.Listen(st.servers[0])
	if err != nil {
		p.Close()
		return nil, err
	}
	p.SetDelay(t.Delay)
	p.AddHook(func(_ context.Context, f proxy.Frame) proxy.Verdict {
		switch {
		case f.Dir != proxy.ToServer:
		case f.Op == wire.OpPing:
			p.pings.Add(1)
		case f.Op == wire.OpExists && strings.Contains(f.Path, "-lock-"):
			// A waiter that is not next sends this every 2 T, which is longer than any measurement.
		case f.Op == wire.OpMulti && f.Steps[len(f.Steps)-1].Op == wire.OpCheck: // any other ends in a write
			p.beats.Add(1)
		default:
			p.others.Add(1)
		}
		return proxy.Pass
	})
	return p, nil
}

// take returns the traffic since the last call.
func (p *tap) take() traffic {
	return traffic{float64(p.pings.Swap(0)), float64(p.beats.Swap(0)), float64(p.others.Swap(0))}
}

// settle waits until there is nothing but pings and beats. If that never comes
// it returns all the same, and what is measured next shows it.
func (p *tap) settle(ctx context.Context) error {
	for range 50 {
		if err := sleep(ctx, 200*time.Millisecond); err != nil || p.take().others == 0 {
			return err
		}
	}
	return nil
}
