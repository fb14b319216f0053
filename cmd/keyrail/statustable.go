package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

func (t *target) printStatus(w io.Writer, s admin.Status) error {
	show.Line(w, "Status of %s at %s: %s", t.title(), show.Time(time.Now()), showMembership(s.Membership))
	fmt.Fprintln(w)
	if err := partitionTable(s).Print(w); err != nil {
		return err
	}
	if len(s.Members) > 0 {
		rows := show.Table{{}, {"MEMBER", "HOST", "PARTITIONS"}}
		for _, m := range s.Members {
			rows.Add(m.ID, m.Host, cmp.Or(showPartitions(m.Partitions), "none"))
		}
		if err := rows.Print(w); err != nil {
			return err
		}
	}
	for i, remark := range t.remarks(s) {
		if i == 0 {
			fmt.Fprintln(w)
		}
		show.Line(w, "%s", remark)
	}
	return nil
}

func showMembership(m admin.Membership) string {
	if len(m.Members) == 0 {
		return "no members"
	}
	assignor := m.Assignor
	if m.ServerSide {
		assignor = "server-side " + assignor
	}
	return strings.TrimSuffix(fmt.Sprintf("%s, %s, %s", show.Count(len(m.Members), "member"), m.State, assignor), ", ")
}

// showPartitions writes ascending numbers with their runs shortened, as in "0-3,7".
func showPartitions(numbers []int32) string {
	var runs []string
	for first, i := 0, 0; i < len(numbers); i++ {
		if i+1 < len(numbers) && numbers[i+1] == numbers[i]+1 {
			continue
		}
		run := fmt.Sprint(numbers[first])
		if i > first {
			run += fmt.Sprint("-", numbers[i])
		}
		runs, first = append(runs, run), i+1
	}
	return strings.Join(runs, ",")
}

func partitionTable(s admin.Status) show.Table {
	titles := []string{"PARTITION", "STATE", "LAG", "OLDEST"}
	if s.SideTopics {
		titles = append(titles, "WAITING", "PARKED")
		for _, delay := range s.Tiers {
			titles = append(titles, "RETRY."+tierName(delay))
		}
		titles = append(titles, "HELD", "SCHEDULED", "REPLAYS", "DEAD")
	}
	rows := show.Table{titles}
	add := func(name, state string, lag int64, b admin.Backlog) {
		cells := []string{name, state, fmt.Sprint(lag), "-"}
		if !b.Oldest.IsZero() {
			cells[3] = show.Span(time.Since(b.Oldest))
		}
		counts := []int{b.WaitingKeys, b.ParkedKeys}
		for _, delay := range s.Tiers {
			counts = append(counts, b.Retries[delay])
		}
		for _, n := range append(counts, b.Held, b.Scheduled, b.Replays, b.DeadLetters) {
			cells = append(cells, strconv.Itoa(n))
		}
		rows.Add(cells[:len(titles)]...)
	}
	for i, p := range s.Partitions {
		state := showState(p)
		if queued := s.Backlogs[i].Queued; queued != "" {
			state += fmt.Sprintf(", %s queued", queued)
		}
		add(fmt.Sprint(p.Partition), state, p.Lag(), s.Backlogs[i])
	}
	add("all", "", totalLag(s.Survey), s.Total())
	return rows
}

// tierName returns a delay as the name of its tier has it.
func tierName(delay time.Duration) string {
	return strings.TrimPrefix(retrytopics.Names{Template: "{kind}"}.Tier(delay), "retry.")
}

func totalLag(s admin.Survey) (lag int64) {
	for _, p := range s.Partitions {
		lag += p.Lag()
	}
	return lag
}

// showState lists all that keeps a partition from running.
func showState(p admin.PartitionState) string {
	var states []string
	for _, state := range []struct {
		name  string
		holds bool
	}{
		{"halted", p.Note.Halted != ""}, {"unowned", p.Owner == ""}, {"draining", p.Draining}, {"paused", p.Still}, {"pausing", p.Paused && !p.Still},
		{"fuse blown", p.Note.FuseBlown}, {"outage", p.Note.Outage},
	} {
		if state.holds {
			states = append(states, state.name)
		}
	}
	return cmp.Or(strings.Join(states, ", "), "running")
}
