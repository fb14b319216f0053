package demo

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/keyrail/keyrail/worker"
)

// Width is the terminal width that the progress table needs.
const Width = 80

const (
	rowFormat = "%7s %8v %8v %6v %13v %13v  %s"
	rowEvery  = 500 * time.Millisecond
	barWidth  = 12
)

// A progress is a table that gains a row every rowEvery. When live, its last
// row also changes in place.
type progress struct {
	out    io.Writer
	events int
	live   bool

	start   time.Time
	rows    int
	pending string // the latest row, if it is not yet a finished line
}

func startProgress(out io.Writer, events int, live bool) *progress {
	fmt.Fprintf(out, rowFormat+"\n", "time", "handled", "retries", "held", "keys waiting", "dead letters", "finished")
	return &progress{out: out, events: events, live: live, start: time.Now()}
}

func (p *progress) update(route worker.RouteStats) {
	waiting := 0
	for _, partition := range route.Partitions {
		waiting += partition.WaitingKeys
	}
	done := min(finished(route.Counts), p.events)
	filled := barWidth * done / p.events
	bar := fmt.Sprintf("%s%s %3d%%", strings.Repeat("#", filled), strings.Repeat(".", barWidth-filled), 100*done/p.events)
	if route.Outage {
		bar = fmt.Sprintf("%*s", -len(bar), "outage: probing")
	}

	elapsed := time.Since(p.start)
	p.pending = fmt.Sprintf(rowFormat, fmt.Sprintf("%.1fs", elapsed.Seconds()),
		route.Succeeded, route.Retried, route.Held, waiting, route.DeadLettered, bar)
	if p.live {
		fmt.Fprint(p.out, "\r", p.pending)
	}
	if due := int(elapsed / rowEvery); due > p.rows {
		p.rows = due
		p.end()
	}
}

// end finishes the latest row's line.
func (p *progress) end() {
	switch {
	case p.pending == "":
	case p.live:
		fmt.Fprintln(p.out)
	default:
		fmt.Fprintln(p.out, strings.TrimRight(p.pending, " "))
	}
	p.pending = ""
}
