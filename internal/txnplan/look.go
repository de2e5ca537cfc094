package txnplan

import (
	"slices"

	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

const (
	// maxProbes is how many of a path's ancestors are asked for in one round trip.
	maxProbes = 8
	// maxDescendants is how many nodes below an empty one are searched for signs of a lock.
	maxDescendants = 64
)

// look is what has been read from the server. Asking it for anything else adds a read to
// wanted, and the plan that rested on the question is thrown away.
type look struct {
	replies map[readKey]wire.Reply
	wanted  []wire.Request
}

type readKey struct {
	op   wire.Op
	path string
}

// read returns the reply to a read, whose code is NotSent if that has yet to be sent.
func (l *look) read(op wire.Op, path string) wire.Reply {
	reply, asked := l.replies[readKey{op, path}]
	if !asked {
		request := wire.Request{Op: op, Path: path}
		reply = wire.Reply{Code: wire.NotSent}
		l.wanted = append(l.wanted, request)
		l.learn(request, reply)
	}
	return reply
}

func (l *look) learn(read wire.Request, reply wire.Reply) {
	if l.replies == nil {
		l.replies = make(map[readKey]wire.Reply)
	}
	l.replies[readKey{read.Op, read.Path}] = reply
}

// firstMissing returns the index of the first of dirs that does not exist, where each is the
// parent of the next. It narrows that down with a few reads at a time, since a path may have
// two thousand elements. A node that we may not read does exist.
func (l *look) firstMissing(dirs []string) int {
	low, high := 0, len(dirs) // the answer is from low to high
	for low < high {
		stride := (high - low + maxProbes - 1) / maxProbes
		known := true
		for i := low + stride - 1; i < high; i += stride {
			switch l.read(wire.OpExists, dirs[i]).Code {
			case wire.NotSent:
				known = false
			case wire.NoNode:
				high = i
			default:
				low = i + 1
			}
		}
		if !known {
			return len(dirs)
		}
	}
	return low
}

// mayBeContainer reports whether the server may delete the node at path by itself.
//
// No reply says so. Our own containers have null data, which a read can tell from empty data.
// Those of Curator and of earlier releases look like any empty node, so they are known by their
// company: they have lost all their children, or have an ephemeral node or such a node below them.
func (l *look) mayBeContainer(path string) bool {
	if !isBlank(l.read(wire.OpExists, path)) {
		return false
	}
	content := l.read(wire.OpGetData, path)
	if content.Code != wire.OK {
		return content.Code == wire.NoNode // it has just been deleted, and may come back, as a container does
	}
	return content.Data == nil || l.hasSignsOfALock(path)
}

func (l *look) hasSignsOfALock(top string) bool {
	paths := []string{top}
	for i := 0; i < len(paths); i++ {
		node := l.read(wire.OpExists, paths[i])
		switch {
		case node.Code == wire.NoNode || node.Stat.EphemeralOwner != 0:
			return true
		case !isBlank(node) || node.Stat.Cversion == 0:
			continue
		}
		listing := l.read(wire.OpChildren, paths[i])
		if listing.Code != wire.NotSent && len(listing.Children) == 0 {
			return true
		}
		for _, name := range listing.Children[:min(len(listing.Children), 1+maxDescendants-len(paths))] {
			paths = append(paths, paths[i]+"/"+name)
		}
	}
	return false
}

// isBlank reports whether a reply shows a persistent node that has never had any data.
func isBlank(r wire.Reply) bool {
	return r.Code == wire.OK && r.Stat.Version == 0 && r.Stat.DataLength == 0 && r.Stat.EphemeralOwner == 0
}

// ancestors returns the nodes above path, from the top down.
func ancestors(path string) (dirs []string) {
	for dir, _ := zkpath.Split(path); dir != ""; dir, _ = zkpath.Split(dir) {
		dirs = append(dirs, dir)
	}
	slices.Reverse(dirs)
	return dirs
}
