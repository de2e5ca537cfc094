package driver

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/testkit/serverwire"
	"github.com/tenure-go/tenure/internal/wire"
)

// withSASL sets a mechanism that sends two tokens, and takes any answers.
func withSASL(cfg *Config) {
	cfg.Auth.SASL = func(context.Context, string) ([]byte, func([]byte) ([]byte, error), error) {
		rest := [][]byte{[]byte("second"), nil}
		return nil, func([]byte) (token []byte, _ error) {
			token, rest = rest[0], rest[1:]
			return token, nil
		}, nil
	}
}

// accept answers both tokens of withSASL, each after a delay.
func (b *bench) accept(conn net.Conn, delay time.Duration) {
	b.t.Helper()
	for range 2 {
		xid, _ := b.request(conn)
		var e wire.Encoder
		e.Header(wire.Header{Xid: xid})
		e.Text("go on")
		time.Sleep(delay)
		b.write(conn, e.Frame())
	}
}

func TestSASLHasAShareOfTheTimeoutToItself(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const share = timeout / 3
		b := newBenchWith(t, withSASL)
		conn, _ := b.greet(7)
		b.accept(conn, 0)
		posted[core.LinkUp](b)

		b.Dial(core.Dial{Link: 2})
		posted[core.LinkDown](b)
		conn, _ = b.greet(7)
		b.request(conn)
		begun := time.Now()
		conn = <-b.conns
		if waited := time.Since(begun); waited < share || waited > share+time.Second/10 || !strings.Contains(b.Failures().Error(), "no answer to our credentials") {
			t.Errorf("it left a mute server after %v, with: %v", waited, b.Failures())
		}

		b.read(conn)
		sent := b.dialer.cfg.Now()
		time.Sleep(share * 9 / 10)
		b.write(conn, wire.Welcome{Timeout: timeout, Session: 7}.Frame())
		b.accept(conn, share*4/10)
		// Tokens do not renew a session, so the lease must count from the handshake.
		if up := posted[core.LinkUp](b); up.Sent != sent {
			t.Errorf("the link counts from %v, want %v", up.Sent, sent)
		}
	})
}

func TestExpiryOfASessionThatWasNeverUsedIsNoLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBenchWith(t, withSASL)
		for i, granted := range []int64{7, 0} {
			conn, hello := b.greet(granted)
			if want := int64(7 * i); hello.Session != want {
				t.Fatalf("attempt %d asked for session %d, want %d", i, hello.Session, want)
			}
			_ = conn.Close()
		}
		conn, hello := b.greet(8)
		b.accept(conn, 0)
		if up := posted[core.LinkUp](b); hello.Session != 0 || up.Session != 8 {
			t.Errorf("it asked for session %d, and got %d", hello.Session, up.Session)
		}
	})
}

func TestCloseWithNoLinkAuthenticatesUnlessThatHasNeverWorked(t *testing.T) {
	for _, worked := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			b := newBenchWith(t, withSASL)
			conn, _ := b.greet(7)
			if worked {
				b.accept(conn, 0)
				posted[core.LinkUp](b)
				_ = conn.Close()
			}
			synctest.Wait()
			ended := make(chan bool)
			go func() { ended <- b.Close(t.Context()) }()

			conn = <-b.conns
			hello, err := serverwire.ParseHello(b.read(conn))
			b.check(err)
			if worked {
				b.write(conn, wire.Welcome{Timeout: timeout, Session: 7}.Frame())
				b.accept(conn, 0)
			}
			xid, req := b.request(conn)
			b.write(conn, answer(wire.Header{Xid: xid}, &req))
			_ = conn.Close()
			// A session that was never used is not the one that a session file records.
			if ended := <-ended; hello.Session != 7 || req.Op != wire.OpClose || ended != worked {
				t.Errorf("it sent opcode %d in session %d, and reported %v", req.Op, hello.Session, ended)
			}
		})
	}
}

// With SASL a close needs answers. If none comes, the session must not be resumed again
// and again, nor for long.
func TestUnansweredCloseIsTriedOnceAndShortensTheSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBenchWith(t, withSASL)
		conn, _ := b.greet(7)
		b.accept(conn, 0)
		posted[core.LinkUp](b)
		b.Dial(core.Dial{Link: 2, Fresh: true, CloseOld: true})
		for i, want := range []wire.Hello{{Session: 7, Timeout: time.Second}, {Timeout: timeout}, {Timeout: timeout}} {
			hello, err := serverwire.ParseHello(b.read(<-b.conns))
			b.check(err)
			if hello.Session != want.Session || hello.Timeout != want.Timeout {
				t.Fatalf("dial %d asked for %+v, want %+v", i, hello, want)
			}
		}
	})
}

func TestRenewalHoldsUpNoLinkAndEndsWithTheClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls, reported, running atomic.Int32
		b := newBenchWith(t, func(cfg *Config) {
			cfg.NotRenewed = func(error) { reported.Add(1) }
			cfg.Renew = func(ctx context.Context, servers []string) error {
				running.Add(1)
				defer running.Add(-1)
				if !slices.Equal(servers, cfg.Servers) {
					t.Errorf("it was given the servers %q", servers)
				}
				if calls.Add(1) == 3 {
					<-ctx.Done()
					time.Sleep(time.Minute)
				}
				return errors.New("no KDC")
			}
		})
		time.Sleep(3 * renewEvery)
		b.up()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		b.Close(ctx)
		if calls.Load() != 3 || reported.Load() != 2 || running.Load() != 0 {
			t.Errorf("%d calls, of which %d were reported and %d still run", calls.Load(), reported.Load(), running.Load())
		}
	})
}
