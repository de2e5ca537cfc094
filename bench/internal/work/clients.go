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

// session is one connection of a Go client.
type session interface {
	// contend is one worker of t's contest.
	contend(ctx context.Context, path string, t *tally) error
	close()
}

func connect(ctx context.Context, client Client, server string) (session, error) {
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

func closeSessions(sessions []session) {
	var closing sync.WaitGroup
	for _, s := range sessions {
		if s != nil {
			closing.Go(s.close)
		}
	}
	closing.Wait()
}

type tenureSession struct{ *tenure.Session }

func (s tenureSession) close() { _ = s.Close() }

func (s tenureSession) contend(ctx context.Context, path string, t *tally) error {
	acquire := s.Mutex(path).Acquire
	if t.election {
		claim, err := s.Election(path).Join(ctx)
		if err != nil {
			return err
		}
		defer claim.Close()
		acquire = claim.Await
	}
	var hold *tenure.Hold
	return t.repeat(func() (err error) {
		hold, err = acquire(ctx)
		return err
	}, func() error { return hold.Release() })
}

type stockSession struct {
	*zk.Conn
	bare bool
}

func (s stockSession) close() { s.Close() }

// contend uses zk.Lock for an election too, since the driver has no other.
func (s stockSession) contend(_ context.Context, path string, t *tally) error {
	if !s.bare {
		lock := zk.NewLock(s.Conn, path, openACL)
		return t.repeat(lock.Lock, lock.Unlock)
	}
	var node string
	return t.repeat(func() (err error) {
		node, err = s.Create(path+"/node-", nil, zk.FlagEphemeralSequential, openACL)
		return err
	}, func() error { return s.Delete(node, -1) })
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
