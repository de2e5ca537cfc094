package tenure

import (
	"context"
	"fmt"
	"slices"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/peek"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// Get returns a node's data and version, or [ErrNoNode]. Use it to read what
// [Hold.Txn] writes. During a suspension it waits until the session has reconnected.
func (s *Session) Get(ctx context.Context, path string) (data []byte, version int32, err error) {
	if err := checkPath(path); err != nil {
		return nil, 0, err
	}
	return s.get(ctx, path)
}

func (s *Session) get(ctx context.Context, path string) (data []byte, version int32, err error) {
	reply, err := s.read(ctx, wire.OpGetData, path)
	if err == nil && reply.Code != wire.OK {
		err = core.Refusal("get", path, reply.Code)
	}
	peek.Offer(ctx, reply.Stat)
	return reply.Data, reply.Stat.Version, err
}

// Children returns the sorted names of a node's children, or [ErrNoNode]. It is
// for finding the locks under a path, which may be "/".
func (s *Session) Children(ctx context.Context, path string) ([]string, error) {
	if path != "/" {
		if err := checkPath(path); err != nil {
			return nil, err
		}
	}
	reply, err := s.read(ctx, wire.OpChildren, path)
	if err == nil && reply.Code != wire.OK {
		err = core.Refusal("list", path, reply.Code)
	}
	slices.Sort(reply.Children)
	return seqnode.WithoutKeeper(reply.Children), err
}

// Revoke asks a contender to let go, as Curator's Revoker does. node is the
// contender's [Participant.Node]. Revoke overwrites the contender's ID with a marker.
// The holder learns of it through [Hold.Revoked], writes its ID back, and is free to
// go on. Revoke refuses a node in [LatchLayout], and a persistent node.
func (s *Session) Revoke(ctx context.Context, node string) error {
	name, stat, err := s.findContender(ctx, node)
	if err != nil {
		return err
	}
	if stat.EphemeralOwner == 0 {
		return fmt.Errorf("%w %q: it is persistent, so there is no holder to ask; evict it instead", ErrInvalidPath, node)
	}
	if name.Kind == seqnode.Latch {
		return errLatch("Revoke")
	}
	answers, err := s.ask(ctx, wire.Request{Op: wire.OpSetData, Path: s.chroot + node, Data: []byte(seqnode.RevokeData), Version: wire.AnyVersion})
	if err == nil && answers[0].Reply.Code != wire.OK {
		err = core.Refusal("revoke", node, answers[0].Reply.Code)
	}
	return err
}

// errLatch refuses to set data on a latch's node, which would use up the watch
// of a Curator LeaderLatch behind it and leave that waiting for ever.
func errLatch(call string) error {
	return invalid(call + " cannot change a node in LatchLayout, since that stalls Curator's LeaderLatch")
}

// Evict deletes a contender's node, given as its [Participant.Node], and refuses
// any other kind of node. The successor is granted without waiting for the
// evicted holder's work to stop, so only fencing keeps the two apart.
//
// It also deletes a persistent node that has a contender's name, unless that
// node has children; see [Participant.Persistent].
func (s *Session) Evict(ctx context.Context, node string) error {
	_, stat, err := s.findContender(ctx, node)
	if err != nil {
		return err
	}
	if stat.NumChildren > 0 {
		return fmt.Errorf("%w %q: it has children, which no contender's node has", ErrInvalidPath, node)
	}
	answers, err := s.ask(ctx, wire.Request{Op: wire.OpDelete, Path: s.chroot + node, Version: wire.AnyVersion})
	// The node was there just now. If it is gone, an attempt of ours whose answer was lost
	// may have deleted it, so that counts as success.
	if err == nil && answers[0].Reply.Code != wire.OK && answers[0].Reply.Code != wire.NoNode {
		err = core.Refusal("evict", node, answers[0].Reply.Code)
	}
	return err
}

func (s *Session) findContender(ctx context.Context, node string) (seqnode.Node, wire.Stat, error) {
	parent, child := zkpath.Split(node)
	name, ok := seqnode.Parse(child)
	// A contender's name does not count toward the limit on a path's length.
	if !ok || len(parent) > zkpath.MaxLen+len(seqnode.PermitDir) || zkpath.Check(node) != nil {
		if err := checkPath(node); err != nil {
			return name, wire.Stat{}, err
		}
		return name, wire.Stat{}, fmt.Errorf("%w %q: it is not a contender's node", ErrInvalidPath, node)
	}
	reply, err := s.read(ctx, wire.OpExists, node)
	if err == nil && reply.Code != wire.OK {
		err = core.Refusal("find", node, reply.Code)
	}
	return name, reply.Stat, err
}
