package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tenure-go/tenure/bench/internal/work"
)

// number gives three significant digits, or a whole number with commas.
func number(v float64) string {
	if math.Abs(v) < 100 {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	text := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func duration(ns float64) string {
	switch size := math.Abs(ns); {
	case size < 1e3:
		return number(ns) + " ns"
	case size < 1e6:
		return number(ns/1e3) + " µs"
	default:
		return number(ns/1e6) + " ms"
	}
}

func millis(d time.Duration) string { return fmt.Sprint(d.Milliseconds(), " ms") }

func seconds(d time.Duration) string { return number(d.Seconds()) + " s" }

func figure(f work.Figure, v float64) string {
	switch f {
	case work.Rate:
		return number(v) + "/s"
	case work.Traffic:
		return number(v/1e3) + " KB"
	default:
		return duration(v)
	}
}

// figureText gives a client's figure, with the range of its rounds if there were several.
func (r *results) figureText(h heat, client work.Client) string {
	if h.row.Figure == work.Counts {
		return counts(r.pooled(h, client))
	}
	v, _ := r.value(h, client)
	if len(r.samples[h.cell(client)]) == 1 {
		return figure(h.row.Figure, v)
	}
	return fmt.Sprintf("%s (%s)", figure(h.row.Figure, v), r.spread(h, client))
}

// spread gives a client's lowest and highest round.
func (r *results) spread(h heat, client work.Client) string {
	values := r.values(h, client)
	return figure(h.row.Figure, slices.Min(values)) + " to " + figure(h.row.Figure, slices.Max(values))
}

func counts(s work.Sample) string {
	var parts []string
	for _, unit := range slices.Sorted(maps.Keys(s.Counts)) {
		parts = append(parts, number(s.Counts[unit])+" "+unit)
	}
	return strings.Join(parts, ", ")
}

func label(row work.Row, client work.Client) string {
	switch {
	case client == work.BareCreate:
		return "bare create"
	case client == work.ZKLock && row.Name == work.Reconnect.Name:
		return "stock driver"
	default:
		return string(client)
	}
}

func setting(servers int) string {
	if servers == 1 {
		return "one server, fsync off"
	}
	return "three servers, fsync on"
}

// table returns a Markdown table, or nothing if it has no rows.
func table(head []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var text strings.Builder
	for _, cells := range append([][]string{head, slices.Repeat([]string{"---"}, len(head))}, rows...) {
		text.WriteString("| " + strings.Join(cells, " | ") + " |\n")
	}
	return text.String()
}
