package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/tenure-go/tenure/bench/internal/work"
)

const method = `- Every client goes through one delay proxy, which is a process of its own. Clients, proxy and servers share the machine.
- The clients take turns: %d × %v each, with an untimed start to every round. A figure is the median of its rounds. A p99 is over all of them.
- Each lock's path exists beforehand. tenure has its default options. The servers and Curator's JVM are warmed up.
- A grant's latency runs from the call that asked for it, or from the last holder's call to release if that came later. A holder only yields the processor, and checks that nobody else holds.
- The bare create excludes nobody. It is the floor for an acquire, and with its delete it shows how many nodes one session can turn over.
- The locks are zk.Lock, Curator's InterProcessMutex and kazoo's Lock. The elections have three candidates, with zk.Lock, Curator's LeaderLatch and kazoo's Election.
- A transfer is called by a session that is no candidate, and the leader has YieldOnRevoke. The round trips of a transfer and of a watched write are multiples of the bare create, which takes turns with them.
- One process runs all of a client's sessions, so kazoo's share one interpreter lock.
- On three servers, sessions take the servers in turn, followers first. The servers reach each other through proxies that add no delay.
- Reconnects, held locks, idle candidates, the observer of a group and Hold.Err go through a proxy in the client's process, which breaks connections and counts frames.
- The rows of shards have at most %d rounds. Members of a set have WithSettle(%v). The time to settle runs from when all 20 call Run until their shares are even, and includes that wait. The time to absorb a join leaves it out, since nothing may move during it.
- The 5 members of a set, or of the elections that are its baseline, start one after another. In a rolling restart each leaves and joins again, and the fleet comes to rest after each step. A count is the highest of its rounds.
- A planned move is one to a member that has joined. It runs from the return of the last owner's function to the call of the next one's, and its round trips are multiples of the bare create.
- A killed member is cut off, and the server is made to end its session. The time starts when a client with no added delay sees the member's node go.
`

func (r *results) markdown() string {
	var page strings.Builder
	section := func(title, body string) {
		if body != "" {
			fmt.Fprintf(&page, "\n## %s\n\n%s", title, body)
		}
	}
	fmt.Fprintf(&page, "# Benchmark results\n\n![The headline figures of the tables below](%s)\n", chartFile)
	if r.failure != nil {
		section("This run is incomplete", fmt.Sprintf("```\n%v\n```\n", r.failure))
	}
	section("Targets", r.targetTable())
	for _, servers := range r.servers {
		section("Beside the peers: "+setting(servers), r.peerTable(servers))
	}
	section("At scale: "+setting(1), r.scaleTable())
	section("What the proxy adds", r.tripTable())
	section("Method", fmt.Sprintf(method, r.rounds, r.length, shardRounds, work.Settle))
	section("Hardware and versions", r.machineTable())
	return page.String()
}

func (r *results) peerTable(servers int) string {
	head := []string{"Work", "Added"}
	for _, client := range r.clients {
		head = append(head, label(work.Acquire, client))
	}
	var rows [][]string
	for _, h := range r.heats(servers) {
		if len(h.row.Clients) == 1 {
			continue
		}
		cells := []string{h.row.Title, millis(h.delay)}
		for _, client := range r.clients {
			cells = append(cells, r.cellText(h, client))
		}
		ratio := ""
		if v, basis := ofBestPeer.read(r, h); basis != "" {
			ratio = number(v) + "×"
		}
		rows = append(rows, append(cells, ratio))
	}
	if len(rows) == 0 {
		return ""
	}
	return "A time is a median latency, and a rate is of grants. In brackets is the p99 latency.\n\n" +
		table(append(head, "tenure ÷ best peer"), rows)
}

func (r *results) cellText(h heat, client work.Client) string {
	v, ok := r.value(h, client)
	if !ok {
		return ""
	}
	return fmt.Sprintf("%s (%s)", figure(h.row.Figure, v), duration(float64(r.pooled(h, client).Percentile(99))))
}

func (r *results) scaleTable() string {
	var rows [][]string
	for _, h := range r.heats(1) {
		v, ok := r.value(h, work.Tenure)
		if !ok || len(h.row.Clients) > 1 {
			continue
		}
		text := duration(v) + " a grant"
		if h.row.Figure == work.Latency {
			text = strings.TrimSuffix(duration(v)+", "+counts(r.pooled(h, work.Tenure)), ", ")
		}
		if h.row.Figure == work.Counts {
			text = counts(r.pooled(h, work.Tenure))
		}
		if h.row.Name == work.HoldErr.Name {
			text = duration(v) + " a call, " + text
		}
		rows = append(rows, []string{h.row.Title, millis(h.delay), text})
	}
	return table([]string{"Work", "Added", "tenure"}, rows)
}

func (r *results) tripTable() string {
	var rows [][]string
	for _, t := range r.trips {
		rows = append(rows, []string{millis(t.delay), duration(float64(t.direct)), duration(float64(t.relayed)), duration(float64(t.relayed - t.direct))})
	}
	return table([]string{"Set to add", "A small read, direct", "Through the proxy", "Really added"}, rows)
}

func (r *results) machineTable() string {
	rows := [][]string{
		{"Date", r.began.UTC().Format(time.DateOnly)},
		{"Processor", procField("cpuinfo", "model name")},
		{"Logical CPUs", fmt.Sprint(runtime.NumCPU())},
		{"Memory", memory()},
		{"System", runtime.GOOS + "/" + runtime.GOARCH},
		{"Go", runtime.Version()},
		{"go-zookeeper/zk", driverVersion()},
	}
	for _, product := range []string{"ZooKeeper", string(work.Curator), string(work.Kazoo)} {
		rows = append(rows, []string{product, r.versions[product]})
	}
	return table([]string{"Item", "Value"}, slices.DeleteFunc(rows, func(row []string) bool { return row[1] == "" }))
}

func memory() string {
	var kB float64
	if _, err := fmt.Sscan(procField("meminfo", "MemTotal"), &kB); err != nil {
		return ""
	}
	return number(kB/(1<<20)) + " GiB"
}

// procField returns nothing on a system other than Linux.
func procField(file, name string) string {
	text, _ := os.ReadFile("/proc/" + file)
	if match := regexp.MustCompile(`(?m)^` + name + `\s*:\s*(.*)$`).FindSubmatch(text); match != nil {
		return string(match[1])
	}
	return ""
}

func driverVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, dep := range info.Deps {
			if dep.Path == "github.com/go-zookeeper/zk" {
				return dep.Version
			}
		}
	}
	return ""
}
