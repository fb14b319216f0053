package demo

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"
)

// A journey is the moments of one key, in order.
type journey []moment

// tellJourney shows the key that best illustrates a retry, if there is one.
func (h *history) tellJourney(out io.Writer) {
	j := h.bestJourney()
	if j == nil {
		return
	}
	first := j[0]
	fmt.Fprintf(out, "\nThe journey of %s, from the handler's calls and the side topics:\n\n", first.event.Order)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%7s\t%7s\tevent\twhat happened\n", "time", "others*")
	for _, m := range j {
		fmt.Fprintf(table, "%6.2fs\t%7d\t%s\t%s\n", max(m.at.Sub(first.at), 0).Seconds(), h.othersHandled(first, m.at), m.event.Step, m.describe())
	}
	table.Flush()
	fmt.Fprintf(out, "\n  * events of other orders in the same partition (%d), handled meanwhile\n", first.partition)
}

func (h *history) bestJourney() journey {
	journeys := map[string]journey{}
	for _, m := range h.moments {
		journeys[m.event.Order] = append(journeys[m.event.Order], m)
	}
	var best journey
	for _, order := range slices.Sorted(maps.Keys(journeys)) {
		if j := journeys[order]; j.interest() > best.interest() {
			best = j
		}
	}
	slices.SortStableFunc(best, compareMoments)
	return best
}

// interest is zero for a key that had no trouble, and highest for one with a
// single troubled event that went through the most side topics and ended well.
func (j journey) interest() int {
	handled, topics, troubled := 0, map[string]bool{}, map[event]bool{}
	for _, m := range j {
		switch {
		case m.handled():
			handled++
		case m.err != nil:
			troubled[m.event] = true
		default:
			topics[m.copiedTo] = true
		}
	}
	if handled == 0 || len(topics) == 0 {
		return 0
	}
	score := 100*handled + 10*len(topics) - 5*len(troubled)
	if topics[names.Hold()] {
		score += 20
	}
	if !troubled[j[0].event] {
		score++ // it starts by showing the ordinary case
	}
	return score
}

// compareMoments orders by time. A copy's timestamp has only milliseconds, so
// within one the cause comes first: a call, then the copy that it led to.
func compareMoments(a, b moment) int {
	return cmp.Or(
		cmp.Compare(a.at.UnixMilli(), b.at.UnixMilli()),
		cmp.Compare(a.event.Seq, b.event.Seq),
		cmp.Compare(a.attempt, b.attempt),
		cmp.Compare(a.copiedTo, b.copiedTo),
	)
}

// othersHandled counts the other keys' successes in first's partition, from
// first until then.
func (h *history) othersHandled(first moment, until time.Time) int {
	n := 0
	for _, m := range h.moments {
		if m.handled() && m.partition == first.partition && m.event.Order != first.event.Order &&
			m.at.After(first.at) && m.at.UnixMilli() < until.UnixMilli() {
			n++
		}
	}
	return n
}

func (m moment) describe() string {
	switch {
	case m.copiedTo == names.Hold():
		return "  held in " + m.copiedTo
	case m.copiedTo == names.DLQ():
		return "  dead-lettered to " + m.copiedTo
	case m.copiedTo != "":
		return "  waits in " + m.copiedTo
	case m.err != nil:
		return fmt.Sprintf("attempt %d failed: %s", m.attempt, safeText(m.err))
	case m.attempt > 1:
		return "handled on attempt " + strconv.Itoa(m.attempt)
	}
	return "handled"
}
