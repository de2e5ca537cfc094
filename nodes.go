package tenure

import (
	"context"
	"fmt"
	"slices"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
	"github.com/tenure-go/tenure/internal/zkpath"
)

// Get returns a node's data and version, or [ErrNoNode]. It is the read that
// goes with [Hold.Txn]. During a suspension it waits.
func (s *Session) Get(ctx context.Context, path string) (data []byte, version int32, err error) {
	if err := checkPath(path); err != nil {
		return nil, 0, err
	}
	reply, err := s.read(ctx, wire.OpGetData, path)
	if err == nil && reply.Code != wire.OK {
		err = core.Refusal("get", path, reply.Code)
	}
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
	return reply.Children, err
}

// Revoke asks the contender at node, a [Participant.Node], to let go, as
// Curator's Revoker does. It overwrites that contender's ID. The holder learns
// of it through [Hold.Revoked], and is free to go on. A node in [LatchLayout]
// is refused.
func (s *Session) Revoke(ctx context.Context, node string) error {
	name, err := s.findContender(ctx, node)
	if err != nil {
		return err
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

// Evict deletes the contender's node at node, a [Participant.Node], and refuses
// any other kind of node. The successor is granted without waiting for the
// evicted holder's work to stop, so only fencing keeps the two apart.
func (s *Session) Evict(ctx context.Context, node string) error {
	if _, err := s.findContender(ctx, node); err != nil {
		return err
	}
	answers, err := s.ask(ctx, wire.Request{Op: wire.OpDelete, Path: s.chroot + node, Version: wire.AnyVersion})
	// It was there just now. If it is gone, our own first attempt may have done it.
	if err == nil && answers[0].Reply.Code != wire.OK && answers[0].Reply.Code != wire.NoNode {
		err = core.Refusal("evict", node, answers[0].Reply.Code)
	}
	return err
}

func (s *Session) findContender(ctx context.Context, node string) (seqnode.Node, error) {
	parent, child := zkpath.Split(node)
	name, ok := seqnode.Parse(child)
	// A contender's name does not count toward the limit on a path's length.
	if !ok || len(parent) > zkpath.MaxLen+len(seqnode.LeaseDir) || zkpath.Check(node) != nil {
		if err := checkPath(node); err != nil {
			return name, err
		}
		return name, fmt.Errorf("%w %q: it is not a contender's node", ErrInvalidPath, node)
	}
	reply, err := s.read(ctx, wire.OpExists, node)
	switch {
	case err != nil:
		return name, err
	case reply.Code != wire.OK:
		return name, core.Refusal("find", node, reply.Code)
	case reply.Stat.EphemeralOwner == 0:
		return name, fmt.Errorf("%w %q: it is not a contender's node, since it is not ephemeral", ErrInvalidPath, node)
	}
	return name, nil
}
