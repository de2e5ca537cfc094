package zkreal

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Mode is a server's role, by its own account.
type Mode string

// The modes that a server reports.
const (
	NotServing Mode = "" // dead, paused, starting or without a quorum
	Standalone Mode = "standalone"
	Leader     Mode = "leader"
	Follower   Mode = "follower"
)

var errNotRunning = errors.New("the server is not running")

// Server is one ZooKeeper server. It keeps its addresses over restarts.
type Server struct {
	id    int
	ports ports
	tls   bool
	dir   string
	java  string
	args  []string

	mu      sync.Mutex
	process *process // nil while killed
	paused  bool
}

// Addr returns the address for clients.
func (s *Server) Addr() string { return address(s.ports.client) }

// TLSAddr returns the address for clients that use TLS, if Config.TLS was set.
// Its certificate names 127.0.0.1 and localhost.
func (s *Server) TLSAddr() string { return address(s.ports.secure) }

func (s *Server) dataDir() string { return filepath.Join(s.dir, "data") }

// stateDir holds all that the server itself writes: snapshots, logs and epochs.
func (s *Server) stateDir() string { return filepath.Join(s.dataDir(), "version-2") }

func (s *Server) configure(cfg Config, peers []string) error {
	files := map[string][]byte{
		configFile:                    []byte(strings.Join(cfg.lines(s, peers), "\n") + "\n"),
		logbackFile:                   []byte(quietLogback),
		filepath.Join("data", "myid"): []byte(strconv.Itoa(s.id)),
	}
	if cfg.JAAS != "" {
		files[jaasFile] = fmt.Appendf(nil, "Server { %s; };\n", cfg.JAAS)
	}
	s.tls = cfg.TLS != nil
	if s.tls {
		cert, key, err := cfg.TLS.Issue("localhost", loopback)
		if err != nil {
			return err
		}
		files[keyStoreFile], files[trustStoreFile] = append(key, cert...), cfg.TLS.PEM()
	}
	if err := os.MkdirAll(s.dataDir(), 0o700); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(s.dir, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Start starts a killed server with the data that it has. It doesn't wait, since
// the server may need others for a quorum: follow it with Await.
func (s *Server) Start() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil {
		s.process, err = startProcess(s.dir, s.java, s.args)
	}
	return err
}

// Await waits until the server serves.
func (s *Server) Await() error {
	err := poll(func() (bool, error) {
		s.mu.Lock()
		p := s.process
		s.mu.Unlock()
		if p == nil {
			return false, errNotRunning
		}
		return s.Mode() != NotServing && (!s.tls || accepts(s.TLSAddr())), p.exitError()
	})
	if err != nil {
		return fmt.Errorf("waiting for ZooKeeper at %s: %w\n%s", s.Addr(), err, s.logTail())
	}
	return nil
}

// accepts is for the TLS port, which a server opens only after it has begun to serve.
func accepts(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

func (s *Server) logTail() []byte {
	const tail = 4 << 10
	log, _ := os.ReadFile(filepath.Join(s.dir, logFile)) // it only adorns another error
	return log[max(0, len(log)-tail):]
}

// Kill ends the server's process without warning, and waits until it is gone.
func (s *Server) Kill() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil {
		s.process.kill()
	}
	s.process, s.paused = nil, false
}

// Wipe kills the server and deletes its nodes and sessions.
func (s *Server) Wipe() error {
	s.Kill()
	return os.RemoveAll(s.stateDir())
}

// Backup copies the server's snapshots and logs into dir. The server may be
// running, but the copy can miss a write that is under way.
func (s *Server) Backup(dir string) error { return os.CopyFS(dir, os.DirFS(s.stateDir())) }

// LoadBackup kills the server, and replaces its data with what Backup put in dir.
func (s *Server) LoadBackup(dir string) error {
	if err := s.Wipe(); err != nil {
		return err
	}
	return os.CopyFS(s.stateDir(), os.DirFS(dir))
}

// Reconfigure adds lines to zoo.cfg. They override earlier ones from the next start.
func (s *Server) Reconfigure(lines ...string) error {
	name := filepath.Join(s.dir, configFile)
	old, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	return os.WriteFile(name, fmt.Appendln(old, strings.Join(lines, "\n")), 0o600)
}

// Pause freezes the server's process, as a long garbage collection would. Its
// sockets stay open. Windows cannot do this.
func (s *Server) Pause() error { return s.setPaused(true) }

// Resume undoes Pause.
func (s *Server) Resume() error { return s.setPaused(false) }

func (s *Server) setPaused(paused bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process == nil {
		return errNotRunning
	}
	if s.paused == paused {
		return nil
	}
	if err := s.process.setPaused(paused); err != nil {
		return err
	}
	s.paused = paused
	return nil
}

// Mode asks the server for its role.
func (s *Server) Mode() Mode {
	s.mu.Lock()
	mute := s.process == nil || s.paused
	s.mu.Unlock()
	if mute {
		return NotServing
	}
	answer, _ := s.Command("srvr") // no answer, no mode
	_, rest, _ := strings.Cut(answer, "Mode: ")
	mode, _, _ := strings.Cut(rest, "\n")
	return Mode(strings.TrimSpace(mode))
}

// Command sends a four-letter word, such as "mntr" or "wchs", and returns the answer.
func (s *Server) Command(word string) (string, error) { return Command(s.Addr(), word) }

// Command is [Server.Command] for a test that has only the server's address.
func Command(addr, word string) (string, error) {
	const timeout = 2 * time.Second
	conn, err := net.DialTimeout("tcp", addr, timeout)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close() }()
	if err := conn.SetDeadline(time.Now().Add(timeout)); err != nil {
		return "", err
	}
	if _, err := io.WriteString(conn, word); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return string(answer), err
}
