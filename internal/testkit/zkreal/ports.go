package zkreal

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const loopback = "127.0.0.1"

// A JVM must be told its ports, and keep them over a restart, so asking the
// kernel for free ones would race with everything else that does. We use blocks
// below the range that kernels hand out. Whoever listens on a block's first port
// owns the block, which keeps test processes apart too.
const (
	firstPort = 20000
	blockSize = 5
	blocks    = 2000
)

// ports is one server's block.
type ports struct {
	claim                            net.Listener
	client, secure, quorum, election int
}

func claimPorts() (p ports, err error) {
	for range 100 {
		p, err = claimBlock(firstPort + blockSize*rand.IntN(blocks))
		if err == nil {
			return p, nil
		}
	}
	return ports{}, fmt.Errorf("no free ports: %w", err)
}

func claimBlock(base int) (ports, error) {
	claim, err := net.Listen("tcp", address(base))
	if err != nil {
		return ports{}, err
	}
	for port := base + 1; port < base+blockSize; port++ {
		probe, err := net.Listen("tcp", address(port))
		if err != nil {
			_ = claim.Close()
			return ports{}, err
		}
		_ = probe.Close()
	}
	return ports{claim: claim, client: base + 1, secure: base + 2, quorum: base + 3, election: base + 4}, nil
}

func (p ports) release() { _ = p.claim.Close() }

func address(port int) string { return net.JoinHostPort(loopback, strconv.Itoa(port)) }
