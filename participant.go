package tenure

import (
	"context"
	"slices"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/wire"
)

// readBatch is how many nodes are read at a time, so that a long line does not
// hold up the session's claims.
const readBatch = 64

// A Participant is a holder or a waiter, as the server shows it.
type Participant struct {
	ID      string    // the node's data
	Node    string    // its full path, without the chroot
	Token   int64     // its fencing token: the ID of the transaction that created it
	Holding bool      // nobody blocks it
	Joined  time.Time // by the server's clock

	// Persistent says that the node belongs to no session, as after some restores
	// from a backup. It stays in line until [Session.Evict] removes it. Events
	// do not set this field.
	Persistent bool
}

// contender is a node that was read.
type contender struct {
	Participant
	name  seqnode.Node
	owner int64
}

func (rs *recipeSet) participants(ctx context.Context) ([]Participant, error) {
	if err := rs.check(ctx); err != nil {
		return nil, err
	}
	var all []Participant
	for _, r := range rs.recipes {
		var line []contender
		var err error
		if r.family == semaphoreFamily {
			line, err = rs.s.semaphoreLine(ctx, r.path, r.permits)
		} else {
			line, err = rs.s.line(ctx, r.path, 1)
		}
		if err != nil {
			return nil, err
		}
		for _, c := range line {
			all = append(all, c.Participant)
		}
	}
	return all, nil
}

// semaphoreLine returns the permits, and then those who wait at the gate.
func (s *Session) semaphoreLine(ctx context.Context, path string, permits int) ([]contender, error) {
	// The gate is read first, so that a contender who moves from it to a permit between the
	// two reads is not missed.
	gate, err := s.line(ctx, path+seqnode.GateDir, 1)
	if err != nil {
		return nil, err
	}
	line, err := s.line(ctx, path+seqnode.PermitDir, permits)
	if err != nil {
		return nil, err
	}
	for i, g := range gate {
		hasPermit := i == 0 && slices.ContainsFunc(line, func(l contender) bool { return l.owner == g.owner && l.Token > g.Token })
		if g.Holding = false; !hasPermit {
			line = append(line, g)
		}
	}
	return line, nil
}

func (s *Session) line(ctx context.Context, path string, permits int) ([]contender, error) {
	names, err := s.list(ctx, path)
	if err != nil {
		return nil, err
	}
	var line []contender
	for batch := range slices.Chunk(names, readBatch) {
		found, err := s.readNodes(ctx, path, batch)
		if err != nil {
			return nil, err
		}
		line = append(line, found...)
	}
	names = names[:0]
	for _, c := range line {
		names = append(names, c.name)
	}
	for i, holding := range seqnode.Holding(names, permits) {
		line[i].Holding = holding
	}
	return line, nil
}

// first returns the first contender that is still there when it is read.
func (s *Session) first(ctx context.Context, path string) (Participant, error) {
	for {
		names, err := s.list(ctx, path)
		if err != nil {
			return Participant{}, err
		}
		if len(names) == 0 {
			return Participant{}, ErrNoLeader
		}
		found, err := s.readNodes(ctx, path, names[:min(len(names), 4)])
		if err != nil {
			return Participant{}, err
		}
		if len(found) > 0 {
			leader := found[0].Participant
			leader.Holding = true
			if leader.ID == seqnode.RevokeData { // callers may take the ID for an address
				leader.ID = ""
			}
			return leader, nil
		}
	}
}

func (s *Session) list(ctx context.Context, path string) ([]seqnode.Node, error) {
	reply, err := s.read(ctx, wire.OpChildren, path)
	if err == nil && reply.Code != wire.OK && reply.Code != wire.NoNode {
		err = core.Refusal("list", path, reply.Code)
	}
	return seqnode.Line(reply.Children), err
}

// readNodes leaves out the nodes that have gone since they were listed.
func (s *Session) readNodes(ctx context.Context, path string, names []seqnode.Node) ([]contender, error) {
	requests := make([]wire.Request, len(names))
	for i, n := range names {
		requests[i] = wire.Request{Op: wire.OpGetData, Path: s.chroot + path + "/" + n.Name}
	}
	answers, err := s.ask(ctx, requests...)
	if err != nil {
		return nil, err
	}
	var found []contender
	for i, a := range answers {
		node, stat := s.userPath(requests[i].Path), a.Reply.Stat
		switch a.Reply.Code {
		case wire.NoNode:
		case wire.OK:
			p := Participant{ID: string(a.Reply.Data), Node: node, Token: stat.Czxid, Joined: time.UnixMilli(stat.Ctime), Persistent: stat.EphemeralOwner == 0}
			found = append(found, contender{Participant: p, name: names[i], owner: stat.EphemeralOwner})
		default:
			return nil, core.Refusal("read", node, a.Reply.Code)
		}
	}
	return found, nil
}
