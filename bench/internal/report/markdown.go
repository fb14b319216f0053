package report

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/keyrail/keyrail/bench/internal/results"
	"github.com/keyrail/keyrail/bench/internal/suite"
)

// Markdown returns the medians of each of the workloads that has a run, and
// then keyrail's figures against their targets.
func Markdown(workloads []suite.Workload, all results.Set) string {
	var b strings.Builder
	var machines []string
	targets := [][]string{{"Workload", "Figure", "Target", "Measured", "Verdict"}}
	for _, w := range workloads {
		run, ok := all[w.Name]
		if !ok {
			continue
		}
		writeRun(&b, w, run)
		for _, t := range w.Targets {
			targets = append(targets, targetRow(w, t, t.Value(run, all)))
		}
		if !slices.Contains(machines, run.Machine) {
			machines = append(machines, run.Machine)
		}
	}
	b.WriteString("### Targets\n\n")
	writeTable(&b, targets, 2)
	fmt.Fprintf(&b, "Measured on %s.\n", strings.Join(machines, ", and on "))
	return b.String()
}

func writeRun(b *strings.Builder, w suite.Workload, run results.Run) {
	heading := []string{"Contestant"}
	for _, metric := range w.Metrics {
		heading = append(heading, columns[metric].heading)
	}
	rows := [][]string{slices.Insert(heading, 2, "its range")}
	passes := 0
	for _, who := range w.Contestants {
		values := run.Values(who, w.Metrics[0])
		if len(values) == 0 {
			continue
		}
		passes = max(passes, len(values))
		row := []string{string(who)}
		for _, metric := range w.Metrics {
			row = append(row, format(run.Median(who, metric), columns[metric].unit))
		}
		unit := columns[w.Metrics[0]].unit
		rows = append(rows, slices.Insert(row, 2, format(values[0], unit)+" to "+format(values[len(values)-1], unit)))
	}
	basis := fmt.Sprintf("Medians of %d passes", passes)
	if passes <= 1 {
		basis = "One pass"
		for i := range rows {
			rows[i] = slices.Delete(rows[i], 2, 3)
		}
	}
	if run.Scale != 1 {
		basis += fmt.Sprintf(" at scale %g", run.Scale)
	}

	fmt.Fprintf(b, "### %s\n\n%s. %s, %s.\n\n", w.Name, w.About, basis, run.Time.Format(time.DateOnly))
	writeTable(b, rows, 1)
	for _, who := range w.Contestants {
		if failure := run.Failures[who]; failure != "" {
			firstLine, _, _ := strings.Cut(failure, "\n")
			fmt.Fprintf(b, "**%s failed:** %s\n\n", who, firstLine)
		}
	}
}

func targetRow(w suite.Workload, t suite.Target, value float64) []string {
	bound, verdict := "≤ ", "**missed**"
	if t.AtLeast {
		bound = "≥ "
	}
	if math.IsNaN(value) {
		verdict = "not measured"
	} else if t.Met(value) {
		verdict = "met"
	}
	return []string{w.Name, t.About, bound + format(t.Bound, t.Unit), format(value, t.Unit), verdict}
}

// writeTable pads the cells, so that a terminal shows a table too. The first
// textColumns are set to the left, and the others to the right.
func writeTable(b *strings.Builder, rows [][]string, textColumns int) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	rule := make([]string, len(widths))
	for i, width := range widths {
		rule[i] = strings.Repeat("-", width-1) + ":"
		if i < textColumns {
			rule[i], widths[i] = strings.Repeat("-", width), -width
		}
	}
	for _, row := range slices.Insert(rows, 1, rule) {
		for i, cell := range row {
			fmt.Fprintf(b, "| %*s ", widths[i], cell)
		}
		b.WriteString("|\n")
	}
	b.WriteString("\n")
}
