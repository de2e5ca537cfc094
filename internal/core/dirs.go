package core

import "github.com/tenure-go/tenure/internal/zkpath"

// maxDirs is how many paths a session is sure to remember. It keeps at most twice that.
const maxDirs = 2048

// guesses is how many times a session guesses wrongly that a path is missing before it stops
// guessing so of its siblings. A wrong guess costs a request, and no guess a round trip.
const guesses = 4

// rareUses is how often a path may be used and still count as that of a short-lived key.
const rareUses = 2

// dirs remembers whether each path that our nodes go under exists. When recent is full it
// replaces older, so a path that goes unused is forgotten. An entry decides only what to ask
// for first, so a wrong one costs time and nothing else.
type dirs struct{ recent, older map[string]dir }

type dir struct {
	exists  bool
	uses    uint8 // up to rareUses+1
	guesses uint8 // while this is positive, a path below that we do not know is taken to be missing
}

func (ds *dirs) get(path string) dir {
	d, ok := ds.recent[path]
	if !ok {
		if d, ok = ds.older[path]; ok {
			ds.put(path, d)
		}
	}
	return d
}

func (ds *dirs) put(path string, d dir) {
	if ds.recent == nil || len(ds.recent) >= maxDirs {
		ds.older, ds.recent = ds.recent, make(map[string]dir)
	}
	ds.recent[path] = d
}

func (ds *dirs) update(path string, change func(*dir)) dir {
	before := ds.get(path)
	after := before
	if change(&after); after != before {
		ds.put(path, after)
	}
	return after
}

// use counts a use of path, and reports whether it is still rarely used.
func (ds *dirs) use(path string) bool {
	return ds.update(path, func(d *dir) { d.uses = min(d.uses+1, rareUses+1) }).uses <= rareUses
}

func (ds *dirs) setExists(path string, exists bool) {
	ds.update(path, func(d *dir) { d.exists = exists })
}

// found notes that path exists, and so all above it.
func (ds *dirs) found(path string) {
	for ; path != "" && !ds.get(path).exists; path = parentOf(path) {
		ds.setExists(path, true)
	}
}

func (ds *dirs) expectMissingBelow(path string) {
	ds.update(path, func(d *dir) { d.guesses = guesses })
}

// base returns the nearest ancestor of path that is known to exist. The root is "".
func (ds *dirs) base(path string) string {
	for path = parentOf(path); path != "" && !ds.get(path).exists; {
		path = parentOf(path)
	}
	return path
}

// seemsMissing counts a use of path, and guesses whether it must be made first. A rarely used
// path may be missing although we have seen it, because whoever made it deletes it again.
func (ds *dirs) seemsMissing(path string) bool {
	return (ds.use(path) || !ds.get(path).exists) && ds.get(ds.base(path)).guesses > 0
}

// isSettled reports whether path exists and is used so often that nobody deletes it.
func (ds *dirs) isSettled(path string) bool {
	d := ds.get(path)
	return d.exists && d.uses > rareUses
}

func parentOf(path string) string {
	parent, _ := zkpath.Split(path)
	return parent
}
