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
	section("tenure alone: "+setting(1), r.scaleTable())
	section("What the proxy adds", r.tripTable())
	section("Method", r.method())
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
		for _, g := range []gauge{ofBestPeer, ofClient(work.Etcd)} {
			ratio := ""
			if v, basis := g.read(r, h); basis != "" && h.row.Figure != work.Counts {
				ratio = number(v) + "×"
			}
			cells = append(cells, ratio)
		}
		rows = append(rows, cells)
	}
	if len(rows) == 0 {
		return ""
	}
	return legend + table(append(head, "tenure ÷ best peer", "tenure ÷ etcd"), rows)
}

func (r *results) cellText(h heat, client work.Client) string {
	v, ok := r.value(h, client)
	all := r.pooled(h, client)
	switch {
	case !ok:
		return ""
	case h.row.Figure == work.Counts:
		return counts(all)
	case h.row.Figure == work.Traffic:
		return figure(work.Traffic, v) + " at " + figure(work.Rate, all.Value(work.Rate))
	}
	text := fmt.Sprintf("%s (%s)", figure(h.row.Figure, v), duration(float64(all.Percentile(99))))
	noisy := func(other work.Client) bool { return other != work.BareCreate && r.withinNoise(h, work.Tenure, other) }
	if noisy(client) || client == work.Tenure && slices.ContainsFunc(r.clients, noisy) {
		text += ", rounds " + r.spread(h, client)
	}
	return text
}

// scaleTable has the rows that only tenure runs, and what was counted in the other timed rows.
func (r *results) scaleTable() string {
	var rows [][]string
	for _, h := range r.heats(1) {
		v, ok := r.value(h, work.Tenure)
		counted := counts(r.pooled(h, work.Tenure))
		text := ""
		switch {
		case !ok:
		case len(h.row.Clients) > 1:
			if h.row.Figure != work.Counts {
				text = counted
			}
		case h.among(work.HoldErr):
			text = duration(v) + " a call, " + counted
		case h.row.Figure == work.Cost:
			text = r.figureText(h, work.Tenure) + " a grant"
		case h.row.Figure == work.Latency && counted != "":
			text = r.figureText(h, work.Tenure) + ", " + counted
		case h.row.Figure == work.Traffic:
			text = r.cellText(h, work.Tenure)
		default:
			text = r.figureText(h, work.Tenure)
		}
		if text != "" {
			rows = append(rows, []string{h.row.Title, millis(h.delay), text})
		}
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
	for _, product := range []string{"ZooKeeper", string(work.Curator), string(work.Kazoo), string(work.Etcd), etcdServer} {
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
