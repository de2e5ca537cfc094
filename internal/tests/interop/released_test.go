package interop

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/seqnode"
	"github.com/tenure-go/tenure/internal/testkit/suite"
)

// A fleet is upgraded one process at a time, so this code must share every path
// with the last release.
func TestReleasedCommand(t *testing.T) {
	t.Parallel()
	suite.Shared(t) // skips before the build if there is no server
	released := buildReleased(t)
	lock, elect := released.recipe("lock", alone, "", "lock"), released.recipe("elect", alone, "", "elect")
	sharedLock := released.recipe("sharedLock", anyone, "", "lock", "-s")

	mixes(t, mutex, lock)
	sharesWithOnce(t, lock)
	mixes(t, election, elect)
	mixes(t, latchElection, lock)
	mixes(t, latchElection, elect)
	reorders(t, elect)
	reorderedCrowd(t, elect)

	mixes(t, writer, sharedLock)
	mixes(t, reader, lock)
	mixes(t, writer, lock)
	mixes(t, mutex, sharedLock)
	fairReaders(t, reader, lock, sharedLock)
	fairReaders(t, sharedLock, writer, reader)
	ourDowngrade(t, lock)

	theirSemaphore := released.recipe("leases", permits, "", "lock", "--leases", strconv.Itoa(permits))
	mixes(t, semaphore, theirSemaphore, seqnode.GateDir, seqnode.PermitDir)
	semaphoreTries(t, theirSemaphore)

	for _, part := range []string{"/a", "/b"} {
		mixes(t, multiLock, released.recipe("lock."+part[1:], alone, part, "lock"), "/a", "/b")
	}

	administers(t, released)
}

// administers tests status, revoke and evict on each kind of node that we make.
func administers(t *testing.T, released command) {
	// An entry is the part of the JSON of status that a Hold can confirm.
	type entry struct {
		Node, ID string
		Token    int64
		Holding  bool
	}
	type take func(ctx context.Context, s *tenure.Session, path string, id tenure.ClaimOption) (*tenure.Hold, error)
	lead := func(opts ...tenure.ClaimOption) take {
		return func(ctx context.Context, s *tenure.Session, path string, id tenure.ClaimOption) (*tenure.Hold, error) {
			claim, err := s.Election(path, append(opts, id, tenure.SingleTerm())...).Join(ctx)
			if err != nil {
				return nil, err
			}
			return claim.Await(ctx)
		}
	}
	acquire := func(lock func(*tenure.Session, string, ...tenure.ClaimOption) *tenure.Lock) take {
		return func(ctx context.Context, s *tenure.Session, path string, id tenure.ClaimOption) (*tenure.Hold, error) {
			return lock(s, path, id).Acquire(ctx)
		}
	}

	for _, c := range []struct {
		name      string
		take      take
		next      party
		revocable bool
	}{
		{"Mutex", acquire((*tenure.Session).Mutex), mutex, true},
		{"Election", lead(), election, true},
		{"LatchLayout", lead(tenure.LatchLayout()), latchElection, false},
		{"Reader", acquire(func(s *tenure.Session, path string, opts ...tenure.ClaimOption) *tenure.Lock {
			return s.RWMutex(path, opts...).Reader()
		}), writer, true},
		{"Writer", acquire(func(s *tenure.Session, path string, opts ...tenure.ClaimOption) *tenure.Lock {
			return s.RWMutex(path, opts...).Writer()
		}), reader, true},
		{"Semaphore", acquire(func(s *tenure.Session, path string, opts ...tenure.ClaimOption) *tenure.Lock {
			return s.Semaphore(path, 1, opts...)
		}), semaphoreOfOne, true},
	} {
		stage(t, "the released command shows and unseats our "+c.name, func(t *testing.T, sc *scene) {
			id := newID(c.next)
			h, err := c.take(sc.ctx, sc.session(), sc.Path, tenure.WithID(id))
			suite.Must(t, err)
			next := sc.queue(c.next)

			var line []entry
			suite.Must(t, json.Unmarshal(released.run(sc, "status", "--json", sc.Path), &line))
			if want := (entry{h.Node(), id, h.Token(), true}); len(line) != 2 || line[0] != want ||
				line[1].Holding || !slices.Contains(sc.nodes(sc.Path), line[1].Node) {
				t.Fatalf("status gave %+v, want %+v and a waiter", line, want)
			}

			if c.revocable {
				released.run(sc, "revoke", sc.Path)
				suite.Receive(t, "the revocation", h.Revoked())
			} else if released.prepare(sc.ctx, sc, "revoke", sc.Path).Run() == nil {
				t.Error("revoke changed a latch's node")
			}
			next.waits()

			released.run(sc, "evict", sc.Path)
			suite.Receive(t, "the end of the hold", h.Context().Done())
			if !errors.Is(h.Err(), tenure.ErrEvicted) {
				t.Errorf("the hold ended with %v, want ErrEvicted", h.Err())
			}
			next.holds().release()
		})
	}
}
