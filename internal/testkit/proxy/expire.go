package proxy

import (
	"context"
	"fmt"
	"time"

	"github.com/tenure-go/tenure/internal/wire"
)

// Session is a ZooKeeper session as the proxy saw it granted.
type Session struct {
	wire.Welcome
	Server string // the address that granted it
}

// Session returns what the last handshake through the proxy granted. Its id is
// zero if that was nothing, or Expire has since ended it.
func (p *Proxy) Session() Session {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.session
}

// Expire has one of servers end the session of the proxy's client, and returns
// once it has. The client is cut off meanwhile, and learns of it when it next
// gets through. A client that is between sessions is first left to get one,
// unless a fault keeps it from doing so.
func (p *Proxy) Expire(ctx context.Context, servers ...string) error {
	target, err := p.isolateClient(ctx, func() {
		p.expiring++
		p.closeLinks()
	})
	if err != nil || target.Session == 0 {
		return err
	}
	defer p.update(func() { p.expiring-- })
	return p.endSession(ctx, target, servers)
}

// ExpireSilently is Expire, except that the client's connection stays open and
// is blackholed until Heal. So nothing tells the client that its session is gone.
func (p *Proxy) ExpireSilently(ctx context.Context, servers ...string) error {
	target, err := p.isolateClient(ctx, func() { p.blackholed = BothWays })
	if err != nil || target.Session == 0 {
		return err
	}
	return p.endSession(ctx, target, servers)
}

// endSession tries the servers in turn until one has closed the session.
func (p *Proxy) endSession(ctx context.Context, target Session, servers []string) error {
	// An attempt can fail because its server is down, or because a handshake that
	// the client had already sent takes the session back.
	const pause = 10 * time.Millisecond
	for i := 0; ; i++ {
		err := p.closeSession(ctx, servers[i%len(servers)], target.Welcome)
		if err == nil {
			p.update(func() { p.session = Session{} })
			return nil
		}
		sleep(ctx, pause, nil)
		if ctx.Err() != nil {
			return fmt.Errorf("expiring session %#x: %w", target.Session, err)
		}
	}
}

// isolateClient waits for the client to have a session and, if it does, calls isolate
// under the lock, which must keep the client from getting another.
func (p *Proxy) isolateClient(ctx context.Context, isolate func()) (Session, error) {
	defer context.AfterFunc(ctx, func() { p.update(func() {}) })()
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.session.Session == 0 {
		if p.refusing() || p.blackholed != 0 {
			return Session{}, nil
		}
		if ctx.Err() != nil {
			return Session{}, fmt.Errorf("the proxy saw no session to expire: %w", ctx.Err())
		}
		p.changed.Wait()
	}
	isolate()
	p.changed.Broadcast()
	return p.session, nil
}

// closeSession takes the session over and closes it. ZooKeeper has no other way
// to end one early, and treats this just as it does an expiry.
func (p *Proxy) closeSession(ctx context.Context, addr string, target wire.Welcome) error {
	const timeout = 2 * time.Second // for one server, which may be paused
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := p.dial(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	exchange := func(frame []byte) ([]byte, error) {
		if _, err := conn.Write(frame); err != nil {
			return nil, err
		}
		return wire.ReadFrame(conn, wire.MaxHandshake)
	}

	frame, err := exchange(wire.Hello{Timeout: target.Timeout, Session: target.Session, Password: target.Password}.Frame())
	if err != nil {
		return err
	}
	if welcome, err := wire.ParseWelcome(frame[4:]); err != nil || welcome.Session == 0 {
		return err // nil if the session had already ended
	}
	var request wire.Encoder
	request.Int32(1) // xid
	request.Int32(int32(wire.OpClose))
	frame, err = exchange(request.Frame())
	if err != nil {
		return err
	}
	if code := wire.NewDecoder(frame[4:]).Header().Code; code != wire.OK {
		return fmt.Errorf("%s refused the close: %v", addr, code)
	}
	return nil
}
