package chaos

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
)

// A newcomer is a preferred candidate that has a new Session in each round, as if it had
// been restarted. The other clients lose their sessions so often that they stay on
// probation, and so almost never preempt.
type newcomer struct {
	contender
	saboteur *saboteur
}

func (n *newcomer) connect(t *testing.T, server int) {
	n.session = n.ConnectTo(t, server, sessionOptions...)
	n.saboteur.victim = n.Proxy(n.session)
	n.saboteur.victim.AddHook(n.countReordering)
}

// start has the newcomer contend until stop is called.
func (n *newcomer) start(ctx context.Context) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var contending sync.WaitGroup
	contending.Go(func() { n.contend(ctx) })
	return func() {
		cancel()
		contending.Wait()
	}
}

// preempt is one candidacy that outranks every other. The pause after it gives the others their turns.
func (c *contender) preempt(ctx context.Context) {
	c.standWith(ctx, tenure.WithID(c.name), tenure.WithPriority(2), tenure.Preempt(c.upTo(5*time.Millisecond)))
	sleep(ctx, c.upTo(500*time.Millisecond))
}
