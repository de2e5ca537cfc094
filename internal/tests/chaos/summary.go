package chaos

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
)

// summary returns a run's counts as a table.
func (h *history) summary(v verdict) string {
	grants, faults := tally("GRANTS", h.grantsByRecipe()), tally("FAULTS", h.faults)
	violations := map[string]int{}
	for _, property := range properties {
		violations[property] = len(v.violations[property])
	}

	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	columns := [][]string{grants, faults, tally("VIOLATIONS", violations)}
	for row := range max(len(grants), len(faults), len(properties)+1) {
		for _, column := range columns {
			if row < len(column) {
				fmt.Fprintf(table, "%s\t\t", column[row])
			} else {
				fmt.Fprint(table, "\t\t\t")
			}
		}
		fmt.Fprintln(table)
	}
	fmt.Fprintln(table)
	for _, kind := range activities {
		fmt.Fprintf(table, "%s\t%d\n", kind, h.activity[kind])
	}
	fmt.Fprint(table, "\nCOUNTER\tupdates\tunknown\trefused\tfinal value\n")
	for _, name := range slices.Sorted(maps.Keys(h.counters)) {
		c := h.counters[name]
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\n", name, len(c.updates), c.unknown, c.refused, c.final)
	}
	var slowest time.Duration
	for _, r := range h.rests {
		slowest = max(slowest, r.recovery)
	}
	fmt.Fprintf(table, "\nOverlaps excused by an eviction or a forced expiry\t%d\n", v.excused)
	fmt.Fprintf(table, "Overlaps of contexts only, Hold.Err being right (not judged)\t%d\n", v.lateContexts)
	fmt.Fprintf(table, "Longest from healing to a grant on every path, of %d rounds\t%v\n", len(h.rests), slowest.Round(time.Millisecond))
	_ = table.Flush() // a Builder does not fail
	return text.String()
}

// tally returns the rows of a name and a count, under a heading with their sum.
func tally(heading string, counts map[string]int) []string {
	rows, total := []string{""}, 0
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		rows = append(rows, fmt.Sprintf("%s\t%d", name, counts[name]))
		total += counts[name]
	}
	rows[0] = fmt.Sprintf("%s\t%d", heading, total)
	return rows
}
