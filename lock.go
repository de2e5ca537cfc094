package tenure

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tenure-go/tenure/internal/seqnode"
)

// A Lock describes a mutex, one side of a read-write lock, a semaphore, or
// several of those together. It does no I/O, needs no closing, and is safe to
// share. Callers are served in order, whether or not they share a Lock or a
// Session.
//
// A context that descends from an unreleased hold owns that hold. Taking the
// same lock with it gives [ErrAlreadyHeld] and no deadlock; see [Reentrant]. So
// does waiting for another recipe that the hold blocks, or for a semaphore whose
// every lease the context owns.
type Lock struct{ set recipeSet }

// Mutex returns the exclusive lock at path. It contends with Curator's
// InterProcessMutex and with zk.Lock.
func (s *Session) Mutex(path string, opts ...ClaimOption) *Lock {
	return &Lock{s.newRecipeSet(mutexFamily, seqnode.Mutex, path, opts)}
}

// Semaphore returns the lock at path that several callers may hold at once, each
// with one permit. leases, Curator's word, is the number of permits. It is not
// stored, so all callers must give the same. The lock contends with Curator's
// InterProcessSemaphoreV2.
func (s *Session) Semaphore(path string, leases int, opts ...ClaimOption) *Lock {
	rs := s.newRecipeSet(semaphoreFamily, seqnode.Permit, path, opts)
	if rs.recipes[0].permits = leases; leases <= 0 && rs.invalid == nil {
		rs.invalid = invalid(fmt.Sprintf("Semaphore: leases is %d; it must be positive", leases))
	}
	return &Lock{rs}
}

// An RWMutex describes a fair read-write lock: a reader waits for the writers
// who came before it, and a writer for everyone who did. It contends with
// Curator's InterProcessReadWriteLock.
type RWMutex struct{ reader, writer Lock }

// RWMutex returns the read-write lock at path.
func (s *Session) RWMutex(path string, opts ...ClaimOption) *RWMutex {
	return &RWMutex{
		reader: Lock{s.newRecipeSet(rwMutexFamily, seqnode.Read, path, opts)},
		writer: Lock{s.newRecipeSet(rwMutexFamily, seqnode.Write, path, opts)},
	}
}

// Reader returns the shared side. Taking it with the context of one's own
// writer is a downgrade: it is granted ahead of all who wait, and keeps writers
// out after that writer's release.
func (rw *RWMutex) Reader() *Lock { return &rw.reader }

// Writer returns the exclusive side. Taking it with the context of one's own
// reader would deadlock, and gives [ErrUpgrade].
func (rw *RWMutex) Writer() *Lock { return &rw.writer }

// MultiLock returns a lock on all of locks or none. They must be of one Session
// and on distinct paths. They are taken in path order, so two MultiLocks cannot
// deadlock. If a part is lost before the grant, it lets all go and starts again;
// after the grant, that ends the whole hold.
//
// It waits as long as the part with the shortest [WithMaxWait], has the longest
// grace of any part, and tolerates reconnects only if every part does.
func MultiLock(locks ...*Lock) *Lock {
	all, err := combine(locks)
	all.invalid = err
	return &Lock{all}
}

func combine(locks []*Lock) (recipeSet, error) {
	if len(locks) == 0 {
		return recipeSet{}, invalid("MultiLock needs at least one lock")
	}
	all := recipeSet{multi: true}
	for i, l := range locks {
		if l == nil {
			return recipeSet{}, invalid(fmt.Sprintf("MultiLock: lock %d is nil", i))
		}
		l.set.requireMade()
		switch {
		case l.set.invalid != nil:
			return recipeSet{}, l.set.invalid
		case i > 0 && l.set.s != all.s:
			return recipeSet{}, invalid("MultiLock: the locks are of different sessions")
		}
		all.s, all.recipes = l.set.s, append(all.recipes, l.set.recipes...)
	}
	slices.SortFunc(all.recipes, func(a, b recipe) int { return strings.Compare(a.path, b.path) })
	for i, r := range all.recipes[1:] {
		if r.path == all.recipes[i].path {
			return recipeSet{}, invalid(fmt.Sprintf("MultiLock: two locks have the path %q", r.path))
		}
	}
	return all, nil
}

// Join gets in line and returns without waiting. ctx scopes the whole claim,
// its hold included.
func (l *Lock) Join(ctx context.Context) (*Claim, error) {
	return l.set.join(ctx, joinMode{public: true})
}

// Acquire waits for the lock. ctx bounds only the wait, so a timeout on it never
// ends the hold; its values pass to the hold's context. Success means held. An
// error means that no node is left, or that the session will remove it.
func (l *Lock) Acquire(ctx context.Context) (*Hold, error) {
	return l.set.acquire(ctx, joinMode{detached: true})
}

// TryAcquire is like Acquire, but gives [ErrLocked] if someone is in the way. It
// does wait for a server's answer, and so for a suspension to end.
func (l *Lock) TryAcquire(ctx context.Context) (*Hold, error) {
	return l.set.acquire(ctx, joinMode{detached: true, try: true})
}

// Do runs work under the lock, with a context that also ends with ctx, and
// releases when work returns or panics.
//
// It returns what work returned, unless exclusion was in doubt meanwhile. Then
// the error wraps [ErrInterrupted], the cause, and work's own error: the work
// ran, but its result may need discarding or compensating.
func (l *Lock) Do(ctx context.Context, work func(ctx context.Context) error) error {
	return l.set.do(ctx, work)
}

// Participants returns the holders and waiters in order, other clients' too. A
// MultiLock returns those of each part in turn.
func (l *Lock) Participants(ctx context.Context) ([]Participant, error) {
	return l.set.participants(ctx)
}
