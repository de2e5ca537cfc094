// Package memnet makes connections that live in memory. Unlike net.Pipe's they
// are buffered, as sockets are, so a client can send ahead of its replies. They
// wait only in ways that testing/synctest sees, so its clock runs their deadlines.
package memnet

import (
	"bytes"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// Pipe returns the two ends of a connection. A write never blocks, and what was
// written before a Close can still be read at the other end.
func Pipe() (net.Conn, net.Conn) {
	a, b := newEnd(), newEnd()
	a.peer, b.peer = b, a
	return a, b
}

type end struct {
	peer *end

	mu            sync.Mutex
	changed       sync.Cond
	inbox         bytes.Buffer
	closed        bool
	peerClosed    bool
	readDeadline  time.Time
	writeDeadline time.Time
}

func newEnd() *end {
	e := &end{}
	e.changed.L = &e.mu
	return e
}

// update runs change under the lock, and has every reader look again.
func (e *end) update(change func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change()
	e.changed.Broadcast()
}

func (e *end) Read(b []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for {
		switch {
		case e.closed:
			return 0, net.ErrClosed
		case passed(e.readDeadline):
			return 0, os.ErrDeadlineExceeded
		case e.inbox.Len() > 0 || len(b) == 0:
			return e.inbox.Read(b)
		case e.peerClosed:
			return 0, io.EOF
		}
		e.wait()
	}
}

// wait returns after an update, or at the read deadline.
func (e *end) wait() {
	if !e.readDeadline.IsZero() {
		alarm := time.AfterFunc(time.Until(e.readDeadline), func() { e.update(func() {}) })
		defer alarm.Stop()
	}
	e.changed.Wait()
}

func (e *end) Write(b []byte) (int, error) {
	if err := e.writable(); err != nil {
		return 0, err
	}
	e.peer.update(func() { e.peer.inbox.Write(b) })
	return len(b), nil
}

func (e *end) writable() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	switch {
	case e.closed:
		return net.ErrClosed
	case passed(e.writeDeadline):
		return os.ErrDeadlineExceeded
	case e.peerClosed:
		return io.ErrClosedPipe
	}
	return nil
}

func (e *end) Close() error {
	e.update(func() { e.closed, e.inbox = true, bytes.Buffer{} })
	e.peer.update(func() { e.peer.peerClosed = true })
	return nil
}

func (e *end) SetDeadline(t time.Time) error {
	e.update(func() { e.readDeadline, e.writeDeadline = t, t })
	return nil
}

func (e *end) SetReadDeadline(t time.Time) error {
	e.update(func() { e.readDeadline = t })
	return nil
}

func (e *end) SetWriteDeadline(t time.Time) error {
	e.update(func() { e.writeDeadline = t })
	return nil
}

func (e *end) LocalAddr() net.Addr  { return addr{} }
func (e *end) RemoteAddr() net.Addr { return addr{} }

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

type addr struct{}

func (addr) Network() string { return "memory" }
func (addr) String() string  { return "memory" }
