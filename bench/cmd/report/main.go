// Report measures tenure beside the bare create, zk.Lock, Curator, kazoo and etcd,
// on real servers that it starts, and writes results.md and chart.svg.
//
// A missed target is reported, and is no failure. A failure of exclusion is.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tenure-go/tenure/bench/internal/work"
)

const (
	resultsFile = "results.md"
	chartFile   = "chart.svg"
)

func main() {
	work.ChildMain()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "report:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, progress io.Writer) error {
	p, err := parsePlan(args, progress)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(p.out, 0o755); err != nil {
		return err
	}
	r := newResults(p)
	// What was measured before a failure is still written, and says that it is partial.
	r.failure = r.measure(ctx, progress)
	if len(r.samples) == 0 {
		return r.failure
	}
	for name, text := range map[string]string{resultsFile: r.markdown(), chartFile: r.chart()} {
		if err := os.WriteFile(filepath.Join(p.out, name), []byte(text), 0o644); err != nil {
			return errors.Join(r.failure, err)
		}
	}
	fmt.Fprintf(progress, "\n%s\nWrote %s and %s.\n", r.targetTable(), filepath.Join(p.out, resultsFile), filepath.Join(p.out, chartFile))
	return r.failure
}

// plan is what to measure.
type plan struct {
	out          string
	rows         []work.Row
	clients      []work.Client
	delays       []time.Duration
	servers      []int
	rounds       int
	length, warm time.Duration
	onlyPaired   bool
}

func parsePlan(args []string, usage io.Writer) (plan, error) {
	var p plan
	flags := flag.NewFlagSet("report", flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.StringVar(&p.out, "out", "bench/out", "the `folder` to write to")
	flags.IntVar(&p.rounds, "rounds", 5, fmt.Sprint("how often each client runs each row; there are at least ", pairedRounds, " paired rounds"))
	flags.DurationVar(&p.length, "length", 300*time.Millisecond, "the timed part of one round")
	flags.DurationVar(&p.warm, "warm", 10*time.Second, "how long to warm up each ZooKeeper; Curator gets twice that")
	flags.BoolVar(&p.onlyPaired, "paired", false, "run only the handoffs that are judged by paired rounds of tenure and zk.Lock")
	choose(flags, "rows", &p.rows, work.Rows, func(r work.Row) string { return r.Name })
	choose(flags, "clients", &p.clients, work.Clients, func(c work.Client) string { return string(c) })
	choose(flags, "rtt", &p.delays, work.Delays, func(d time.Duration) string { return fmt.Sprint(d.Milliseconds(), "ms") })
	choose(flags, "servers", &p.servers, []int{1, 3}, func(n int) string { return fmt.Sprint(n) })
	err := flags.Parse(args)
	if p.onlyPaired {
		p.clients = pair
	}
	switch {
	case err != nil:
		return p, err
	case flags.NArg() > 0:
		return p, fmt.Errorf("unexpected argument %q; select rows with -rows", flags.Arg(0))
	case p.rounds < 1 || p.length <= 0 || p.warm < 0:
		return p, errors.New("-rounds and -length must be positive, and -warm must not be negative")
	case !slices.ContainsFunc(p.servers, func(n int) bool { return len(p.heats(n)) > 0 }):
		return p, errors.New("nothing to measure: no selected row runs with these clients, round trips and servers")
	}
	return p, nil
}

// choose defines a flag that selects from all, which is its default. Each word of its
// list is a regular expression that must match the whole of at least one name.
func choose[T any](flags *flag.FlagSet, flagName string, chosen *[]T, all []T, name func(T) string) {
	names := make([]string, len(all))
	for i, v := range all {
		names[i] = name(v)
	}
	*chosen = all
	flags.Func(flagName, "a `list` of names, or of regular expressions for whole names, from "+strings.Join(names, ",")+" (default all)", func(list string) error {
		var patterns []*regexp.Regexp
		for word := range strings.SplitSeq(list, ",") {
			word = strings.TrimSpace(word)
			pattern, err := regexp.Compile("(?i)^(" + word + ")(ms)?$")
			if err != nil {
				return err
			}
			if !slices.ContainsFunc(names, pattern.MatchString) {
				return fmt.Errorf("%q is not one of %s", word, strings.Join(names, ", "))
			}
			patterns = append(patterns, pattern)
		}
		*chosen = slices.DeleteFunc(slices.Clone(all), func(v T) bool {
			return !slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(name(v)) })
		})
		return nil
	})
}
