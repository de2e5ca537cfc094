package sim

import (
	"slices"
	"strings"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// stop cancels an observer.
func (o *observer) stop(cl *client) {
	if !o.stopped {
		o.stopped = true
		cl.post(core.Unobserve(o.Observe))
	}
}

// watchesAtRest checks that the server has no watch that none of a client's users wants.
func (j *judge) watchesAtRest() {
	for _, cl := range j.w.clients {
		if cl.closed {
			continue
		}
		for _, path := range j.w.ensemble.tree.Watched(cl.session.id) {
			if !cl.caresAbout(path) {
				j.w.failf("Clean: %s has a watch on %s, which nobody wants", cl.name, short(path))
			}
		}
	}
}

func (cl *client) caresAbout(path string) bool {
	parent, _ := zkpath.Split(path)
	observed := slices.ContainsFunc(cl.observers, func(o *observer) bool {
		return !o.stopped && o.seen.Err == nil && (o.Path == path || o.Path == parent && o.Subject != core.Data)
	})
	claimed := slices.ContainsFunc(cl.claims, func(c *claim) bool { return strings.HasPrefix(path, c.spec.Parts[0].Path) })
	return observed || claimed || slices.ContainsFunc(cl.members, func(mb *member) bool { return mb.path == path })
}
