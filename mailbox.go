package tenure

import (
	"sync"

	"github.com/tenure-go/tenure/internal/core"
)

// message is one command to the session goroutine. Either field may be nil.
type message struct {
	attach func(*loop) // runs first, to register the handle that awaits the effects
	input  core.Input
}

// mailbox never blocks a sender. What it holds is bounded by the number of
// callers and of unanswered requests.
type mailbox struct {
	wake chan struct{}

	mu       sync.Mutex
	messages []message
	closed   bool
}

func (b *mailbox) put(m message) bool { return b.add(m, false) }

// putLast adds a message and refuses all later ones.
func (b *mailbox) putLast(m message) { b.add(m, true) }

func (b *mailbox) add(m message, last bool) bool {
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

// take empties the mailbox, which keeps spent for its next messages.
func (b *mailbox) take(spent []message) (messages []message, last bool) {
	clear(spent)
	b.mu.Lock()
	defer b.mu.Unlock()
	messages, b.messages = b.messages, spent[:0]
	return messages, b.closed
}
