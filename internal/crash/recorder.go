package crash

import (
	"sync"
	"sync/atomic"

	"github.com/tenure-go/tenure/internal/core"
	"github.com/tenure-go/tenure/internal/wire"
)

// Remains are what it takes to close a ZooKeeper session after its process has died.
type Remains struct {
	Session wire.Welcome
	Witness core.Witness
	Recent  bool // there is no witness, but no server can have given the ID out again yet
}

// A Recorder keeps the stored Remains of a Session up to date. Storing may block, so the session
// goroutine only notes what has changed, and the driver stores it before it sends the next request.
type Recorder struct {
	noted atomic.Pointer[core.Witness]

	mu     sync.Mutex
	stored Remains
	save   func(Remains)
}

// NewRecorder returns a Recorder that calls save, from one goroutine at a time.
func NewRecorder(save func(Remains)) *Recorder {
	r := &Recorder{save: save}
	r.noted.Store(new(core.Witness))
	return r
}

// Opened stores a new session.
func (r *Recorder) Opened(session wire.Welcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stored.Session = session
	r.save(r.stored)
}

// Note takes a witness from m, after a step. It never blocks.
func (r *Recorder) Note(m *core.Machine) {
	last := *r.noted.Load()
	next := m.Witness(last)
	if next != last {
		r.noted.Store(new(next))
	}
}

// Flush stores the witness that was last noted, if it is new.
func (r *Recorder) Flush() {
	r.mu.Lock()
	defer r.mu.Unlock()
	noted := *r.noted.Load()
	if noted != r.stored.Witness {
		r.stored.Witness = noted
		r.save(r.stored)
	}
}
