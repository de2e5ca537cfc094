package main

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/seqnode"
)

// heldVar lists the names of the nodes of every tenure that encloses a command.
// Names are random, so one that is in a line proves that its hold is on that very
// lock and still lasts, however the servers and the chroot were spelled.
const heldVar = "TENURE_HELD"

// heldWith returns the value of heldVar for a command that runs under hold.
func heldWith(hold *tenure.Hold) string {
	return strings.TrimSpace(os.Getenv(heldVar) + " " + path.Base(hold.Node()))
}

// checkNesting fails if the holds that enclose this process keep it from ever
// being granted, since they last until it has ended. Otherwise it reports whether
// this is a reader inside a reader of the same lock.
func (c *contender) checkNesting(ctx context.Context) (insideReader bool, err error) {
	held := strings.Fields(os.Getenv(heldVar))
	if len(held) == 0 {
		return false, nil
	}
	dir := c.path
	if c.leases > 0 {
		dir += seqnode.PermitDir
	}
	// A line that cannot be listed is either empty or will refuse the claim too.
	names, _ := c.s.Children(ctx, dir)
	enclosing := seqnode.Line(slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(held, name) }))
	switch {
	case len(enclosing) < max(c.leases, 1):
		return false, nil
	case c.leases > 0:
		return false, c.deadlock("holds every lease")
	case c.shared && enclosing[0].Kind == seqnode.Read:
		return true, nil
	}
	return false, c.deadlock("holds it")
}

func (c *contender) deadlock(what string) error {
	return fmt.Errorf("waiting for %s would deadlock: this command runs inside a tenure that %s", c.path, what)
}
