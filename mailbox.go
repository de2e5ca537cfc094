package tenure

import (
	"sync"

	"github.com/tenure-go/tenure/internal/core"
)

// message is what the session goroutine receives. Either field may be nil. The command
// runs first, so that a claim, call or observer is registered before the input has any
// effect on it.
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

// put adds m, and closes the mailbox if last is set. It reports false if the mailbox was
// already closed.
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

// take returns all waiting messages, and whether they are the last. spent is the slice
// from the previous call, which the mailbox reuses.
func (b *mailbox) take(spent []message) (messages []message, last bool) {
	clear(spent)
	b.mu.Lock()
	defer b.mu.Unlock()
	messages, b.messages = b.messages, spent[:0]
	return messages, b.closed
}
