// Package line keeps the contenders under one path in order, as far as a session knows them.
//
// A line has the contenders of the last listing, less those known to be gone, plus our own newer
// ones. Nobody ever joins it ahead of a node that exists. So once a listing has shown a node of
// ours, the line has everyone who can be ahead of that node, and needs no other listing.
package line

import (
	"iter"
	"math"
	"slices"

	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

// A Contender is a node in line. N is what the session keeps about a node of its own.
type Contender[N comparable] struct {
	seqnode.Node
	Own     N         // zero if the node is another session's
	Refusal wire.Code // why the node cannot be watched

	listed   bool   // a listing has shown this node of ours
	listedIn uint64 // the epoch of the last one that did
}

// Listed reports whether any listing has shown c, which must be ours.
func (c Contender[N]) Listed() bool { return c.listed }

func (c Contender[N]) isOurs() bool {
	var another N
	return c.Own != another
}

// A Line is the contenders of one path. Its zero value is empty.
type Line[N comparable] struct {
	contenders   []Contender[N]
	own          int
	ownExclusive int
	exact        bool
	// epoch rises when the nodes ahead of ours may have changed unseen. A listing counts for a
	// node only within the epoch in which it was answered.
	epoch uint64
}

// Len returns the number of contenders.
func (l *Line[N]) Len() int { return len(l.contenders) }

// At returns the contender at a place, counted from zero.
func (l *Line[N]) At(place int) Contender[N] { return l.contenders[place] }

// All yields every contender with its place.
func (l *Line[N]) All() iter.Seq2[int, Contender[N]] { return slices.All(l.contenders) }

// Front is like All, but stops when no later node of ours can be first or next. That is after our
// last node or our second exclusive one, so a grant costs the same for any number of waiters.
func (l *Line[N]) Front() iter.Seq2[int, Contender[N]] {
	end := 0
	for left, exclusive := l.own, 0; left > 0 && exclusive < 2; end++ {
		c := &l.contenders[end]
		if !c.isOurs() {
			continue
		}
		left--
		if c.Kind.Exclusive() {
			exclusive++
		}
	}
	return slices.All(l.contenders[:end])
}

// Search returns the place that a node has or would have, and whether it is there.
func (l *Line[N]) Search(name seqnode.Node) (place int, found bool) {
	return slices.BinarySearchFunc(l.contenders, name, func(c Contender[N], n seqnode.Node) int { return seqnode.Compare(c.Node, n) })
}

// Index returns the first place from the given one on whose contender satisfies f, or -1.
func (l *Line[N]) Index(from int, f func(Contender[N]) bool) int {
	i := slices.IndexFunc(l.contenders[from:], f)
	if i < 0 {
		return -1
	}
	return from + i
}

// Names returns the contenders' names, in a new slice.
func (l *Line[N]) Names() []seqnode.Node {
	names := make([]seqnode.Node, len(l.contenders))
	for i, c := range l.contenders {
		names[i] = c.Node
	}
	return names
}

// Own returns how many of the contenders are ours.
func (l *Line[N]) Own() int { return l.own }

// OwnExclusive returns how many of ours are of a kind that holds alone.
func (l *Line[N]) OwnExclusive() int { return l.ownExclusive }

// OwnNodes returns ours in order, in a new slice.
func (l *Line[N]) OwnNodes() []N {
	nodes := make([]N, 0, l.own)
	for _, c := range l.contenders {
		if c.isOurs() {
			nodes = append(nodes, c.Own)
		}
	}
	return nodes
}

// Allows returns the smallest count of permits in the names before a place.
func (l *Line[N]) Allows(end int) int {
	limit := math.MaxInt
	for _, c := range l.contenders[:end] {
		limit = min(limit, c.Allows())
	}
	return limit
}

// Exact reports whether no node has been seen to go since the last listing. If one has, time has
// passed, and others that we do not watch may have gone too.
func (l *Line[N]) Exact() bool { return l.exact }

// Age ends the line's exactness, although no node has left it.
func (l *Line[N]) Age() { l.exact = false }

// Confirmed reports whether the line has everyone who can be ahead of our node at a place.
func (l *Line[N]) Confirmed(place int) bool {
	c := &l.contenders[place]
	return c.listed && c.listedIn == l.epoch
}

// Distrust says that news may have been missed. No node is confirmed until the next listing.
func (l *Line[N]) Distrust() { l.epoch++ }

// Refuse records why the node at a place cannot be watched.
func (l *Line[N]) Refuse(place int, code wire.Code) { l.contenders[place].Refusal = code }

// Insert adds a node that we have just made.
func (l *Line[N]) Insert(name seqnode.Node, own N) {
	place, _ := l.Search(name)
	l.contenders = slices.Insert(l.contenders, place, Contender[N]{Node: name, Own: own})
	l.count(name, 1)
}

// Remove takes out the contender at a place, and returns it.
func (l *Line[N]) Remove(place int) Contender[N] {
	c := l.contenders[place]
	if place == 0 { // the usual case, which must not cost more in a long line
		l.contenders[0] = Contender[N]{}
		l.contenders = l.contenders[1:]
	} else {
		l.contenders = slices.Delete(l.contenders, place, place+1)
	}
	l.exact = false
	switch {
	case c.isOurs():
		l.count(c.Node, -1)
	case c.Kind == seqnode.Write:
		// The writer may have downgraded, and left a reader in its place. If a writer of ours
		// has, then we made that reader, and it is in line already.
		l.Distrust()
	}
	return c
}

func (l *Line[N]) count(own seqnode.Node, change int) {
	l.own += change
	if own.Kind.Exclusive() {
		l.ownExclusive += change
	}
}

// Clear empties the line.
func (l *Line[N]) Clear() { l.contenders, l.own, l.ownExclusive = nil, 0, 0 }

// Replace takes in a listing, which was made after every node of ours that is in line.
//
// It returns those of ours that the listing lacks. They stay until the caller removes them. It also
// returns and leaves out the strays: names that we made, but that belong to no node of ours.
func (l *Line[N]) Replace(listing []seqnode.Node, weMade func(name string) bool) (missing []N, strays []string) {
	old := l.contenders
	fresh := make([]Contender[N], 0, len(listing)+1)
	// keepMissing takes the first of the old contenders, which the listing lacks.
	keepMissing := func() {
		if c := old[0]; c.isOurs() {
			c.Refusal = wire.OK
			missing = append(missing, c.Own)
			fresh = append(fresh, c)
		}
		old = old[1:]
	}
	for _, name := range listing {
		for len(old) > 0 && seqnode.Compare(old[0].Node, name) < 0 {
			keepMissing()
		}
		switch {
		case len(old) > 0 && old[0].isOurs() && old[0].Name == name.Name:
			fresh = append(fresh, Contender[N]{Node: old[0].Node, Own: old[0].Own, listed: true, listedIn: l.epoch})
			old = old[1:]
		case weMade(name.Name):
			strays = append(strays, name.Name)
		default:
			fresh = append(fresh, Contender[N]{Node: name})
		}
	}
	for len(old) > 0 {
		keepMissing()
	}
	l.contenders, l.exact = fresh, true
	return missing, strays
}
