package driver

import (
	"context"
	"slices"
	"time"
)

// renewEvery is how often Config.Renew may see whether anything is due. One long timer
// would do worse, since it stands still while a machine sleeps and tickets go on ageing.
const renewEvery = time.Second

// startRenewing calls cfg.Renew on a goroutine of its own, so that a slow renewal holds up
// neither a link nor a dial. The function that it returns ends that goroutine and waits for it.
func startRenewing(cfg Config) (stop func()) {
	if cfg.Renew == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for live := true; live; live = sleep(ctx, renewEvery) {
			err := cfg.Renew(ctx, slices.Clone(cfg.Servers))
			if err != nil && ctx.Err() == nil {
				cfg.NotRenewed(err)
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}
