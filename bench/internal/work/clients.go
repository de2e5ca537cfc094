package work

import (
	"context"
	"io"
	"log"
	"sync"

	"github.com/go-zookeeper/zk"

	"github.com/tenure-go/tenure"
	"github.com/tenure-go/tenure/internal/testkit/zkclient"
)

var openACL = zk.WorldACL(zk.PermAll)

// Session is one connection of a client that is written in Go.
type Session interface {
	// Contend runs one worker of a contest.
	Contend(ctx context.Context, w Worker) error
	Disconnect()
}

// Connector opens a Session on one server.
type Connector func(ctx context.Context, server string) (Session, error)

func connect(ctx context.Context, client Client, server string) (Session, error) {
	if client == Tenure {
		s, err := tenure.Connect(ctx, server)
		if err != nil {
			return nil, err
		}
		return tenureSession{s}, nil
	}
	conn, _, err := connectStock(ctx, server)
	if err != nil {
		return nil, err
	}
	return stockSession{conn, client == BareCreate}, nil
}

func closeSessions(sessions []Session) {
	var closing sync.WaitGroup
	for _, s := range sessions {
		if s != nil {
			closing.Go(s.Disconnect)
		}
	}
	closing.Wait()
}

type tenureSession struct{ *tenure.Session }

func (s tenureSession) Disconnect() { _ = s.Close() }

func (s tenureSession) Contend(ctx context.Context, w Worker) error {
	holding := func(take func(context.Context) (*tenure.Hold, error)) (acquire, release func() error) {
		var hold *tenure.Hold
		return func() (err error) {
			hold, err = take(ctx)
			return err
		}, func() error { return hold.Release() }
	}
	if w.Recipe != Election {
		return w.Repeat(func(path string) (_, _ func() error) { return holding(s.lock(w.tally.contest, path).Acquire) })
	}
	claim, err := s.Election(w.path).Join(ctx)
	if err != nil {
		return err
	}
	defer claim.Close()
	return w.Repeat(func(string) (_, _ func() error) { return holding(claim.Await) })
}

func (s tenureSession) lock(c contest, path string) *tenure.Lock {
	switch c.recipe {
	case semaphore:
		return s.Semaphore(path, c.holders)
	case writer:
		return s.RWMutex(path).Writer()
	case multiLock:
		parts := make([]*tenure.Lock, len(c.paths))
		for i, part := range c.paths {
			parts[i] = s.Mutex(part)
		}
		return tenure.MultiLock(parts...)
	default:
		return s.Mutex(path)
	}
}

type stockSession struct {
	*zk.Conn
	bare bool
}

func (s stockSession) Disconnect() { s.Close() }

// Contend uses zk.Lock for an election too, since the driver has no other.
func (s stockSession) Contend(_ context.Context, w Worker) error {
	return w.Repeat(func(path string) (acquire, release func() error) {
		if !s.bare {
			lock := zk.NewLock(s.Conn, path, openACL)
			return lock.Lock, lock.Unlock
		}
		var node string
		return func() (err error) {
			node, err = s.Create(path+"/node-", nil, zk.FlagEphemeralSequential, openACL)
			return err
		}, func() error { return s.Delete(node, -1) }
	})
}

// connectStock waits for a session. Unlike zkclient.ConnectStock it keeps the driver's
// own choice of servers, whose pause before redialling is a thing to measure.
func connectStock(ctx context.Context, server string) (*zk.Conn, <-chan zk.Event, error) {
	conn, events, err := zk.Connect([]string{server}, zkclient.StockTimeout, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return nil, nil, err
	}
	if err := await(ctx, events, hasSession); err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, events, nil
}

func hasSession(ev zk.Event) bool { return ev.State == zk.StateHasSession }

func isKind(kind tenure.Kind) func(tenure.Event) bool {
	return func(ev tenure.Event) bool { return ev.Kind == kind }
}

// await reads events until one is wanted.
func await[E any](ctx context.Context, events <-chan E, wanted func(E) bool) error {
	for {
		select {
		case ev, ok := <-events:
			if !ok {
				return io.ErrUnexpectedEOF
			}
			if wanted(ev) {
				return nil
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
