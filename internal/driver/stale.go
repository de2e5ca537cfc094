package driver

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tenure-go/tenure/internal/wire"
)

// A server that is paused, or cut off from the others, can keep a write of a link that we
// have abandoned. The servers' leader accepts a session's writes only from the server that
// last passed on its handshake, so once we have moved on, that write is refused.
//
// But suppose that we dial that server again in vain before we move on. It then has a handshake
// too, which takes the session back when the server recovers, and can overtake the write. The write
// succeeds, after others that we sent later. So we resume on such a server only once we have flushed it.

// A peer is one server, as far as we can tell. One name may stand for several.
type peer struct{ name, address string }

// openFlushed connects to a server that has no write of ours left.
func (d *dialer) openFlushed(ctx context.Context, server string) (*socket, error) {
	for {
		s, err := d.open(ctx, server)
		if err != nil || !d.unflushed[s.peer] {
			return s, err
		}
		if err := flush(ctx, s); err != nil {
			return nil, err
		}
		delete(d.unflushed, s.peer)
	}
}

// noteLostWrite records that a link to p has ended with a write unanswered. With only one
// server the session cannot move on, and a barrier on the next link is enough.
func (d *dialer) noteLostWrite(p peer) {
	if len(d.cfg.Servers) > 1 || d.addresses.size() > 1 {
		d.unflushed[p] = true
	}
}

// flush returns nil once the server's leader has handled all that the server had to pass on.
// It opens a session of its own for that, which is harmless however late it arrives. The sync
// is for a server that opens sessions without asking its leader.
func flush(ctx context.Context, s *socket) error {
	defer s.raw.Close()
	sync := newRequest(1, wire.OpSync)
	sync.Text("/")
	hello := wire.Hello{Timeout: time.Second, Password: make([]byte, 16)}

	keep := s.closeAt(ctx)
	_, err := s.Write(slices.Concat(hello.Frame(), sync.Frame(), closeFrame()))
	if err == nil {
		_, err = readWelcome(s, 0)
	}
	if err == nil {
		_, _ = io.Copy(io.Discard, io.LimitReader(s, maxAuthReply)) // until the server hangs up
	}
	kept := keep()
	if !kept {
		return fmt.Errorf("%w to the handshake", errNoAnswer)
	}
	return explainHangUp(err)
}
