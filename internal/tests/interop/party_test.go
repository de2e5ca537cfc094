package interop

import (
	"context"
	"errors"
	"math"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/zkclient"
)

// How many holders a party allows at once, itself included.
const (
	alone   = 1
	permits = 2 // as in Peer.java
	anyone  = math.MaxInt
)

// A party is one client's recipe.
type party struct {
	name  string
	limit int
	// take waits until the contender id holds at the scene's path.
	take func(ctx context.Context, sc *scene, id string) (release func() error, err error)
}

func ourLock(name string, limit int, lock func(s *tenure.Session, path string) *tenure.Lock) party {
	return party{name, limit, func(ctx context.Context, sc *scene, _ string) (func() error, error) {
		h, err := lock(sc.session(), sc.Path).Acquire(ctx)
		if err != nil {
			return nil, err
		}
		return h.Release, nil
	}}
}

func ourElection(name string, opts ...tenure.ClaimOption) party {
	return party{name, alone, func(ctx context.Context, sc *scene, id string) (func() error, error) {
		claim, err := sc.session().Election(sc.Path, append([]tenure.ClaimOption{tenure.WithID(id), tenure.SingleTerm()}, opts...)...).Join(ctx)
		if err != nil {
			return nil, err
		}
		h, err := claim.Await(ctx)
		if err != nil {
			return nil, err
		}
		return func() error { return errors.Join(h.Release(), claim.Close()) }, nil
	}}
}

var (
	mutex = ourLock("Mutex", alone, func(s *tenure.Session, path string) *tenure.Lock {
		return s.Mutex(path)
	})
	persistentMutex = ourLock("Mutex", alone, func(s *tenure.Session, path string) *tenure.Lock {
		return s.Mutex(path, tenure.PersistentParents())
	})
	reader = ourLock("Reader", anyone, func(s *tenure.Session, path string) *tenure.Lock {
		return s.RWMutex(path).Reader()
	})
	writer = ourLock("Writer", alone, func(s *tenure.Session, path string) *tenure.Lock {
		return s.RWMutex(path).Writer()
	})
	semaphore = ourLock("Semaphore", permits, func(s *tenure.Session, path string) *tenure.Lock {
		return s.Semaphore(path, permits)
	})
	semaphoreOfOne = ourLock("Semaphore", alone, func(s *tenure.Session, path string) *tenure.Lock {
		return s.Semaphore(path, 1)
	})
	// Taken in this order, it would deadlock with Curator's, which gets a and then b.
	multiLock = ourLock("MultiLock", alone, func(s *tenure.Session, path string) *tenure.Lock {
		return tenure.MultiLock(s.Mutex(path+"/b"), s.Mutex(path+"/a"))
	})
	election      = ourElection("Election")
	latchElection = ourElection("LatchLayout", tenure.LatchLayout())
)

// recipe returns one of the peer's recipes, on the scene's path or on the given
// children of it.
func (p *peer) recipe(name string, limit int, children ...string) party {
	if children == nil {
		children = []string{""}
	}
	return party{p.name + "." + name, limit, func(ctx context.Context, sc *scene, id string) (func() error, error) {
		command := []string{"acquire", id, name}
		for _, child := range children {
			command = append(command, sc.Path+child)
		}
		_, err := p.call(ctx, command...)
		return func() error {
			_, err := p.call(ctx, "release", id)
			return err
		}, err
	}}
}

var zkLock = party{"zk.Lock", alone, func(ctx context.Context, sc *scene, _ string) (func() error, error) {
	client, err := zkclient.ConnectStock(sc.Addrs(), sessionTimeout, nil)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, client.Close) // nothing else ends its wait
	lock := zk.NewLock(client.Conn, sc.Path, zk.WorldACL(zk.PermAll))
	return func() error {
		defer client.Close()
		defer stop()
		return lock.Unlock()
	}, lock.Lock()
}}
