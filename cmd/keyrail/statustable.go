package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

func (t *target) printStatus(w io.Writer, s admin.Status) error {
	say(w, "Status of %s at %s: %s", t.title(), stamp(time.Now()), showMembership(s.Membership))
	fmt.Fprintln(w)
	if err := partitionTable(s).print(w); err != nil {
		return err
	}
	if len(s.Members) > 0 {
		rows := table{{}, {"MEMBER", "HOST", "PARTITIONS"}}
		for _, m := range s.Members {
			rows.add(m.ID, m.Host, cmp.Or(showPartitions(m.Partitions), "none"))
		}
		if err := rows.print(w); err != nil {
			return err
		}
	}
	for i, remark := range t.remarks(s) {
		if i == 0 {
			fmt.Fprintln(w)
		}
		say(w, "%s", remark)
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
	return strings.TrimSuffix(fmt.Sprintf("%s, %s, %s", plural(len(m.Members), "member"), m.State, assignor), ", ")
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

func partitionTable(s admin.Status) table {
	titles := []string{"PARTITION", "STATE", "LAG", "OLDEST"}
	if s.SideTopics {
		titles = append(titles, "WAITING", "PARKED")
		for _, delay := range s.Tiers {
			titles = append(titles, "RETRY."+tierName(delay))
		}
		titles = append(titles, "HELD", "SCHEDULED", "REPLAYS", "DEAD")
	}
	rows := table{titles}
	add := func(name, state string, lag int64, b admin.Backlog) {
		cells := []string{name, state, fmt.Sprint(lag), "-"}
		if !b.Oldest.IsZero() {
			cells[3] = showSpan(time.Since(b.Oldest))
		}
		counts := []int{b.WaitingKeys, b.ParkedKeys}
		for _, delay := range s.Tiers {
			counts = append(counts, b.Retries[delay])
		}
		for _, n := range append(counts, b.Held, b.Scheduled, b.Replays, b.DeadLetters) {
			cells = append(cells, strconv.Itoa(n))
		}
		rows.add(cells[:len(titles)]...)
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

// remarks says what needs an operator, and what to do.
func (t *target) remarks(s admin.Status) (remarks []string) {
	troubled := map[string][]int32{}
	var troubles []string
	for _, p := range s.Partitions {
		for _, trouble := range t.troubles(s.Survey, p) {
			if troubled[trouble] = append(troubled[trouble], p.Partition); len(troubled[trouble]) == 1 {
				troubles = append(troubles, trouble)
			}
		}
	}
	for _, trouble := range troubles {
		noun := "Partition"
		if len(troubled[trouble]) > 1 {
			noun += "s"
		}
		remarks = append(remarks, fmt.Sprintf("%s %s: %s", noun, showPartitions(troubled[trouble]), trouble))
	}
	if total := s.Total(); total.DeadLetters+total.ParkedKeys > 0 {
		remarks = append(remarks, fmt.Sprintf("%s and %s; see: %s",
			plural(total.DeadLetters, "unresolved dead letter"), plural(total.ParkedKeys, "parked key"), t.suggest("dlq summary")))
	}
	return slices.Concat(remarks, unknowns(s.Survey))
}

// troubles returns each thing that stops a partition, with its cure.
func (t *target) troubles(s admin.Survey, p admin.PartitionState) (troubles []string) {
	switch {
	case p.Note.Halted != "":
		troubles = append(troubles, "halted: "+p.Note.Halted)
	case len(s.Members) == 0:
		troubles = append(troubles, "no worker is running; start one")
	case p.Owner == "":
		troubles = append(troubles, "unowned: the group is rebalancing, or no member consumes this topic")
	}
	if p.Note.FuseBlown {
		troubles = append(troubles, "too many dead letters have blown the fuse; fix the cause, then: "+t.suggest("resume"))
	}
	if p.Note.Outage {
		troubles = append(troubles, "the service is down, so the worker only probes it; it goes on by itself at the first success")
	}
	if p.Paused {
		troubles = append(troubles, "paused by an operator, so only replays run; to go on: "+t.suggest("resume"))
	}
	if p.Draining {
		troubles = append(troubles, "being drained, so its source is not read; to go on: "+t.suggest("resume"))
	}
	return troubles
}

func unknowns(s admin.Survey) (remarks []string) {
	for _, unknown := range s.Unknown {
		remarks = append(remarks, "Unknown: "+unknown)
	}
	return remarks
}
