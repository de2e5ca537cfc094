// Package zkreal runs real ZooKeeper servers as child processes, for tests and
// benchmarks: one, or an ensemble whose servers can be cut from each other.
// It finds ZooKeeper through ZOOKEEPER_HOME, or else Debian's package. Servers
// listen on the loopback interface only.
package zkreal

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// waitLimit bounds each wait for servers. It is generous, because a JVM starts
// slowly on a busy machine.
const waitLimit = time.Minute

// Cluster is one or more servers. Its methods are safe for concurrent use.
type Cluster struct {
	Servers []*Server

	dir    string
	routes []route
	mu     sync.Mutex // makes each change to the routes one step
}

// Start starts a cluster, and waits until all its servers serve. The caller
// must Close it.
func Start(cfg Config) (*Cluster, error) {
	install, err := findInstallation()
	if err != nil {
		return nil, err
	}
	c := &Cluster{}
	if err := c.start(install, cfg.withDefaults()); err != nil {
		c.Close()
		return nil, fmt.Errorf("starting ZooKeeper: %w", err)
	}
	return c, nil
}

func (c *Cluster) start(install installation, cfg Config) (err error) {
	c.dir, err = os.MkdirTemp("", "zookeeper-")
	if err != nil {
		return err
	}
	for id := 1; id <= cfg.Servers; id++ {
		ports, err := claimPorts()
		if err != nil {
			return err
		}
		c.Servers = append(c.Servers, &Server{
			id: id, ports: ports, dir: filepath.Join(c.dir, strconv.Itoa(id)),
			java: install.java, args: cfg.javaArgs(install.classPath),
		})
	}
	for _, s := range c.Servers {
		peers, err := c.routeFrom(s, cfg)
		if err != nil {
			return err
		}
		if err := s.configure(cfg, peers); err != nil {
			return err
		}
		if err := s.Start(); err != nil {
			return err
		}
	}
	if err := c.Await(); err != nil {
		return err
	}
	return c.Servers[0].checkVersion()
}

// Addrs returns the servers' client addresses.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Servers))
	for i, s := range c.Servers {
		addrs[i] = s.Addr()
	}
	return addrs
}

// Addr returns the cluster's connect string.
func (c *Cluster) Addr() string { return strings.Join(c.Addrs(), ",") }

// Await waits until every server serves.
func (c *Cluster) Await() error {
	for _, s := range c.Servers {
		if err := s.Await(); err != nil {
			return err
		}
	}
	return nil
}

// Restore undoes every fault, and waits until every server serves. Killed
// servers restart with the data that they have.
func (c *Cluster) Restore() error {
	c.Rejoin()
	for _, s := range c.Servers {
		if err := s.Start(); err != nil {
			return err
		}
		if err := s.Resume(); err != nil {
			return err
		}
	}
	return c.Await()
}

// Leader waits until a majority serves under a leader that it can reach, and
// returns that leader's index. What a server says is not enough: one that is
// cut off goes on calling itself the leader for syncLimit.
func (c *Cluster) Leader() (int, error) {
	leader := -1
	err := poll(func() (bool, error) {
		modes := make([]Mode, len(c.Servers))
		for i, s := range c.Servers {
			modes[i] = s.Mode()
		}
		for i, mode := range modes {
			if mode == Standalone || mode == Leader && 2*(1+c.followers(i, modes)) > len(modes) {
				leader = i
			}
		}
		return leader >= 0, nil
	})
	if err != nil {
		return -1, fmt.Errorf("waiting for a ZooKeeper leader: %w", err)
	}
	return leader, nil
}

func (c *Cluster) followers(leader int, modes []Mode) int {
	n := 0
	for i, mode := range modes {
		if mode == Follower && c.linked(i, leader) {
			n++
		}
	}
	return n
}

// Close kills the servers and deletes their data.
func (c *Cluster) Close() {
	for _, s := range c.Servers {
		s.Kill()
		s.ports.release()
	}
	for _, r := range c.routes {
		r.proxy.Close()
	}
	_ = os.RemoveAll(c.dir) // at worst, a stray temporary directory
}

// poll calls done until it reports true or an error, or waitLimit runs out.
func poll(done func() (bool, error)) error {
	for start := time.Now(); time.Since(start) < waitLimit; time.Sleep(20 * time.Millisecond) {
		if ok, err := done(); ok || err != nil {
			return err
		}
	}
	return context.DeadlineExceeded
}
