package report

import (
	"cmp"
	"fmt"
	"html"
	"math"
	"slices"
	"strings"

	"github.com/keyrail/keyrail/bench/internal/contestants"
	"github.com/keyrail/keyrail/bench/internal/results"
	"github.com/keyrail/keyrail/bench/internal/suite"
)

// The chart's measures, in pixels.
const (
	margin     = 20
	panelWidth = 450
	headHeight = 46
	rowHeight  = 22
	labelWidth = 125
	barWidth   = 235
)

type bar struct {
	who   contestants.Name
	value float64
}

// Chart returns an SVG image with a panel of bars for each charted workload that
// has a run, two panels to a row. Every axis is linear and starts at zero.
func Chart(workloads []suite.Workload, all results.Set) string {
	charted := slices.DeleteFunc(slices.Clone(workloads), func(w suite.Workload) bool {
		return !w.Charted || len(all[w.Name].Samples) == 0
	})
	var panels strings.Builder
	y := margin
	for pair := range slices.Chunk(charted, 2) {
		rows := 0
		for i, w := range pair {
			fmt.Fprintf(&panels, "<g transform=\"translate(%d %d)\">\n", margin+i*panelWidth, y)
			rows = max(rows, writePanel(&panels, w, all[w.Name]))
			panels.WriteString("</g>\n")
		}
		y += headHeight + rows*rowHeight + margin
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#1f2328">
<title>keyrail and its peers</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, 2*(margin+panelWidth), y, panels.String())
}

// writePanel draws the best contestant first, and returns the number of bars.
func writePanel(b *strings.Builder, w suite.Workload, run results.Run) int {
	metric := w.Metrics[0]
	var bars []bar
	for _, who := range w.Contestants {
		value := run.Median(who, metric)
		if metric == results.CPU {
			value = 1 / value
		}
		if !math.IsNaN(value) {
			bars = append(bars, bar{who, value})
		}
	}
	slices.SortStableFunc(bars, func(a, b bar) int { return cmp.Compare(b.value, a.value) })
	col, full := columns[metric], max(bars[0].value, 1)
	if metric == results.CPU {
		// As a cost, the slowest peer would flatten all the other bars.
		col = column{"records per CPU-second", suite.Count}
	}

	fmt.Fprintf(b, "<text y=\"12\" font-weight=\"bold\">%s</text>\n", html.EscapeString(w.About))
	fmt.Fprintf(b, "<text y=\"30\" fill=\"#59636e\">%s; higher is better</text>\n", col.heading)
	for i, bar := range bars {
		y, width, color := headHeight+i*rowHeight, barWidth*bar.value/full, "#afb8c1"
		if bar.who == contestants.Keyrail {
			color = "#0969da"
		}
		fmt.Fprintf(b, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\">%s</text>", labelWidth-8, y+8, bar.who)
		fmt.Fprintf(b, "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"16\" fill=\"%s\"/>", labelWidth, y-4, width, color)
		fmt.Fprintf(b, "<text x=\"%.1f\" y=\"%d\">%s</text>\n", labelWidth+width+6, y+8, format(bar.value, col.unit))
	}
	return len(bars)
}
