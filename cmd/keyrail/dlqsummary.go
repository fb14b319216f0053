package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

const (
	summaryErrors  = 15 // in the table; JSON has them all
	summaryPeriods = 12
	barWidth       = 40
)

// A letterSummary is also what --json prints.
type letterSummary struct {
	Letters       int           `json:"letters"`
	Errors        []*errorGroup `json:"errors"`
	PeriodSeconds int64         `json:"period_seconds"`
	Periods       []period      `json:"periods"`
}

// A period is a stretch of time in which letters died.
type period struct {
	Start   time.Time `json:"start"`
	Letters int       `json:"letters"`
}

func newSummaryCommand() *cobra.Command {
	var o readOptions
	return o.command(&cobra.Command{
		Use:   "summary",
		Short: "Count dead letters by error and by time",
		Long: `Summary counts the unresolved dead letters by error and by when they died.
Errors that differ only in ids, numbers or a name are one line, with * in their
place. Give that line, or a part of it, to --error to select its letters.`,
		Example: "  keyrail dlq summary -b localhost:9092 -g billing -t orders --since 2h",
	}, func(cmd *cobra.Command, route admin.Route) error {
		var groups errorGroups
		bySecond := map[int64]int{}
		letters, err := o.each(cmd, route, func(l admin.Letter) error {
			groups.add(l.Failure, l.Record.Timestamp.UTC())
			bySecond[l.Record.Timestamp.Unix()]++
			return nil
		})
		if err != nil {
			return err
		}
		s := letterSummary{Letters: letters, Errors: groups.sorted()}
		s.PeriodSeconds, s.Periods = intoPeriods(bySecond)
		if o.json {
			return show.JSON(cmd.OutOrStdout(), s)
		}
		return s.print(cmd.OutOrStdout(), o.names.DLQ())
	})
}

// intoPeriods finds the shortest round period that gives few enough rows. Periods
// without letters have none.
func intoPeriods(bySecond map[int64]int) (seconds int64, periods []period) {
	const minute, hour, day = 60, 3600, 86400
	moments := slices.Sorted(maps.Keys(bySecond))
	for _, seconds = range []int64{1, 10, minute, 5 * minute, 15 * minute, hour, 6 * hour, day, 7 * day, 30 * day, 365 * day} {
		periods = []period{}
		for _, moment := range moments {
			if start := moment - moment%seconds; len(periods) == 0 || periods[len(periods)-1].Start.Unix() != start {
				periods = append(periods, period{Start: time.Unix(start, 0).UTC()})
			}
			periods[len(periods)-1].Letters += bySecond[moment]
		}
		if len(periods) <= summaryPeriods {
			break
		}
	}
	return seconds, periods
}

func (s letterSummary) print(w io.Writer, topic string) error {
	if s.Letters == 0 {
		return nil
	}
	t := show.Table{{countLetters(s.Letters) + " in " + topic}, {}, {"LETTERS", "FIRST", "LAST", "CAUSE", "ERROR"}}
	shown, hidden := s.Errors[:min(len(s.Errors), summaryErrors)], s.Letters
	for _, g := range shown {
		t.Add(strconv.Itoa(g.Letters), show.Time(g.First), show.Time(g.Last), string(g.Cause), show.Clip(g.Pattern, 200))
		hidden -= g.Letters
	}
	if hidden > 0 {
		t.Add(strconv.Itoa(hidden), "", "", "", "(other errors, which --json lists)")
	}
	t.Add()
	t.Add("LETTERS", "FROM", "UNTIL")
	most := slices.MaxFunc(s.Periods, func(a, b period) int { return a.Letters - b.Letters }).Letters
	for _, p := range s.Periods {
		until := p.Start.Add(time.Duration(s.PeriodSeconds) * time.Second)
		t.Add(strconv.Itoa(p.Letters), show.Time(p.Start), fmt.Sprint(show.Time(until), "  ", strings.Repeat("#", max(1, p.Letters*barWidth/most))))
	}
	return t.Print(w)
}
