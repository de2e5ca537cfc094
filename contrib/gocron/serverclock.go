package tenuregocron

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure-go/tenure"
)

// maxTickLead is how far a tick may be ahead of the servers' clock, as for [tenure.Once].
const maxTickLead = 5 * time.Minute

// A serverClock tells the time by the servers' clock. That shows only in the times of nodes, so
// it joins a group for a moment. From then on it counts by this process's monotonic clock.
type serverClock struct {
	group  *tenure.Group
	read   time.Time // what the servers' clock showed
	readAt time.Time
}

func (c *serverClock) now() time.Time { return c.read.Add(time.Since(c.readAt)).UTC() }

func (c *serverClock) isFarBehind(tick time.Time) bool { return tick.Sub(c.now()) > maxTickLead }

// set reads the servers' clock.
func (c *serverClock) set(ctx context.Context) error {
	membership, err := c.group.Join(ctx, nil)
	if err != nil {
		return err
	}
	defer membership.Close()
	for membership.Err() == nil {
		members, err := c.group.Members(ctx)
		if err != nil {
			return err
		}
		if len(members) > 0 { // during a suspension, Join does not wait for the node
			c.read, c.readAt = members[0].Joined, time.Now()
			return nil
		}
	}
	return membership.Err()
}

// check refuses a tick that is too far ahead.
func (c *serverClock) check(ctx context.Context, tick time.Time) error {
	if !c.isFarBehind(tick) {
		return nil
	}
	// The servers' clock may have been put forward since it was read.
	if err := c.set(ctx); err != nil || !c.isFarBehind(tick) {
		return err
	}
	return fmt.Errorf("tenuregocron: the tick %s is more than %v ahead of the servers' clock, which says %s; check both clocks",
		tick.Format(time.RFC3339), maxTickLead, c.now().Format(time.RFC3339))
}
