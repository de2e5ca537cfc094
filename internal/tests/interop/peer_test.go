package interop

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/peers"
	"github.com/tenure-go/tenure/internal/testkit/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// peer is a running program from testdata.
type peer struct {
	name   string
	input  io.Writer
	exited chan struct{}

	mu      sync.Mutex
	calls   int
	waiting map[string]chan<- string
}

func startCurator(t *testing.T) *peer {
	classPath, err := peers.CuratorClassPath()
	require(t, err)
	java, err := peers.Java()
	require(t, err)
	return startPeer(t, "Curator", java, "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", classPath, "testdata/Peer.java")
}

func startKazoo(t *testing.T) *peer {
	python, err := peers.Python()
	require(t, err)
	return startPeer(t, "kazoo", python, "testdata/peer.py")
}

// require skips the test for a missing peer, unless every real thing is required.
func require(t *testing.T, err error) {
	t.Helper()
	if errors.Is(err, peers.ErrNotInstalled) && os.Getenv("TENURE_REQUIRE_ZOOKEEPER") != "1" {
		t.Skip(err)
	}
	must(t, err)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// startPeer connects a program to the shared server, until t and its subtests end.
func startPeer(t *testing.T, name, program string, args ...string) *peer {
	cmd := exec.Command(program, append(args, testenv.Shared(t).Addr())...)
	cmd.Stderr = t.Output()
	input, err := cmd.StdinPipe()
	must(t, err)
	output, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())

	p := &peer{name: name, input: input, exited: make(chan struct{}), waiting: map[string]chan<- string{}}
	go p.read(output)
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // it has nothing to save, and may have exited
		<-p.exited
		_ = cmd.Wait()
	})

	// The JVM compiles its program first, which is slow on a busy machine.
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	_, err = p.call(ctx, "ping", name)
	must(t, err)
	return p
}

func (p *peer) read(output io.Reader) {
	defer close(p.exited)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		call, answer, _ := strings.Cut(lines.Text(), " ")
		p.mu.Lock()
		if waiter := p.waiting[call]; waiter != nil {
			waiter <- answer
			delete(p.waiting, call)
		}
		p.mu.Unlock()
	}
}

// call sends a command and waits for its answer.
func (p *peer) call(ctx context.Context, words ...string) (string, error) {
	command, answered := strings.Join(words, " "), make(chan string, 1)
	p.mu.Lock()
	p.calls++
	call := strconv.Itoa(p.calls)
	p.waiting[call] = answered
	p.mu.Unlock()

	_, err := fmt.Fprintln(p.input, call, command)
	if err == nil {
		select {
		case answer := <-answered:
			status, text, _ := strings.Cut(answer, " ")
			if status == "ok" {
				return text, nil
			}
			err = errors.New(text)
		case <-p.exited:
			err = errors.New("the program has exited")
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return "", fmt.Errorf("%s: %s: %w", p.name, command, err)
}
