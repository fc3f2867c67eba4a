package main

import (
	"fmt"
	"html"
	"strings"
)

const chartFile = "performance.svg"

// chart draws a panel of bars for each measure that peers have too. Each panel has its own scale, from zero.
func (r results) chart() string {
	const panelWidth, panelHeight, labelWidth, barWidth, rowHeight = 470, 140, 95, 215, 24
	panels := []struct {
		title, variant, part, name string
		unit                       unit
	}{
		{"Catch-up on orders, events (more is better)", "orders", "orders", "rate", perSecond},
		{"Catch-up on visits, events (more is better)", "visits", "visits", "rate", perSecond},
		{"Dashboard median (less is better)", "orders", "queries", "p50", inMillis},
		{"Dashboard p99 (less is better)", "orders", "queries", "p99", inMillis},
		{"Peak resident on orders (less is better)", "orders", "orders", "memory", inMiB},
		{"Peak resident on visits (less is better)", "visits", "visits", "memory", inMiB},
	}
	var b strings.Builder
	fmt.Fprintf(&b, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
`, 2*panelWidth, len(panels)/2*panelHeight)
	for i, p := range panels {
		x, y := 12+i%2*panelWidth, 24+i/2*panelHeight
		fmt.Fprintf(&b, "<text x=\"%d\" y=\"%d\" font-weight=\"bold\">%s</text>\n", x, y, html.EscapeString(p.title))
		flink, clickhouse, duckdb := peerFigures(p.variant, p.name)
		bars, largest := []source{our(p.part, p.name), clickhouse, duckdb}, 0.0
		if p.part != "queries" { // Flink answers none
			bars = append(bars, flink)
		}
		for _, s := range bars {
			f, _ := r.figure(s)
			largest = max(largest, f.Value)
		}
		for j, s := range bars {
			width, colour := 0, "#9aa4b1"
			if f, _ := r.figure(s); f.Value > 0 {
				width = max(1, int(barWidth*f.Value/largest))
			}
			if j == 0 {
				colour = "#1f6feb"
			}
			text, note, _ := strings.Cut(r.text(s, p.unit), " (")
			if strings.HasPrefix(note, "partial") {
				text += ", partial"
			}
			y += rowHeight
			fmt.Fprintf(&b, "<text x=\"%d\" y=\"%d\">%s</text><rect x=\"%d\" y=\"%d\" width=\"%d\" height=\"16\" fill=\"%s\"/><text x=\"%d\" y=\"%d\">%s</text>\n",
				x, y, s.label, x+labelWidth, y-13, width, colour, x+labelWidth+width+6, y, text)
		}
	}
	return b.String() + "</svg>\n"
}
