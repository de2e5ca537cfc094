package main

import (
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tenure-go/tenure/bench/internal/work"
	"github.com/tenure-go/tenure/internal/testkit/suite"
	"github.com/tenure-go/tenure/internal/testkit/zkreal"
)

func TestMain(m *testing.M) {
	work.ChildMain()
	suite.Main(m)
}

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestRunWritesTablesAndAChart(t *testing.T) {
	suite.Long(t)
	zkreal.Require(t)
	out := t.TempDir()
	var progress strings.Builder
	args := strings.Fields("-rows acquire -clients Tenure,create,zk.lock -rtt 2 -servers 1 -rounds 2 -length 10ms -warm 0")
	if err := run(t.Context(), append(args, "-out", out), &progress); err != nil {
		t.Fatal(err)
	}
	wantIn(t, progress.String(), "1/1  acquire")
	for file, parts := range map[string][]string{
		resultsFile: {"at most 0.6× the best peer", "at most 1.15× the bare create", "Really added", "| ZooKeeper | 3."},
		chartFile:   {"Uncontended acquire", ">zk.Lock<"},
	} {
		text, err := os.ReadFile(filepath.Join(out, file))
		if err != nil {
			t.Fatal(err)
		}
		wantIn(t, string(text), parts...)
	}
}

func TestTargetsAreJudgedByMediansAgainstTheBestPeer(t *testing.T) {
	p, err := parsePlan(nil, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	r := newResults(p)
	for client, rounds := range map[work.Client][]time.Duration{work.Tenure: {3, 90, 2}, work.ZKLock: {8}, work.Curator: {6}, work.Etcd: {1}, work.BareCreate: {2}} {
		for _, ms := range rounds {
			d := ms * time.Millisecond
			for _, row := range []work.Row{work.Acquire, work.Shared64} {
				c := heat{row, 1, typical}.cell(client)
				r.samples[c] = append(r.samples[c], work.Sample{Ops: 1, Elapsed: d, Latencies: []time.Duration{d}})
			}
		}
	}
	wantIn(t, r.markdown(),
		"| at most 0.6× the best peer | 0.5 | 3 ms (2 ms to 90 ms); Curator 6 ms | met |",
		"| at most 1.15× the bare create | 1.5 | 3 ms (2 ms to 90 ms); bare create 2 ms | **missed** |",
		"| at least 8× the best peer | 2 | 333/s (11.1/s to 500/s); Curator 167/s | **missed** |",
		"| 3 ms (90 ms), rounds 2 ms to 90 ms | 2 ms (2 ms) | 8 ms (8 ms), rounds 8 ms to 8 ms |",
		"|  | 1 ms (1 ms) | 0.5× | 3× |", // etcd is the fastest, and still not the best peer
		fmt.Sprintf("did not measure %d of", len(targets)+len(ensembleTargets)-3))

	var svg struct {
		Rects []struct {
			Class string `xml:"class,attr"`
			Width int    `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(r.chart()), &svg); err != nil {
		t.Fatal(err)
	}
	if len(svg.Rects) != 11 || svg.Rects[1].Class != "ours" || svg.Rects[1].Width != longestBar*3/8 {
		t.Errorf("got %+v, want a card and ten bars, with ours first and 3/8 of the longest", svg.Rects)
	}
}

func TestGrowingCostOfAGroupAndASlowTransferAreMisses(t *testing.T) {
	r := newResults(plan{})
	for c, s := range map[cell]work.Sample{
		heat{work.Group100, 1, typical}.cell(work.Tenure):     {Counts: map[string]float64{work.RequestsPerUpdate: 1}},
		heat{work.Group1000, 1, typical}.cell(work.Tenure):    {Counts: map[string]float64{work.RequestsPerUpdate: 3}},
		heat{work.Transfer, 1, typical}.cell(work.Tenure):     {Latencies: []time.Duration{12}, Counts: map[string]float64{work.OtherLeaders: 1}},
		heat{work.Transfer, 1, typical}.cell(work.BareCreate): {Latencies: []time.Duration{2}},
	} {
		r.samples[c] = []work.Sample{s}
	}
	wantIn(t, r.targetTable(),
		"| 2 | 3; with 100 1 | **missed** |",
		"| at most 5 round trips | 6 | 12 ns; bare create 2 ns | **missed** |",
		"other leaders announced | 1 | counted | **missed** |")
}

func TestOneSlowTakeoverAndTimeThatOutgrowsTheShardsAreMisses(t *testing.T) {
	r := newResults(plan{})
	for row, rounds := range map[*work.Row][]time.Duration{&work.Kill: {10, 600, 10}, &work.Join1000: {10}, &work.Join10000: {110}} {
		for _, ms := range rounds {
			c := heat{*row, 1, typical}.cell(work.Tenure)
			r.samples[c] = append(r.samples[c], work.Sample{Ops: 1, Latencies: []time.Duration{ms * time.Millisecond}})
		}
	}
	wantIn(t, r.targetTable(),
		"| at most 0.5 s | 0.6 | the slowest of 3 | **missed** |",
		"| at most 10× the time with 1,000 | 11 | 110 ms; with 1,000 10 ms | **missed** |")
}

func TestHandoffsAreJudgedByTheMedianOfNinePairedRounds(t *testing.T) {
	r := newResults(plan{})
	rates := func(h heat, client work.Client, rounds ...int) {
		c := h.cell(client)
		for _, ops := range rounds {
			r.samples[c] = append(r.samples[c], work.Sample{Ops: ops, Elapsed: time.Second})
		}
	}
	one, three := heat{work.Handoff8, 1, 0}, heat{work.Handoff8, 3, typical}
	// The median of our rounds is twice that of zk.Lock's, but most pairs are closer.
	rates(one, work.Tenure, 120, 120, 120, 200, 200, 200, 360, 360)
	rates(one, work.ZKLock, 100, 100, 100, 100, 100, 300, 300, 300)
	if table := r.targetTable(); strings.Contains(table, "paired") {
		t.Errorf("eight rounds were judged:\n%s", table)
	}
	rates(one, work.Tenure, 360)
	rates(one, work.ZKLock, 300)
	rates(three, work.Tenure, 50, 135, 135, 135, 135, 140, 140, 140, 140)
	rates(three, work.ZKLock, 100, 100, 100, 100, 100, 100, 100, 100, 100)
	wantIn(t, r.targetTable(),
		"| 0 ms | at least 1.25× zk.Lock, as the median of paired rounds | 1.2 | 0.667 to 2; the rounds gave 1.2, 1.2, 1.2, 2, 2, 0.667, 1.2, 1.2, 1.2 | **missed** |",
		"three servers, fsync on | 2 ms | at least 1.35× zk.Lock, as the median of paired rounds | 1.35 | 0.5 to 1.4;",
		"1.4, 1.4 | met |")
}

func TestPairedRunsOnlyWhatThoseTargetsNeed(t *testing.T) {
	p, err := parsePlan([]string{"-paired"}, io.Discard)
	suite.Must(t, err)
	var runs []string
	for _, h := range append(p.heats(1), p.heats(3)...) {
		for _, client := range p.clientsOf(h.row) {
			runs = append(runs, fmt.Sprintf("%s %d %v %s %d", h.row.Name, h.servers, h.delay, client, p.roundsOf(h, client)))
		}
	}
	want := "handoff8 1 0s tenure 9, handoff8 1 0s zk.Lock 9, handoff8 3 2ms tenure 9, handoff8 3 2ms zk.Lock 9"
	if got := strings.Join(runs, ", "); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestRepliesThatGrowWithTheLineAreAMiss(t *testing.T) {
	r := newResults(plan{})
	r.samples[heat{work.Drain1000, 1, typical}.cell(work.Tenure)] = []work.Sample{{Ops: 10, Replied: 10e3}}
	r.samples[heat{work.Drain10000, 1, typical}.cell(work.Tenure)] = []work.Sample{{Ops: 100, Replied: 300e3}}
	wantIn(t, r.targetTable(), "| at most 2× the replies per grant with 1,000 | 3 | 3 KB; with 1,000 1 KB | **missed** |")
}

func TestRowsAreChosenByNameOrByPattern(t *testing.T) {
	p, err := parsePlan([]string{"-rows", "drain1000, .*key|Acquire"}, io.Discard)
	suite.Must(t, err)
	var names []string
	for _, row := range p.rows {
		names = append(names, row.Name)
	}
	if got, want := strings.Join(names, " "), "acquire newkey deepkey drain1000"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadFlagsNameTheCause(t *testing.T) {
	for args, want := range map[string]string{
		"-rows acquire,nope":        `"nope" is not one of acquire, handoff8`,
		"-rows drain(":              "missing closing )",
		"-rounds 0":                 "-rounds",
		"acquire":                   "-rows",
		"-rows idle -clients kazoo": "nothing to measure",
	} {
		if _, err := parsePlan(strings.Fields(args), io.Discard); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}
