package tenure

import (
	"context"
	"fmt"
)

// A nil context or a zero value is a mistake in the program. These checks make
// it a panic in the caller, where it could otherwise hang, or bring down the
// session goroutine with a trace that does not show the caller.

func require(ok bool, complaint string) {
	if !ok {
		panic("tenure: " + complaint)
	}
}

func requireContext(ctx context.Context) { require(ctx != nil, "nil Context") }

func (s *Session) requireMade() { require(s.stopped != nil, "a Session must come from Connect") }

func (c *Claim) requireMade() { require(c.life.Done() != nil, "a Claim must come from Join") }

func (m *Membership) requireMade() { require(m.life.Done() != nil, "a Membership must come from Join") }

func (h *Hold) requireMade() { require(h.term != nil, "a Hold must come from a grant") }

func (rs *recipeSet) requireMade() {
	require(rs.s != nil || rs.invalid != nil, "a Lock, RWMutex, Election, Group or Once must come from a Session")
}

// check returns what is wrong with the description of rs, if anything.
func (rs *recipeSet) check(ctx context.Context) error {
	requireContext(ctx)
	rs.requireMade()
	if rs.invalid == nil {
		rs.s.requireMade()
	}
	return rs.invalid
}

// A server drops the connection on a request over about 1 MiB and keeps the
// session, so a retry would never end. These limits keep every request smaller.
const (
	maxID         = 64 << 10
	maxMemberData = 64 << 10
	maxACL        = 16 << 10
)

// checkMemberData also checks ctx, so that nothing is published for a call that fails.
func checkMemberData(ctx context.Context, data []byte) error {
	requireContext(ctx)
	if len(data) > maxMemberData {
		return fmt.Errorf("%w: the member's data has %d bytes; the limit is %d", ErrTooLarge, len(data), maxMemberData)
	}
	if ctx.Err() != nil {
		return contextError(ctx)
	}
	return nil
}
