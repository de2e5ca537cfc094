package tenure

import (
	"context"
	"fmt"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

// An Op is one step of [Hold.Txn].
type Op struct{ req wire.Request }

// OpCreate creates a persistent node, whose parent must exist. Do not put data
// directly under a lock's path, where it confuses other clients.
func OpCreate(path string, data []byte) Op {
	return Op{wire.Request{Op: wire.OpCreate, Path: path, Data: append([]byte{}, data...)}}
}

// OpSet sets a node's data if it has that version. A version of -1 matches any.
func OpSet(path string, data []byte, version int32) Op {
	return Op{wire.Request{Op: wire.OpSetData, Path: path, Data: append([]byte{}, data...), Version: version}}
}

// OpDelete deletes a node if it has that version. A version of -1 matches any.
func OpDelete(path string, version int32) Op {
	return Op{wire.Request{Op: wire.OpDelete, Path: path, Version: version}}
}

var opVerbs = map[wire.Op]string{wire.OpCreate: "create", wire.OpSetData: "set", wire.OpDelete: "delete"}

// Txn applies ops atomically, and only while the hold's node exists. The server
// checks that in the same transaction, so it is safe even after a pause.
//
// If the hold has ended, the error is its cause. If the request was sent but
// the connection broke or ctx ended first, the error is [ErrUnknownOutcome].
// Any other error means that nothing was changed.
func (h *Hold) Txn(ctx context.Context, ops ...Op) error {
	h.requireMade()
	s := h.term.claim.s
	steps := make([]wire.Request, len(ops))
	for i, op := range ops {
		if op.req.Op == 0 {
			return invalid(fmt.Sprintf("Txn: op %d is the zero Op", i))
		}
		if err := checkPath(op.req.Path); err != nil {
			return err
		}
		steps[i] = op.req
		steps[i].Path = s.chroot + op.req.Path
	}
	return h.term.transact(ctx, steps, false, h.term.multi(steps))
}

// Verify asks a quorum whether the hold's node still exists, and returns nil if
// it did at some moment during the call. It checks every part of a MultiLock.
func (h *Hold) Verify(ctx context.Context) error {
	h.requireMade()
	return h.term.transact(ctx, nil, true, h.term.multi(nil))
}

// Proclaim changes the ID that others see for this hold's node. The new ID lasts as
// long as that node does. Proclaim is refused in [LatchLayout].
func (h *Hold) Proclaim(ctx context.Context, id string) error {
	h.requireMade()
	if err := checkID(id); err != nil {
		return err
	}
	if h.term.claim.recipes[0].kind == seqnode.Latch {
		return errLatch("Proclaim")
	}
	t := h.term
	in := core.Proclaim{Claim: t.claim.id, Term: t.id, ID: id}
	if h.parts == nil {
		in.Only = h.node.Node
	}
	var steps []wire.Request
	for _, n := range t.nodes {
		if in.Only == "" || in.Only == n.Node {
			steps = append(steps, OpSet(n.Node, []byte(id), wire.AnyVersion).req)
		}
	}
	return t.transact(ctx, steps, true, func(_ int, call core.CallID) core.Input {
		in.Call = call
		return in
	})
}

// multi returns the input for a transaction that t guards.
func (t *term) multi(steps []wire.Request) func(int, core.CallID) core.Input {
	return func(_ int, call core.CallID) core.Input {
		return core.Call{Call: call, Claim: t.claim.id, Term: t.id, Request: wire.Request{Op: wire.OpMulti, Ops: steps}}
	}
}

// transact runs a transaction that takes effect only while t's nodes exist. input makes
// the request, and steps are its operations, which are used here for the size limit and
// for errors. A repeatable transaction is sent again if its answer is lost.
func (t *term) transact(ctx context.Context, steps []wire.Request, repeatable bool, input func(int, core.CallID) core.Input) error {
	s := t.claim.s
	if size := t.txnSize(steps); size > maxTxn {
		return fmt.Errorf("%w: the transaction has %d bytes; the limit is %d", ErrTooLarge, size, maxTxn)
	}
	for {
		if err := s.awaitLink(ctx, t); err != nil {
			return err
		}
		answers, err := s.call(ctx, 1, input)
		if err != nil {
			if repeatable || ctx.Err() == nil {
				return err
			}
			return fmt.Errorf("%w: %w", ErrUnknownOutcome, err)
		}
		switch a := answers[0]; {
		case a.Err != nil && t.err() != nil:
			return t.err()
		case a.Err != nil:
			return a.Err
		case a.Reply.Code == wire.OK:
			return nil
		case a.Reply.Code == wire.Choked:
			return fmt.Errorf("%w: %w: %s", ErrUnknownOutcome, ErrTooLarge, a.Reply.Code)
		case a.Reply.Code == wire.ConnectionLoss && !repeatable:
			return fmt.Errorf("%w: the connection broke before the answer came", ErrUnknownOutcome)
		case !unanswered(a):
			step := steps[a.Reply.Failed]
			return core.Refusal(opVerbs[step.Op], s.userPath(step.Path), a.Reply.Code)
		}
	}
}

// txnSize returns the length on the wire of steps and their guards.
func (t *term) txnSize(steps []wire.Request) int {
	size := (&wire.Request{Op: wire.OpMulti, Ops: steps}).Size(t.claim.s.aclSize)
	for _, n := range t.nodes {
		size += (&wire.Request{Op: wire.OpCheck, Path: n.Node}).Size(0)
	}
	return size
}
