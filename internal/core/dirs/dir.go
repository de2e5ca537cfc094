package dirs

import (
	"slices"

	"github.com/tenure-go/tenure/internal/wire"
)

// A Dir is a path that nodes are to go under, with our progress in making it.
type Dir struct {
	known *Known
	path  string
	attempt
}

type attempt struct {
	missing bool // the path must be made before the next create
	deep    bool // so must its ancestors, as far up as they are not known to exist
	guessed bool // no create has failed; the path only seems to be missing
	refusal Refusal

	// made has the rarely used containers that we made in one go, from the top down to the path.
	// They are deleted with our last node there, because a server reaps only about 160 a second.
	made []container
}

// A Refusal says why a path cannot be made. Its Code is OK if nothing has been refused.
type Refusal struct {
	Path string
	Code wire.Code
}

// container is a parent that we made.
type container struct {
	path  string
	czxid int64
	// confirmed says that a read, made after the path below it was, showed this very node.
	confirmed bool
}

// A Step is a request to send, and the function that must get its reply.
type Step struct {
	wire.Request
	Done func(*wire.Reply)
}

// Dir returns the Dir at path, which is taken to exist.
func (k *Known) Dir(path string) Dir { return Dir{known: k, path: path} }

// Missing reports whether Make must come before the next create.
func (d *Dir) Missing() bool { return d.missing }

// Refusal returns why the last Make has failed.
func (d *Dir) Refusal() Refusal { return d.refusal }

// Use counts a new use of the path, and guesses whether it is missing.
func (d *Dir) Use() {
	d.known.countUse(d.path)
	if d.known.seemsMissing(d.path) {
		d.missing, d.deep, d.guessed = true, true, true
	}
}

// Expect says whether the path is missing, which teaches the session nothing about other paths.
func (d *Dir) Expect(missing bool) { d.missing = missing }

// Reset forgets our progress, and what we have made.
func (d *Dir) Reset() { d.attempt = attempt{} }

// Found records that a create under the path has succeeded.
func (d *Dir) Found() {
	d.attempt = attempt{made: d.made}
	d.known.found(d.path)
}

// NotFound records that a create has failed for want of the path.
func (d *Dir) NotFound() {
	d.missing = true
	d.known.setExists(d.path, false)
}

// Make returns the requests that make the path. The creates under it follow without waiting.
// If those fail again, as when a container is reaped in between, the path is made again.
func (d *Dir) Make(persistent bool) (steps []Step) {
	k := d.known
	base, deep, guessed := k.base(d.path), d.deep, d.guessed
	d.Reset()
	var reads []Step // they confirm the ancestors that we made; a listing confirms the path itself
	for end := len(base) + 1; deep && end < len(d.path); end++ {
		if d.path[end] != '/' {
			continue
		}
		ancestor := d.path[:end]
		k.countUse(ancestor)
		rare := k.isRare(ancestor)
		steps = append(steps, d.create(ancestor, persistent, func(bool) bool { return rare }))
		if rare && d.isContainer(ancestor, persistent) {
			reads = append(reads, Step{wire.Request{Op: wire.OpExists, Path: ancestor}, func(r *wire.Reply) { d.confirm(ancestor, r.Stat) }})
		}
	}
	steps = append(steps, d.create(d.path, persistent, func(made bool) bool {
		if made && base != "" {
			k.expectMissingBelow(base)
		} else if !made && guessed {
			k.loseGuessBelow(base)
		}
		return k.isRare(d.path)
	}))
	return append(steps, reads...)
}

func (d *Dir) isContainer(path string, persistent bool) bool {
	return !persistent && len(path) > len(d.known.chroot)
}

// create asks for one node. It tells learn whether this request made the node. learn
// answers whether the path is rarely used, in which case a new container is noted for deletion.
func (d *Dir) create(path string, persistent bool, learn func(made bool) (rare bool)) Step {
	// A container's data is null. That mark tells package txnplan that data written there needs keeping.
	req := wire.Request{Op: wire.OpCreateContainer, Path: path, Flags: wire.FlagContainer}
	if !d.isContainer(path, persistent) {
		req = wire.Request{Op: wire.OpCreate, Path: path, Data: []byte{}}
	}
	return Step{req, func(r *wire.Reply) {
		above := d.made
		d.made = nil
		switch {
		case r.Code.Unanswered():
			d.Reset()
			return
		case r.Code == wire.NoNode:
			d.deep = true
			d.known.foundNoParent(path)
			return
		case r.Code == wire.OK || r.Code == wire.NodeExists:
			// The server checks ACLs first, so it also refuses to make a node that exists.
			// Since this one exists now, any refusal higher up was of that harmless kind.
			d.refusal = Refusal{}
			d.known.found(path)
		default:
			d.refusal = Refusal{path, r.Code}
		}
		made := r.Code == wire.OK
		if made {
			d.known.expectMissingBelow(parentOf(path))
		}
		rare := learn(made)
		if !rare || !made || req.Op != wire.OpCreateContainer {
			return
		}
		if len(above) > 0 && above[len(above)-1].path != parentOf(path) {
			above = nil // throttling has reordered them
		}
		d.made = append(above, container{path: path, czxid: r.Zxid})
	}}
}

// Listed takes in the Stat that came with a listing of the path.
func (d *Dir) Listed(stat wire.Stat) { d.confirm(d.path, stat) }

// confirm is given the Stat of the path or of one of its ancestors. That is still our container
// if it has the same czxid. A read from before the path was made shows nothing, since an empty
// container can be replaced at any time.
func (d *Dir) confirm(path string, stat wire.Stat) {
	for i, c := range d.made {
		if c.path == path && d.made[len(d.made)-1].path == d.path {
			d.made[i].confirmed = stat.Czxid == c.czxid && stat.Version == 0
		}
	}
}

// TakeDeletes returns the deletes of the containers that we made, from the path upwards, as far
// as their paths fit in so many bytes. The server reaps the rest. A delete fails if its container
// has been given data or a child.
func (d *Dir) TakeDeletes(bytes int) (deletes []wire.Request) {
	path := d.path
	for _, c := range slices.Backward(d.made) {
		bytes -= len(c.path)
		if c.path != path || !c.confirmed || bytes < 0 {
			break
		}
		deletes = append(deletes, wire.Request{Op: wire.OpDelete, Path: path, Version: 0})
		d.known.setExists(path, false)
		path = parentOf(path)
	}
	d.made = nil
	if len(deletes) > 0 {
		d.known.expectMissingBelow(path)
	}
	return deletes
}
