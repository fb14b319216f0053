package main

import (
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
)

type statusJSON struct {
	Time       time.Time       `json:"time"`
	Group      string          `json:"group"`
	Topic      string          `json:"topic"`
	GroupState string          `json:"group_state"`
	Protocol   string          `json:"protocol"`
	Assignor   string          `json:"assignor"`
	Members    []memberJSON    `json:"members"`
	SideTopics bool            `json:"side_topics"`
	Total      backlogJSON     `json:"total"`
	Partitions []partitionJSON `json:"partitions"`
	Unknown    []string        `json:"unknown"`
}

type memberJSON struct {
	ID         string  `json:"id"`
	Host       string  `json:"host"`
	Partitions []int32 `json:"partitions"`
}

type partitionJSON struct {
	stateJSON
	Queued retrytopics.Command `json:"queued,omitempty"`
	backlogJSON
}

type stateJSON struct {
	Partition int32  `json:"partition"`
	Owner     string `json:"owner"`
	Paused    bool   `json:"paused"`
	Still     bool   `json:"still"`
	Draining  bool   `json:"draining"`
	Halted    string `json:"halted"`
	Outage    bool   `json:"outage"`
	FuseBlown bool   `json:"fuse_blown"`
	Committed int64  `json:"committed"`
	End       int64  `json:"end"`
	Ahead     int64  `json:"finished_above_commit"`
}

type backlogJSON struct {
	Lag           int64          `json:"lag"`
	Oldest        time.Time      `json:"oldest,omitzero"`
	OldestSeconds float64        `json:"oldest_age_seconds"`
	WaitingKeys   int            `json:"waiting_keys"`
	ParkedKeys    int            `json:"parked_keys"`
	Retries       map[string]int `json:"retries"`
	Held          int            `json:"held"`
	Scheduled     int            `json:"scheduled"`
	Replays       int            `json:"replays"`
	DeadLetters   int            `json:"dead_letters"`
}

func (t *target) newStatusJSON(s admin.Status) statusJSON {
	j := statusJSON{
		Time: time.Now().UTC().Truncate(time.Millisecond), Group: t.names.Group, Topic: t.names.Source,
		GroupState: s.State, Protocol: "classic", Assignor: s.Assignor, Members: []memberJSON{},
		SideTopics: s.SideTopics, Total: newBacklogJSON(s.Tiers, totalLag(s.Survey), s.Total()), Unknown: append([]string{}, s.Unknown...),
	}
	if s.ServerSide {
		j.Protocol = "consumer"
	}
	for _, m := range s.Members {
		j.Members = append(j.Members, memberJSON{m.ID, m.Host, append([]int32{}, m.Partitions...)})
	}
	for i, p := range s.Partitions {
		j.Partitions = append(j.Partitions, partitionJSON{newStateJSON(p), s.Backlogs[i].Queued, newBacklogJSON(s.Tiers, p.Lag(), s.Backlogs[i])})
	}
	return j
}

func newStateJSON(p admin.PartitionState) stateJSON {
	return stateJSON{
		Partition: p.Partition, Owner: p.Owner, Paused: p.Paused, Still: p.Still, Draining: p.Draining,
		Halted: p.Note.Halted, Outage: p.Note.Outage, FuseBlown: p.Note.FuseBlown,
		Committed: p.Committed, End: p.End, Ahead: p.Ahead,
	}
}

func newBacklogJSON(tiers []time.Duration, lag int64, b admin.Backlog) backlogJSON {
	j := backlogJSON{
		Lag: lag, WaitingKeys: b.WaitingKeys, ParkedKeys: b.ParkedKeys, Retries: map[string]int{},
		Held: b.Held, Scheduled: b.Scheduled, Replays: b.Replays, DeadLetters: b.DeadLetters,
	}
	if !b.Oldest.IsZero() {
		j.Oldest, j.OldestSeconds = b.Oldest.UTC(), float64(max(time.Since(b.Oldest).Milliseconds(), 0))/1000
	}
	for _, delay := range tiers {
		j.Retries[tierName(delay)] = b.Retries[delay]
	}
	return j
}
