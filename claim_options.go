package tenure

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/tenure-go/tenure/internal/seqnode"
)

// A ClaimOption configures a [Lock] or an [Election]. One that makes no sense
// for the recipe is reported by the first call that returns an error.
type ClaimOption func(*recipe) error

// family is a kind of recipe, as its errors name it.
type family string

const (
	electionFamily  family = "an election"
	mutexFamily     family = "a mutex"
	rwMutexFamily   family = "a read-write lock"
	semaphoreFamily family = "a semaphore"
)

// recipe says how to contend on one path.
type recipe struct {
	family  family
	kind    seqnode.Kind
	path    string
	permits int

	id             string
	grace, maxWait time.Duration
	reentrant      bool
	singleTerm     bool
	tolerate       bool
	persistent     bool
}

var defaultID = sync.OnceValue(func() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s:%d", cmp.Or(host, "localhost"), os.Getpid())
})

func newRecipe(f family, kind seqnode.Kind, path string, opts []ClaimOption) (recipe, error) {
	r := recipe{family: f, kind: kind, path: path, id: defaultID()}
	if err := checkPath(path); err != nil {
		return r, err
	}
	for _, opt := range opts {
		if opt == nil {
			return r, invalid("a ClaimOption is nil")
		}
		if err := opt(&r); err != nil {
			return r, err
		}
	}
	return r, nil
}

func (r *recipe) only(option string, families ...family) error {
	if !slices.Contains(families, r.family) {
		return invalid(fmt.Sprintf("%s makes no sense for %s", option, r.family))
	}
	return nil
}

// WithID sets the node's data, which others see as [Participant.ID]. The
// default is "hostname:pid".
func WithID(id string) ClaimOption {
	return func(r *recipe) error {
		r.id = id
		return checkID(id)
	}
}

// WithGrace bounds the wait for a hold's release after its claim's scope has
// ended, and before an election claim's next term. The default is the session
// timeout. It does not apply to Run and Do, which wait for their function.
func WithGrace(d time.Duration) ClaimOption {
	return func(r *recipe) error {
		r.grace = d
		return positive("WithGrace", d)
	}
}

// WithMaxWait makes a lock's claim give up with [ErrLocked] after d in line. If
// no server could be reached, the error also matches [ErrSuspended].
func WithMaxWait(d time.Duration) ClaimOption {
	return func(r *recipe) error {
		r.maxWait = d
		return cmp.Or(r.only("WithMaxWait", mutexFamily, rwMutexFamily, semaphoreFamily), positive("WithMaxWait", d))
	}
}

// Reentrant lets a context that descends from a hold of a mutex or read-write
// lock take it again, where that would otherwise be [ErrAlreadyHeld]. The new
// hold has the same token, and the node goes with the last release. Goroutines
// that share such a context do not exclude each other.
func Reentrant() ClaimOption {
	return func(r *recipe) error {
		r.reentrant = true
		return r.only("Reentrant", mutexFamily, rwMutexFamily)
	}
}

// SingleTerm makes an election's claim end with its first term.
func SingleTerm() ClaimOption {
	return func(r *recipe) error {
		r.singleTerm = true
		return r.only("SingleTerm", electionFamily)
	}
}

// LatchLayout makes an election share its path with Curator's LeaderLatch. By
// default it shares with LeaderSelector.
func LatchLayout() ClaimOption {
	return func(r *recipe) error {
		r.kind = seqnode.Latch
		return r.only("LatchLayout", electionFamily)
	}
}

// TolerateReconnects lets a hold survive a broken connection for as long as its
// lease runs: a third to a half of the session timeout, or as little as a seventh
// just after an idle time. Exclusion is as safe, but the work has less time to
// stop, and learns of an eviction only when it is connected again.
func TolerateReconnects() ClaimOption {
	return func(r *recipe) error {
		r.tolerate = true
		return nil
	}
}

// PersistentParents makes missing parents as persistent nodes, which kazoo
// needs. By default they are containers, which the server removes once empty.
func PersistentParents() ClaimOption {
	return func(r *recipe) error {
		r.persistent = true
		return nil
	}
}
