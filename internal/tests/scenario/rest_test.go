package scenario

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// node is an ephemeral node as the server shows it.
type node struct {
	path  string
	id    string
	owner int64
}

// nodes returns the contenders' nodes, in a fixed order.
func (w *witness) nodes() (nodes []node) {
	w.t.Helper()
	await(w.t, suite.Patience, func() error {
		nodes = nil
		conn := w.env.Admin.Conn()
		for _, dir := range w.dirs() {
			names, _, err := conn.Children(dir)
			if err != nil && !errors.Is(err, zk.ErrNoNode) {
				return err
			}
			slices.Sort(names)
			for _, name := range names {
				data, stat, err := conn.Get(dir + "/" + name)
				if err != nil {
					return err
				}
				if stat.EphemeralOwner > 0 { // a container's is negative
					nodes = append(nodes, node{dir + "/" + name, string(data), stat.EphemeralOwner})
				}
			}
		}
		return nil
	})
	return nodes
}

// open returns the contenders whose claims go on.
func (w *witness) open() []*contender {
	return slices.DeleteFunc(slices.Clone(w.contenders), (*contender).isDone)
}

// twoTimeouts is the time that Live allows.
func (w *witness) twoTimeouts() time.Duration {
	limit := suite.Patience
	for _, c := range w.contenders {
		limit = min(limit, 2*c.s.Timeout())
	}
	return limit
}

// live waits for someone to hold, and returns who. That is nil only if no claim
// is open.
func (w *witness) live() (holder *contender) {
	w.t.Helper()
	await(w.t, w.twoTimeouts(), func() error {
		open := w.open()
		if i := slices.IndexFunc(open, func(c *contender) bool { return c.holding() != nil }); i >= 0 {
			holder = open[i]
		} else if len(open) > 0 {
			return fmt.Errorf("not Live: %d wait at %s and nobody holds", len(open), w.path)
		}
		return nil
	})
	return holder
}

// rest is called once the faults are healed. It checks Live and Clean.
func (w *witness) rest() {
	w.t.Helper()
	w.live()
	await(w.t, suite.Patience, func() error {
		if err := w.clean(); err != nil {
			return fmt.Errorf("not Clean: %w", err)
		}
		return nil
	})
}

func (w *witness) clean() error {
	owned := map[string][]node{}
	for _, n := range w.nodes() {
		owned[n.id] = append(owned[n.id], n)
	}
	for _, c := range w.open() {
		if err := c.accountsFor(owned[c.id]); err != nil {
			return fmt.Errorf("%s has %v: %w", c.id, owned[c.id], err)
		}
		delete(owned, c.id)
	}
	if len(owned) > 0 {
		return fmt.Errorf("no open claim owns %v", owned)
	}
	return nil
}

// accountsFor checks that a holder has just the nodes that it holds, and that a
// waiter has a node, and at most one in each directory.
func (c *contender) accountsFor(nodes []node) error {
	var paths, held []string
	for i, n := range nodes {
		if n.owner != c.s.Stats().SessionID {
			return errors.New("one is of an old session")
		}
		if i > 0 && path.Dir(n.path) == path.Dir(nodes[i-1].path) {
			return errors.New("two are in one line")
		}
		paths = append(paths, n.path)
	}
	if len(nodes) == 0 {
		return errors.New("it is not in line")
	}
	if g := c.holding(); g != nil {
		for _, part := range partsOf(g.Hold) {
			held = append(held, part.Node())
		}
		if !slices.Equal(paths, held) {
			return fmt.Errorf("it holds %v", held)
		}
	}
	return nil
}

// finish checks that all who still wait get their turn, and leave nothing.
func (w *witness) finish() {
	w.t.Helper()
	w.rest()
	if len(w.open()) == 0 {
		return
	}
	for c := w.live(); c != nil; c = w.live() {
		c.leave()
	}
	w.rest()
}

func finishAll(all []*witness) {
	for _, w := range all {
		w.finish()
	}
}
