package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// The timestamps that ask ListOffsets for a log's two ends.
const (
	logStart      = -2
	highWatermark = -1
)

// Load returns what a partition needs to recover, and whether its dead-letter
// topic is missing. It fails with [kerr.UnstableOffsetCommit] while an earlier
// owner's checkpoint is open.
func (c *Cluster) Load(ctx context.Context, cfg core.Config) (map[core.Log]core.Stored, error) {
	stored := map[core.Log]core.Stored{}
	var logs []core.Log
	var present []string
	for next := core.Logs(cfg, stored); !slices.Equal(next, logs); next = core.Logs(cfg, stored) {
		logs, present = next, nil
		var names []string
		for _, log := range logs {
			names = append(names, log.Topic(cfg.Names))
		}
		if cfg.DLQ {
			names = append(names, cfg.Names.DLQ())
		}
		topics, err := c.topology.refresh(ctx, names)
		if err != nil {
			return nil, err
		}
		has := func(name string) bool { return topics[name] != nil && int(cfg.Partition) < len(topics[name].leaders) }
		stored[core.DLQ] = core.Stored{Missing: cfg.DLQ && !has(cfg.Names.DLQ())}
		for _, name := range names[:len(logs)] {
			if has(name) {
				present = append(present, name)
			}
		}
		commits, err := c.stableCommits(ctx, present, cfg.Partition)
		if err != nil {
			return nil, err
		}
		for i, log := range logs {
			s, ok := commits[names[i]]
			if ok {
				s.TopicID = topics[names[i]].id
			} else {
				s = core.Stored{Committed: -1, Missing: true}
			}
			stored[log] = s
		}
	}

	// High watermarks, not last stable offsets: a checkpoint is committed before
	// its markers are written, and its records must not be missed.
	starts, ends, err := c.bounds(ctx, present, cfg.Partition)
	if err != nil {
		return nil, err
	}
	for log, s := range stored {
		s.Start, s.End = starts[log.Topic(cfg.Names)], ends[log.Topic(cfg.Names)]
		stored[log] = s
	}
	return stored, nil
}

func (c *Cluster) stableCommits(ctx context.Context, topics []string, partition int32) (map[string]core.Stored, error) {
	commits := map[string]core.Stored{}
	if len(topics) == 0 {
		return commits, nil
	}
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.RequireStable = c.opts.Group, true
	for _, name := range topics {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: name, Partitions: []int32{partition}})
	}
	resp, err := req.RequestWith(ctx, c.client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return nil, fmt.Errorf("fetch commits: %w", err)
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, fmt.Errorf("fetch the commit of %s: %w", t.Topic, err)
			}
			s := core.Stored{Committed: p.Offset}
			if p.Metadata != nil {
				s.Metadata = *p.Metadata
			}
			commits[t.Topic] = s
		}
	}
	if len(commits) != len(topics) {
		return nil, errors.New("fetch commits: the broker left some out")
	}
	return commits, nil
}

// End returns the high watermark of a partition.
func (c *Cluster) End(ctx context.Context, topic string, partition int32) (int64, error) {
	ends, err := c.listOffsets(ctx, []string{topic}, partition, highWatermark)
	if err != nil {
		Signal(c.topology.stale)
	}
	return ends[topic], err
}

// bounds returns the first offset and the high watermark of one partition of
// each topic.
func (c *Cluster) bounds(ctx context.Context, topics []string, partition int32) (starts, ends map[string]int64, err error) {
	if starts, err = c.listOffsets(ctx, topics, partition, logStart); err == nil {
		ends, err = c.listOffsets(ctx, topics, partition, highWatermark)
	}
	return starts, ends, err
}

func (c *Cluster) listOffsets(ctx context.Context, topics []string, partition int32, timestamp int64) (map[string]int64, error) {
	listed := map[string]int64{}
	if len(topics) == 0 {
		return listed, nil
	}
	req := kmsg.NewPtrListOffsetsRequest()
	for _, name := range topics {
		p := kmsg.NewListOffsetsRequestTopicPartition()
		p.Partition, p.Timestamp = partition, timestamp
		// The epoch keeps a deposed leader from answering with an old end.
		if l, ok := c.topology.leader(name, partition); ok {
			p.CurrentLeaderEpoch = l.epoch
		}
		req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{p}})
	}
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return nil, fmt.Errorf("list offsets: %w", err)
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return nil, fmt.Errorf("list the offsets of %s: %w", t.Topic, err)
			}
			if p.Offset >= 0 {
				listed[t.Topic] = p.Offset
			}
		}
	}
	if len(listed) != len(topics) {
		return nil, errors.New("list offsets: the broker left some out")
	}
	return listed, nil
}
