package work

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/proxy"
)

// child is a process that answers each line of words with another. It exits
// when its input ends, and so cannot outlive this one.
type child struct {
	name string
	cmd  *exec.Cmd
	in   io.Writer
	out  *bufio.Reader
}

func startChild(name string, cmd *exec.Cmd) (*child, error) {
	cmd.Stderr = os.Stderr
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	err := errors.Join(inErr, outErr)
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	return &child{name: name, cmd: cmd, in: in, out: bufio.NewReader(out)}, nil
}

// ask kills the child if ctx ends before it answers.
func (c *child) ask(ctx context.Context, request string) ([]string, error) {
	defer context.AfterFunc(ctx, func() { _ = c.cmd.Process.Kill() })()
	var answer string
	_, err := fmt.Fprintln(c.in, request)
	if err == nil {
		answer, err = c.out.ReadString('\n')
	}
	if err != nil {
		return nil, fmt.Errorf("%s ended without an answer: %w", c.name, errors.Join(ctx.Err(), err))
	}
	return strings.Fields(answer), nil
}

func (c *child) close() {
	_ = c.cmd.Process.Kill()
	_ = c.cmd.Wait()
}

// relayEnv names the servers of a process that is to be a relay.
const relayEnv = "TENURE_BENCH_RELAY"

// startRelay runs the delay proxy in a copy of this program. In this process it
// would count in the Go clients' allocations and profiles, and be closer to
// them than to Curator and kazoo.
func startRelay(servers []string) (*child, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), relayEnv+"="+strings.Join(servers, " "))
	return startChild("the delay proxy", cmd)
}

// RelayMain must come first in a program that makes a Stage. In the copy that
// the stage starts it serves as the delay proxy, and never returns.
func RelayMain() {
	servers := strings.Fields(os.Getenv(relayEnv))
	if len(servers) == 0 {
		return
	}
	if err := relay(servers); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// relay reads delays, and answers each with the addresses that lead to servers.
func relay(servers []string) (err error) {
	p := proxy.New(nil)
	defer p.Close()
	addrs := make([]string, len(servers))
	for i, server := range servers {
		if addrs[i], err = p.Listen(server); err != nil {
			return err
		}
	}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		delay, err := time.ParseDuration(lines.Text())
		if err != nil {
			return err
		}
		p.SetDelay(delay)
		fmt.Println(strings.Join(addrs, " "))
	}
	return lines.Err()
}
