// Package zkserver is a ZooKeeper server that runs in the calling process, for
// tests and demos. It speaks the client protocol over a zktree.Tree, keeps
// nothing on disk, and has no peers.
//
// A server that is reached only through Dial works under testing/synctest.
package zkserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/memnet"
	"github.com/tenure-go/tenure/internal/testkit/zktree"
)

// ErrStopped is Dial's error while the server is stopped.
var ErrStopped = errors.New("connection refused: the server is stopped")

// Config holds a server's settings. Each has a default.
type Config struct {
	MinSession   time.Duration // the shortest timeout granted; 200 ms
	MaxSession   time.Duration // the longest; 10 minutes
	ReapInterval time.Duration // the longest that an emptied container stays; 500 ms

	// RepeatIDs has the sessions' IDs and passwords start again after Wipe, as a real server's can
	// after a reboot.
	RepeatIDs bool
}

// Server is a running server. Its methods are safe for concurrent use.
type Server struct {
	cfg     Config
	workers sync.WaitGroup

	mu          sync.Mutex // never held across anything that blocks
	tree        *zktree.Tree
	sessions    map[int64]*session
	lastSession int64
	conns       map[*conn]struct{}
	listeners   []net.Listener
	reaper      *time.Timer // nil unless a reaping is due
	stopped     bool
}

// New starts a server with an empty tree. The caller must Close it.
func New(cfg Config) *Server {
	cfg.MinSession = cmp.Or(cfg.MinSession, 200*time.Millisecond)
	cfg.MaxSession = cmp.Or(cfg.MaxSession, 10*time.Minute)
	cfg.ReapInterval = cmp.Or(cfg.ReapInterval, 500*time.Millisecond)
	return &Server{
		cfg:         cfg,
		tree:        zktree.New(),
		sessions:    map[int64]*session{},
		lastSession: sessionSeed,
		conns:       map[*conn]struct{}{},
	}
}

// Listen serves on a free loopback port, and returns its address.
func (s *Server) Listen() (string, error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("starting the in-process ZooKeeper: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(s.listeners, ln)
	s.workers.Go(func() {
		for {
			socket, err := ln.Accept()
			if err != nil {
				return
			}
			s.accept(socket)
		}
	})
	return ln.Addr().String(), nil
}

// Dial returns a connection in memory, whatever the address.
func (s *Server) Dial(_ context.Context, _, _ string) (net.Conn, error) {
	theirs, ours := memnet.Pipe()
	if !s.accept(ours) {
		return nil, ErrStopped
	}
	return theirs, nil
}

// accept serves socket, or closes it if the server is stopped.
func (s *Server) accept(socket net.Conn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		_ = socket.Close()
		return false
	}
	c := &conn{server: s, socket: socket}
	s.conns[c] = struct{}{}
	c.start()
	return true
}

// Stop closes every connection and turns new ones away, as if the process had
// been killed. No session expires meanwhile. The server keeps its port, so that
// nothing else can take it before Start.
func (s *Server) Stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	for c := range s.conns {
		c.disconnect()
		_ = c.socket.Close()
	}
	for _, sess := range s.sessions {
		sess.expiry.Stop()
	}
	if s.reaper != nil {
		s.reaper.Stop()
		s.reaper = nil
	}
}

// Wipe stops the server and discards its nodes and sessions.
func (s *Server) Wipe() {
	s.Stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tree = zktree.New()
	clear(s.sessions)
	if s.cfg.RepeatIDs {
		s.lastSession = sessionSeed
	}
}

// Start undoes Stop. Every session gets its whole timeout again.
func (s *Server) Start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = false
	for _, sess := range s.sessions {
		sess.extendDeadline()
	}
	s.reapSoon()
}

// Close stops the server for good, and waits for its goroutines.
func (s *Server) Close() {
	s.Stop()
	s.mu.Lock()
	for _, ln := range s.listeners {
		_ = ln.Close()
	}
	s.mu.Unlock()
	s.workers.Wait()
}

// Reap deletes the emptied containers now, without waiting for the interval.
func (s *Server) Reap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return
	}
	before := s.tree.Zxid()
	s.notify(s.tree.Reap())
	if s.tree.Zxid() != before {
		s.reapSoon() // a parent may be empty now
	}
}

// reapSoon follows each write. An idle server thus runs no timer of its own,
// which would keep synctest from reporting a deadlock.
func (s *Server) reapSoon() {
	if s.reaper != nil {
		return
	}
	s.reaper = time.AfterFunc(s.cfg.ReapInterval, func() {
		s.mu.Lock()
		s.reaper = nil
		s.mu.Unlock()
		s.Reap()
	})
}

// SetSequence sets the number that the next child of path gets, and reports
// whether path exists.
func (s *Server) SetSequence(path string, next int32) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tree.SetSequence(path, next)
}

// Watches returns the number of watches that are set, over all connections.
func (s *Server) Watches() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tree.Watches()
}
