package scenario

import (
	"context"
	"slices"

	"github.com/tenure-go/tenure"
)

// permits is the size of every semaphore.
const permits = 2

// mode is how a hold shares its directory.
type mode int

const (
	exclusive mode = iota
	shared
	counted
)

// recipe is one way to contend, and what it should look like on the server.
type recipe struct {
	name  string
	mode  mode
	holds []string // the directories, below its path, in which a holder has a node
	gate  string   // one more in which a waiter may
	rival *recipe  // whom it blocks and is blocked by, if not its own kind

	// Elections have a layout, which may be empty, and locks a lock.
	layout []tenure.ClaimOption
	lock   func(*tenure.Session, string, ...tenure.ClaimOption) *tenure.Lock
}

var (
	election = &recipe{name: "election", holds: []string{""}}
	latch    = &recipe{name: "latch", holds: []string{""}, layout: []tenure.ClaimOption{tenure.LatchLayout()}}
	mutex    = &recipe{name: "mutex", holds: []string{""}, lock: (*tenure.Session).Mutex}
	writer   = &recipe{
		name: "writer", holds: []string{""},
		lock: func(s *tenure.Session, path string, opts ...tenure.ClaimOption) *tenure.Lock {
			return s.RWMutex(path, opts...).Writer()
		},
	}
	reader = &recipe{
		name: "reader", mode: shared, holds: []string{""}, rival: writer,
		lock: func(s *tenure.Session, path string, opts ...tenure.ClaimOption) *tenure.Lock {
			return s.RWMutex(path, opts...).Reader()
		},
	}
	semaphore = &recipe{
		name: "semaphore", mode: counted, holds: []string{"/leases"}, gate: "/locks",
		lock: func(s *tenure.Session, path string, opts ...tenure.ClaimOption) *tenure.Lock {
			return s.Semaphore(path, permits, opts...)
		},
	}
	// A MultiLock's rival wants only the last part, so faults find it half taken.
	multiLock = &recipe{
		name: "multilock", holds: []string{"/a", "/b"}, rival: lastPart,
		lock: func(s *tenure.Session, path string, opts ...tenure.ClaimOption) *tenure.Lock {
			return tenure.MultiLock(lastPart.lock(s, path, opts...), s.Mutex(path+"/a", opts...))
		},
	}
	lastPart = &recipe{
		name: "part", holds: []string{"/b"},
		lock: func(s *tenure.Session, path string, opts ...tenure.ClaimOption) *tenure.Lock {
			return writer.lock(s, path+"/b", opts...)
		},
	}

	elections = []*recipe{election, latch}
	recipes   = []*recipe{election, latch, mutex, writer, reader, semaphore, multiLock}
	// oneLayout is for faults in which the name of a node plays no part.
	oneLayout = []*recipe{election, mutex, writer, reader, semaphore, multiLock}
)

func (r *recipe) elects() bool { return r.lock == nil }

// contest is what elections and locks have in common.
type contest interface {
	Join(context.Context) (*tenure.Claim, error)
	Participants(context.Context) ([]tenure.Participant, error)
	Do(context.Context, func(context.Context) error) error
	Acquire(context.Context) (*tenure.Hold, error)
}

func (r *recipe) on(s *tenure.Session, path string, opts ...tenure.ClaimOption) contest {
	if r.elects() {
		return candidacy{s.Election(path, slices.Concat(r.layout, opts)...)}
	}
	return r.lock(s, path, opts...)
}

// once adds to opts what makes a claim end with its first hold, as a lock's does.
func (r *recipe) once(opts ...tenure.ClaimOption) []tenure.ClaimOption {
	if r.elects() {
		return append(slices.Clip(opts), tenure.SingleTerm())
	}
	return opts
}

// candidacy gives an election a lock's verbs.
type candidacy struct{ *tenure.Election }

func (c candidacy) Do(ctx context.Context, lead func(context.Context) error) error {
	return c.Run(ctx, lead)
}

// Acquire needs SingleTerm, or the claim would outlive its hold.
func (c candidacy) Acquire(ctx context.Context) (*tenure.Hold, error) {
	scope, leave := context.WithCancel(context.WithoutCancel(ctx))
	claim, err := c.Join(scope)
	var h *tenure.Hold
	if err == nil {
		h, err = claim.Await(ctx)
	}
	if err != nil {
		leave()
		return nil, err
	}
	context.AfterFunc(h.Context(), leave)
	return h, nil
}

// partsOf returns the holds that have a node: h's parts, or else h.
func partsOf(h *tenure.Hold) []*tenure.Hold {
	if parts := h.Parts(); parts != nil {
		return parts
	}
	return []*tenure.Hold{h}
}
