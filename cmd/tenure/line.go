package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/seqnode"
)

const maxLeases = math.MaxInt32

// A line is the contenders at a path, whatever recipe they follow.
type line struct {
	contenders []tenure.Participant
	mixed      bool     // there is both a semaphore and another recipe
	unknown    []string // the nodes in below that seem to be contenders of a client that we do not know
	below      []string // the children that are no part of the recipe
}

// readLine gives an empty line for a path that does not exist, since the server
// removes a lock's path when nobody is left there.
func (inv *invocation) readLine(ctx context.Context, s *tenure.Session, at string) (l line, err error) {
	ctx, cancel := inv.bound(ctx)
	defer cancel()
	defer func() { err = explain(ctx, err) }()

	children, err := s.Children(ctx, at)
	if errors.Is(err, tenure.ErrNoNode) {
		return line{}, nil
	}
	if err == nil && at != "/" && len(children) > 0 {
		l.contenders, err = s.Mutex(at).Participants(ctx)
	}
	if err != nil {
		return line{}, err
	}
	taken := map[string]bool{"/zookeeper": true}
	for _, p := range l.contenders {
		taken[p.Node] = true
	}
	if at != "/" && slices.Contains(children, "leases") {
		leases, err := readSemaphore(ctx, s, at)
		if err != nil {
			return line{}, err
		}
		l.mixed = len(l.contenders) > 0 && len(leases) > 0
		l.contenders = append(l.contenders, leases...)
		taken[at+"/locks"], taken[at+"/leases"] = leases != nil, leases != nil
	}
	for _, name := range children {
		if child := path.Join(at, name); !taken[child] {
			l.below = append(l.below, child)
			if seqnode.Foreign(name) {
				l.unknown = append(l.unknown, child)
			}
		}
	}
	return l, nil
}

// readSemaphore returns nil unless someone has a lease at the path.
//
// The number of leases is stored nowhere. But a contender makes its lease while
// it holds the mutex at at/locks, and keeps that mutex until the lease counts.
func readSemaphore(ctx context.Context, s *tenure.Session, at string) ([]tenure.Participant, error) {
	all, err := s.Semaphore(at, maxLeases).Participants(ctx)
	if err != nil || len(all) == 0 || !strings.Contains(path.Base(all[0].Node), "-lease-") {
		return nil, err
	}
	gate, err := s.Election(at + "/locks").Leader(ctx)
	if errors.Is(err, tenure.ErrNoLeader) {
		return all, nil
	}
	for i, p := range all {
		all[i].Holding = p.Holding && p.Token < gate.Token
	}
	return all, err
}

func (l line) holders() []tenure.Participant {
	return slices.DeleteFunc(slices.Clone(l.contenders), func(p tenure.Participant) bool { return !p.Holding })
}

func describe(p tenure.Participant) string {
	return fmt.Sprintf("%s (token %d, age %v)", label(p.ID), p.Token, age(p.Joined))
}
