package bench

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
)

// Width is the terminal width that the output needs.
const Width = 80

const (
	rateBarWidth = 24
	p99BarWidth  = 14
	chartFormat  = "%11v  %9s %-24s  %9s %-14s %s"
)

// A progress is the line for one step. When live, it shows a bar until it ends.
type progress struct {
	out   io.Writer
	label string
	live  bool
}

func startProgress(out io.Writer, concurrency int, live bool) progress {
	p := progress{out, fmt.Sprintf("concurrency %5d:", concurrency), live}
	p.update(0)
	return p
}

func (p progress) update(share float64) {
	if p.live {
		filled := int(min(share, 1) * rateBarWidth)
		fmt.Fprint(p.out, "\r", p.label, " ", strings.Repeat("#", filled), strings.Repeat(".", rateBarWidth-filled))
	}
}

func (p progress) clear() {
	if p.live {
		fmt.Fprintf(p.out, "\r%*s\r", Width-1, "")
	}
}

func (p progress) end(measured point) {
	p.clear()
	fmt.Fprintf(p.out, "%s %9s records/s", p.label, formatRate(measured.rate))
	if measured.failures > 0 {
		fmt.Fprintf(p.out, ", %d of %d calls failed", measured.failures, measured.calls)
	}
	fmt.Fprintln(p.out)
}

func drawChart(out io.Writer, s sweep, knee point) {
	var mostRate, mostP99 float64
	for _, p := range s {
		mostRate, mostP99 = max(mostRate, p.rate), max(mostP99, float64(p.p99))
	}
	row := func(cells ...any) { fmt.Fprintln(out, strings.TrimRight(fmt.Sprintf(chartFormat, cells...), " ")) }
	fmt.Fprintln(out)
	row("concurrency", "records/s", "", "call p99", "", "")
	for i, p := range s {
		var mark string
		switch {
		case p.overloaded():
			mark = "fails"
		case p.concurrency == knee.concurrency && i < len(s)-1:
			mark = "< knee"
		}
		row(p.concurrency, formatRate(p.rate), bar(p.rate/mostRate, rateBarWidth),
			formatTime(p.p99), bar(float64(p.p99)/mostP99, p99BarWidth), mark)
	}
}

// bar draws any share above zero as at least one mark.
func bar(share float64, width int) string {
	if !(share > 0) {
		return ""
	}
	return strings.Repeat("#", max(int(math.Round(share*float64(width))), 1))
}

func formatRate(rate float64) string {
	if rate < 10 {
		return strconv.FormatFloat(rate, 'f', 2, 64)
	}
	return thousands(int(math.Round(rate)))
}

func formatTime(d time.Duration) string {
	switch {
	case d >= time.Second:
		return fmt.Sprintf("%.2fs", d.Seconds())
	case d >= time.Millisecond:
		return fmt.Sprintf("%.1fms", 1e3*d.Seconds())
	default:
		return fmt.Sprintf("%.3fms", 1e3*d.Seconds())
	}
}

func thousands(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", thousands(n/1000), n%1000)
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return thousands(n) + " " + noun
}
