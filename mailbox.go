package tenure

import (
	"sync"

	"github.com/tenure-go/tenure/internal/core"
)

// message is what the session goroutine receives. Either field may be nil. The command
// runs first, so that a handle is on the books before the input has any effect.
type message struct {
	command command
	input   core.Input
}

// mailbox never blocks a sender. What it holds is bounded by the number of callers and
// of unanswered requests.
type mailbox struct {
	wake chan struct{}

	mu       sync.Mutex
	messages []message
	closed   bool // the last message has been put
}

// put reports false if it comes after the last message.
func (b *mailbox) put(m message, last bool) bool {
	b.mu.Lock()
	if b.closed {
		b.mu.Unlock()
		return false
	}
	b.messages, b.closed = append(b.messages, m), last
	b.mu.Unlock()
	select {
	case b.wake <- struct{}{}:
	default:
	}
	return true
}

// take empties the mailbox, which reuses spent for its next messages.
func (b *mailbox) take(spent []message) (messages []message, last bool) {
	clear(spent)
	b.mu.Lock()
	defer b.mu.Unlock()
	messages, b.messages = b.messages, spent[:0]
	return messages, b.closed
}
