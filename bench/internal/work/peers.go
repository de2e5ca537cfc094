package work

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/zkclient"
)

// A peer's program answers "version" with its own. Any other line is a contest:
//
//	election servers paths sessions workers lead hold warm length
//
// and the answer is the overlaps, the elapsed time, and each grant's latency.
// Lists have commas, and times are in nanoseconds.
var (
	//go:embed Peer.java
	curatorProgram []byte
	//go:embed peer.py
	kazooProgram string
)

// Peers has the programs of Curator and kazoo, each started at its first use.
// They can serve one stage after another, so that Java stays warm.
type Peers map[Client]*child

// Close stops the programs.
func (p Peers) Close() {
	for _, peer := range p {
		peer.close()
	}
}

// Version returns the versions of a peer and its runtime.
func (p Peers) Version(ctx context.Context, client Client) (string, error) {
	if p[client] == nil {
		dir, err := os.MkdirTemp("", "tenure-bench-")
		if err != nil {
			return "", err
		}
		defer os.RemoveAll(dir) // by its first answer, Java has read the source
		cmd, err := peerCommand(client, dir)
		if err != nil {
			return "", err
		}
		peer, err := startChild(string(client), cmd)
		if err != nil {
			return "", err
		}
		p[client] = peer
	}
	words, err := p[client].ask(ctx, "version")
	return strings.Join(words, " "), err
}

func peerCommand(client Client, dir string) (*exec.Cmd, error) {
	if client == Kazoo {
		return zkclient.Kazoo("-c", kazooProgram)
	}
	source := filepath.Join(dir, "Peer.java")
	if err := os.WriteFile(source, curatorProgram, 0o600); err != nil {
		return nil, err
	}
	return zkclient.Curator("-Xms512m", "-Xmx512m", "-XX:-UsePerfData", source)
}

func (p Peers) contend(ctx context.Context, client Client, c contest) (Sample, error) {
	if _, err := p.Version(ctx, client); err != nil {
		return Sample{}, err
	}
	words, err := p[client].ask(ctx, fmt.Sprintf("%t %s %s %d %d %d %d %d %d", c.election,
		strings.Join(c.servers, ","), strings.Join(c.paths, ","), c.sessions, c.workers, c.lead, c.hold, c.warm, c.length))
	if err != nil {
		return Sample{}, err
	}
	numbers := make([]time.Duration, len(words))
	for i, word := range words {
		n, err := strconv.ParseInt(word, 10, 64)
		if err != nil {
			return Sample{}, fmt.Errorf("%s's answer: %w", client, err)
		}
		numbers[i] = time.Duration(n)
	}
	if len(numbers) < 2 {
		return Sample{}, fmt.Errorf("%s's answer is too short: %q", client, words)
	}
	return Sample{Ops: len(numbers) - 2, Elapsed: numbers[1], Latencies: numbers[2:]}, checkOverlaps(int(numbers[0]))
}
