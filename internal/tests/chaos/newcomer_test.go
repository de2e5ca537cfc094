package chaos

import (
	"context"
	"testing"
	"time"

	"github.com/tenure-go/tenure"
)

const newcomerName = "the newcomer"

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

// preempt is one candidacy that outranks every other. The pause after it gives the others their turns.
func (c *contender) preempt(ctx context.Context) {
	c.standWith(ctx, tenure.WithID(c.name), tenure.WithPriority(2), tenure.Preempt(c.upTo(5*time.Millisecond)))
	sleep(ctx, c.upTo(500*time.Millisecond))
}
