// Package dirs makes the paths that a session's nodes go under, and deletes again those of
// short-lived keys. It remembers which paths exist, and guesses from that whether a new one is
// missing, so that a lock on a new key takes one round trip. It does no I/O.
package dirs

import "github.com/tenure-go/tenure/internal/zkpath"

const (
	// remembered is how many paths a session is sure to remember. It keeps at most twice that.
	remembered = 2048
	// guesses is how many times a session guesses wrongly that a path is missing before it stops
	// guessing so of its siblings. A wrong guess costs a request, and no guess a round trip.
	guesses = 4
	// rareUses is how often a path may be used and still count as that of a short-lived key.
	rareUses = 2
)

// Known is what a session knows of paths. An entry decides only what to ask for first, so a
// wrong one costs time and nothing else.
type Known struct {
	chroot string
	// When recent is full it replaces older, so a path that goes unused is forgotten.
	recent, older map[string]dir
}

type dir struct {
	exists  bool
	uses    uint8 // up to rareUses+1
	guesses uint8 // while this is positive, a path below that we do not know is taken to be missing
}

// NewKnown returns a Known for a session with that chroot. The chroot's own nodes are made
// persistent, because other clients cannot make their chroot if it has been reaped.
func NewKnown(chroot string) *Known { return &Known{chroot: chroot} }

// Settled reports whether path exists and is used so often that nobody deletes it.
func (k *Known) Settled(path string) bool {
	d := k.get(path)
	return d.exists && d.uses > rareUses
}

func (k *Known) get(path string) dir {
	if d, ok := k.recent[path]; ok {
		return d
	}
	d, ok := k.older[path]
	if ok {
		k.put(path, d)
	}
	return d
}

func (k *Known) put(path string, d dir) {
	if k.recent == nil || len(k.recent) >= remembered {
		k.older, k.recent = k.recent, make(map[string]dir)
	}
	k.recent[path] = d
}

func (k *Known) update(path string, change func(*dir)) {
	before := k.get(path)
	after := before
	change(&after)
	if after != before {
		k.put(path, after)
	}
}

func (k *Known) countUse(path string) {
	k.update(path, func(d *dir) { d.uses = min(d.uses+1, rareUses+1) })
}

func (k *Known) isRare(path string) bool { return k.get(path).uses <= rareUses }

func (k *Known) setExists(path string, exists bool) {
	k.update(path, func(d *dir) { d.exists = exists })
}

// found notes that path exists, and so all above it.
func (k *Known) found(path string) {
	for ; path != "" && !k.get(path).exists; path = parentOf(path) {
		k.setExists(path, true)
	}
}

// foundNoParent notes that the parent of path is missing. If we thought otherwise, all that
// we know of that branch is out of date.
func (k *Known) foundNoParent(path string) {
	if !k.get(parentOf(path)).exists {
		return
	}
	for ; path != ""; path = parentOf(path) {
		k.setExists(path, false)
	}
}

func (k *Known) expectMissingBelow(path string) {
	k.update(path, func(d *dir) { d.guesses = guesses })
}

func (k *Known) loseGuessBelow(path string) {
	k.update(path, func(d *dir) { d.guesses = max(d.guesses, 1) - 1 })
}

// base returns the nearest ancestor of path that is known to exist. The root is "".
func (k *Known) base(path string) string {
	path = parentOf(path)
	for path != "" && !k.get(path).exists {
		path = parentOf(path)
	}
	return path
}

// seemsMissing guesses whether path must be made first. A rarely used path may be missing
// although we have seen it, because whoever made it deletes it again.
func (k *Known) seemsMissing(path string) bool {
	return (k.isRare(path) || !k.get(path).exists) && k.get(k.base(path)).guesses > 0
}

func parentOf(path string) string {
	parent, _ := zkpath.Split(path)
	return parent
}
