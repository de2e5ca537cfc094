package work

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tenure-go/tenure/internal/testkit/proxy"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

// etcdModule holds the program for etcd's client, and names the release of its server.
const etcdModule = "bench/etcd"

// etcdCluster is etcd's stock server, set up as the stage's ZooKeeper is.
type etcdCluster struct {
	members []*zkreal.Guest
	between *proxy.Proxy // the members reach each other through it, as ZooKeeper's servers do
	relay   *child
}

// StartEtcd builds etcd and starts as many members as the stage has servers. It must
// come before a trial of Etcd. It returns the release that the first member reports.
func (st *Stage) StartEtcd(ctx context.Context) (version string, err error) {
	dir, err := os.MkdirTemp("", "tenure-bench-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(dir)
	program, err := build(ctx, etcdModule, "go.etcd.io/etcd/server/v3", dir)
	if err != nil {
		return "", err
	}
	st.etcd = &etcdCluster{between: proxy.NewOpaque(nil)}
	if err := st.etcd.start(ctx, program, len(st.servers)); err != nil {
		return "", fmt.Errorf("starting etcd: %w", err)
	}
	rest, err := metric(ctx, st.etcd.members[0].Addr(), `etcd_server_version{server_version="`)
	version, _, _ = strings.Cut(rest, `"`)
	return version, err
}

func (e *etcdCluster) start(ctx context.Context, program string, size int) error {
	var addrs, routes, named []string
	for i := range size {
		member, err := zkreal.NewGuest()
		if err != nil {
			return err
		}
		e.members = append(e.members, member)
		route, err := e.between.Listen(member.PeerAddr())
		if err != nil {
			return err
		}
		addrs, routes, named = append(addrs, member.Addr()), append(routes, route), append(named, fmt.Sprintf("%d=http://%s", i, route))
	}
	for i, member := range e.members {
		err := member.Start(program, fmt.Sprint("--name=", i), "--data-dir=data", "--log-level=error",
			"--listen-client-urls=http://"+addrs[i], "--advertise-client-urls=http://"+addrs[i],
			"--listen-peer-urls=http://"+member.PeerAddr(), "--initial-advertise-peer-urls=http://"+routes[i],
			"--initial-cluster="+strings.Join(named, ","), fmt.Sprint("--unsafe-no-fsync=", size == 1))
		if err != nil {
			return err
		}
	}
	says := func(addr, name string) bool {
		value, _ := metric(ctx, addr, name+" ") // a member that is starting says nothing
		return value == "1"
	}
	for _, member := range e.members {
		if err := member.Await(func() bool { return says(member.Addr(), "etcd_server_has_leader") }); err != nil {
			return err
		}
	}
	// Followers come first, as they do for ZooKeeper.
	if leader := slices.IndexFunc(addrs, func(addr string) bool { return says(addr, "etcd_server_is_leader") }); leader >= 0 {
		addrs[leader], addrs[size-1] = addrs[size-1], addrs[leader]
	}
	var err error
	e.relay, err = startRelay(addrs, true)
	return err
}

func (e *etcdCluster) close() {
	if e.relay != nil {
		e.relay.close()
	}
	for _, member := range e.members {
		member.Close()
	}
	e.between.Close()
}

// awaitWatches waits until the members have n watches. Each waiter for a mutex has one.
func (e *etcdCluster) awaitWatches(ctx context.Context, n int) error {
	for {
		total := 0
		for _, member := range e.members {
			var watches int
			value, err := metric(ctx, member.Addr(), "etcd_debugging_mvcc_watcher_total ")
			if err == nil {
				_, err = fmt.Sscan(value, &watches)
			}
			if err != nil {
				return fmt.Errorf("counting etcd's watches: %w", err)
			}
			total += watches
		}
		if err := sleep(ctx, 50*time.Millisecond); err != nil || total >= n {
			return err
		}
	}
}

// metric returns the rest of the line of a member's metrics that starts with prefix.
func metric(ctx context.Context, addr, prefix string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/metrics", nil)
	if err != nil {
		return "", err
	}
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	resp, err := client.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	_, rest, _ := strings.Cut(string(text), "\n"+prefix)
	rest, _, _ = strings.Cut(rest, "\n")
	return rest, err
}
