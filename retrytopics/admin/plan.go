package admin

import (
	"strconv"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
)

// A Plan says which side topics a route needs.
type Plan struct {
	Names             retrytopics.Names // with no Group, only the source is checked
	Tiers             []time.Duration
	Hold, DLQ, Timers bool // with DLQ comes the control topic

	// MaxRecordBytes is the largest record that new topics should take.
	MaxRecordBytes int
	// DLQRetention is a new dead-letter topic's retention; zero is unlimited.
	DLQRetention time.Duration
}

// Topics returns the names of the plan's side topics.
func (p Plan) Topics() []string {
	var topics []string
	for _, delay := range p.Tiers {
		topics = append(topics, p.Names.Tier(delay))
	}
	if p.Timers {
		for _, delay := range retrytopics.Timers() {
			topics = append(topics, p.Names.Timer(delay))
		}
	}
	if p.Hold {
		topics = append(topics, p.Names.Hold())
	}
	if p.DLQ {
		topics = append(topics, p.Names.Control(), p.Names.DLQ())
	}
	return topics
}

// A TopicSpec is how to make a side topic.
type TopicSpec struct {
	Name string
	// Partitions and Replicas are the source's, or zero if it cannot be seen.
	Partitions, Replicas int
	Configs              map[string]string
}

// Specs returns what can be said of the side topics without a cluster.
func (p Plan) Specs() []TopicSpec {
	var specs []TopicSpec
	for _, name := range p.Topics() {
		specs = append(specs, p.spec(name))
	}
	return specs
}

// spec returns what does not depend on the source.
func (p Plan) spec(name string) TopicSpec {
	retention := int64(-1)
	if name == p.Names.DLQ() && p.DLQRetention > 0 {
		retention = p.DLQRetention.Milliseconds()
	}
	return TopicSpec{Name: name, Configs: map[string]string{
		"cleanup.policy":         "delete",
		"retention.ms":           strconv.FormatInt(retention, 10),
		"retention.bytes":        "-1",
		"message.timestamp.type": "CreateTime",
		"max.message.bytes":      strconv.Itoa(p.MaxRecordBytes + messageHeadroom),
	}}
}
