package main

import (
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/tenure-go/tenure/bench/internal/work"
)

// The chart's measures, in pixels.
const (
	margin      = 24
	headHeight  = 52
	panelWidth  = 400
	panelHeight = 215
	labelWidth  = 88
	longestBar  = 195
	barPitch    = 25
)

// chartHead gives the chart a card of its own, so that it is legible on any page
// whichever colour scheme the viewer picks.
const chartHead = `<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13">
<title>tenure beside other locks</title>
<style>
@media (prefers-color-scheme: dark) {
  .card { fill: #0d1117; stroke: #3d444d }
  .text { fill: #f0f6fc }
  .note { fill: #9198a1 }
  .ours { fill: #4493f8 }
  .peer { fill: #656c76 }
  .floor { fill: #3d444d }
}
</style>
<rect class="card" x="0.5" y="0.5" width="%[3]d" height="%[4]d" rx="8" fill="#ffffff" stroke="#d1d9e0"/>
`

// lightFills has each class's colour where the style sheet doesn't apply.
var lightFills = map[string]string{"text": "#1f2328", "note": "#59636e", "ours": "#0969da", "peer": "#8c959f", "floor": "#d1d9e0"}

type canvas struct{ strings.Builder }

func (c *canvas) text(class string, x, y int, attrs, text string) {
	fmt.Fprintf(c, `<text class="%s" x="%d" y="%d" fill="%s"%s>%s</text>`+"\n", class, x, y, lightFills[class], attrs, html.EscapeString(text))
}

const bold = ` font-weight="bold"`

// chart draws a panel of bars for each headline row that was measured.
func (r *results) chart() string {
	base := heat{servers: r.servers[0], delay: r.delays[0]}
	if slices.Contains(r.delays, typical) {
		base.delay = typical
	}
	var body canvas
	panels := 0
	for _, row := range headline {
		if r.drawPanel(&body, heat{row, base.servers, base.delay}, margin+panels%2*panelWidth, margin+headHeight+panels/2*panelHeight) {
			panels++
		}
	}

	var c canvas
	width, height := 2*margin+2*panelWidth, margin+headHeight+(panels+1)/2*panelHeight
	fmt.Fprintf(&c, chartHead, width, height, width-1, height-1)
	c.text("text", margin, margin+12, bold+` font-size="17"`, "tenure beside other locks")
	stores := "ZooKeeper " + r.versions["ZooKeeper"]
	if version := r.versions[etcdServer]; version != "" {
		stores += " and etcd " + version
	}
	c.text("note", margin, margin+32, "", fmt.Sprintf("%s, %s, %s added to each round trip", stores, setting(base.servers), millis(base.delay)))
	return c.String() + body.String() + "</svg>\n"
}

// drawPanel reports whether there was anything to draw.
func (r *results) drawPanel(c *canvas, h heat, x, y int) bool {
	var longest float64
	values := map[work.Client]float64{}
	for _, client := range work.Clients {
		if v, ok := r.value(h, client); ok {
			values[client], longest = v, max(longest, v)
		}
	}
	if len(values) == 0 {
		return false
	}
	note := "median time; shorter is better"
	if h.row.Figure == work.Rate {
		note = "grants a second; longer is better"
	}
	c.text("text", x, y+14, bold+` font-size="14"`, h.row.Title)
	c.text("note", x, y+32, "", note)
	y += 44
	for _, client := range []work.Client{work.Tenure, work.ZKLock, work.Curator, work.Kazoo, work.Etcd, work.BareCreate} {
		v, ok := values[client]
		if !ok {
			continue
		}
		bar, ink, weight, text := "peer", "text", "", figure(h.row.Figure, v)
		switch client {
		case work.Tenure:
			bar, weight = "ours", bold
		case work.BareCreate:
			bar, ink, text = "floor", "note", text+", no lock"
		}
		length := max(1, int(v/longest*longestBar))
		c.text(ink, x, y+13, weight, label(h.row, client))
		fmt.Fprintf(c, `<rect class="%s" x="%d" y="%d" width="%d" height="17" rx="2" fill="%s"/>`+"\n", bar, x+labelWidth, y, length, lightFills[bar])
		c.text(ink, x+labelWidth+length+6, y+13, weight, text)
		y += barPitch
	}
	return true
}
