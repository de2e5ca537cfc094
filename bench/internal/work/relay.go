package work

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/proxy"
)

// relayEnv makes a process a relay. It says whether the servers speak a protocol
// other than ZooKeeper's, and then lists them.
const relayEnv = "TENURE_BENCH_RELAY"

// startRelay runs the delay proxy in a copy of this program. In this process it
// would count in the Go clients' allocations and profiles, and be closer to
// them than to the other clients.
func startRelay(servers []string, opaque bool) (*child, error) {
	return startCopy("the delay proxy", relayEnv, fmt.Sprintf("%t %s", opaque, strings.Join(servers, " ")))
}

// relay reads delays, and answers each with the addresses that lead to the servers.
// It answers "replied" with the number of bytes that the servers have sent.
func relay(setting string) (err error) {
	opaque, servers, _ := strings.Cut(setting, " ")
	newProxy := proxy.New
	if opaque == "true" {
		newProxy = proxy.NewOpaque
	}
	p := newProxy(nil)
	defer p.Close()
	addrs := strings.Fields(servers)
	for i, server := range addrs {
		addrs[i], err = p.Listen(server)
		if err != nil {
			return err
		}
	}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		if lines.Text() == "replied" {
			fmt.Println(p.Replied())
			continue
		}
		delay, err := time.ParseDuration(lines.Text())
		if err != nil {
			return err
		}
		p.SetDelay(delay)
		fmt.Println(strings.Join(addrs, " "))
	}
	return lines.Err()
}

func (st *Stage) relayOf(client Client) *child {
	if client == Etcd {
		return st.etcd.relay
	}
	return st.relay
}

// setDelay also points st.relayed at the servers of client.
func (st *Stage) setDelay(ctx context.Context, client Client, delay time.Duration) (err error) {
	st.relayed, err = st.relayOf(client).ask(ctx, delay.String())
	return err
}

// replied returns how many bytes the servers of client have sent through the relay so far.
func (st *Stage) replied(ctx context.Context, client Client) (int64, error) {
	words, err := st.relayOf(client).ask(ctx, "replied")
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(strings.Join(words, " "), 10, 64)
}
