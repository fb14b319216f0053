package e2e

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// CreateTopic creates a topic, on two brokers where there are two, and waits
// until it has leaders. A setting reads "name=value".
func (c *cluster) CreateTopic(name string, partitions int32, settings ...string) {
	c.t.Helper()
	configs := make(map[string]*string)
	for _, s := range settings {
		key, value, _ := strings.Cut(s, "=")
		configs[key] = &value
	}
	_, err := c.Admin.CreateTopic(c.Context(), partitions, int16(c.Replicas()), configs, name)
	c.must("create "+name, err)
	c.Await(name+" to have leaders", func() bool {
		ends, err := c.Admin.ListEndOffsets(c.Context(), name)
		return err == nil && ends.Error() == nil && len(ends[name]) == int(partitions)
	})
}

// Replicas is the replication factor that CreateTopic uses.
func (c *cluster) Replicas() int { return min(2, len(c.Brokers)) }

// Topics describes the topics whose names start with prefix.
func (c *cluster) Topics(prefix string) kadm.TopicDetails {
	c.t.Helper()
	topics, err := c.Admin.ListTopics(c.Context())
	c.must("list topics", err)
	maps.DeleteFunc(topics, func(name string, _ kadm.TopicDetail) bool { return !strings.HasPrefix(name, prefix) })
	return topics
}

// Settings returns a topic's configuration, defaults included.
func (c *cluster) Settings(topic string) map[string]string {
	c.t.Helper()
	described, err := c.Admin.DescribeTopicConfigs(c.Context(), topic)
	c.must("describe "+topic, err)
	c.must("describe "+topic, described[0].Err)
	settings := make(map[string]string)
	for _, config := range described[0].Configs {
		settings[config.Key] = config.MaybeValue()
	}
	return settings
}

// Read returns the committed records that are in a topic now, by partition
// and offset. It waits for transactions that are open.
func (c *cluster) Read(topic string) []*kgo.Record {
	c.t.Helper()
	var starts, ends kadm.ListedOffsets
	c.Await("the offsets of "+topic, func() bool {
		var startErr, endErr error
		ends, endErr = c.Admin.ListEndOffsets(c.Context(), topic)
		starts, startErr = c.Admin.ListStartOffsets(c.Context(), topic)
		return startErr == nil && endErr == nil && starts.Error() == nil && ends.Error() == nil
	})
	unread := make(map[int32]int64)
	for p, end := range ends[topic] {
		if starts[topic][p].Offset < end.Offset {
			unread[p] = end.Offset
		}
	}
	if len(unread) == 0 {
		return nil
	}

	reader := c.NewClient(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	defer reader.Close()
	var records []*kgo.Record
	for ctx := c.Context(); len(unread) > 0; {
		fetches := reader.PollFetches(ctx)
		c.must("read "+topic, fetches.Err())
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 >= unread[r.Partition] {
				delete(unread, r.Partition)
			}
		}
	}
	slices.SortStableFunc(records, func(a, b *kgo.Record) int { return int(a.Partition - b.Partition) })
	return records
}

// header returns the value of a record's last header of that name.
func header(r *kgo.Record, name string) string {
	for _, h := range slices.Backward(r.Headers) {
		if h.Key == name {
			return string(h.Value)
		}
	}
	return ""
}
