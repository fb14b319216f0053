package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/keyrail/keyrail/cmd/keyrail/internal/show"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

// A topicRow is a side topic as it should be, and how it stands.
type topicRow struct {
	Name       string            `json:"name"`
	Source     string            `json:"source"`
	State      admin.TopicState  `json:"state"`
	Partitions int               `json:"partitions,omitzero"` // not known if the source cannot be seen
	Replicas   int               `json:"replicas,omitzero"`
	Configs    map[string]string `json:"configs"`
}

func newTopicRow(plan admin.Plan, t admin.SideTopic) topicRow {
	return topicRow{t.Name, plan.Names.Source, t.State, t.Partitions, t.Replicas, t.Configs}
}

func (t topicRow) settings() []string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(t.Configs)) {
		pairs = append(pairs, key+"="+t.Configs[key])
	}
	return pairs
}

// topicTables returns the topics, and below them the settings that all share.
func topicTables(topics []topicRow) []show.Table {
	if len(topics) == 0 {
		return nil
	}
	shared := topics[0].settings()
	for _, t := range topics {
		shared = slices.DeleteFunc(shared, func(pair string) bool { return !slices.Contains(t.settings(), pair) })
	}
	list := show.Table{{"TOPIC", "STATE", "PARTITIONS", "REPLICAS"}}
	for _, t := range topics {
		partitions, replicas := fmt.Sprint(t.Partitions), fmt.Sprint(t.Replicas)
		own := slices.DeleteFunc(t.settings(), func(pair string) bool { return slices.Contains(shared, pair) })
		if t.Partitions == 0 {
			partitions, replicas, own = "as "+t.Source, "as "+t.Source, append(own, "min.insync.replicas as "+t.Source)
		}
		list.Add(t.Name, string(t.State), partitions, replicas, strings.Join(own, " "))
	}
	return []show.Table{list, {{"Settings for each: " + strings.Join(shared, " ")}}}
}
