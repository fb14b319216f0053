package main

import (
	"fmt"
	"slices"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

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
			show.Count(total.DeadLetters, "unresolved dead letter"), show.Count(total.ParkedKeys, "parked key"), t.suggest("dlq summary")))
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
