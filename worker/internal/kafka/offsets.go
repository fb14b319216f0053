package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// The timestamps that ask ListOffsets for a log's two ends.
const (
	logStart      = -2
	highWatermark = -1
)

// listPatience is how long a broker that hangs can hold up the others' partitions.
const listPatience = 5 * time.Second

// A partitionSet has partition numbers by topic. One may be there twice.
type partitionSet map[string][]int32

func distinct(partitions []int32) []int32 {
	return slices.Compact(slices.Sorted(slices.Values(partitions)))
}

// An answer is what a broker says of one partition's offset.
type answer struct {
	offset   int64
	metadata string
	err      error
}

type answers struct {
	what  string
	given map[topicPartition]answer
	err   error // why some may be missing
}

func (a answers) add(topic string, partition int32, code int16, offset int64, metadata string) {
	a.given[topicPartition{topic: topic, partition: partition}] = answer{offset, metadata, kerr.ErrorForCode(code)}
}

func (a answers) of(tp topicPartition) answer {
	given, ok := a.given[tp]
	if !ok {
		given.err = cmp.Or(a.err, errors.New("the broker left it out"))
	}
	if given.err != nil {
		given.err = fmt.Errorf("%s of %s/%d: %w", a.what, tp.topic, tp.partition, given.err)
	}
	return given
}

func (c *Cluster) stableCommits(ctx context.Context, wanted partitionSet) (answers, error) {
	commits := answers{what: "fetch the commit", given: map[topicPartition]answer{}}
	if len(wanted) == 0 {
		return commits, nil
	}
	req := kmsg.NewPtrOffsetFetchRequest()
	req.Group, req.RequireStable = c.opts.Group, true
	for name, partitions := range wanted {
		req.Topics = append(req.Topics, kmsg.OffsetFetchRequestTopic{Topic: name, Partitions: distinct(partitions)})
	}
	resp, err := req.RequestWith(ctx, c.client)
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		return commits, fmt.Errorf("fetch commits: %w", err)
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			commits.add(t.Topic, p.Partition, p.ErrorCode, p.Offset, *cmp.Or(p.Metadata, new("")))
		}
	}
	return commits, nil
}

// End returns the high watermark of a partition.
func (c *Cluster) End(ctx context.Context, topic string, partition int32) (int64, error) {
	return c.listOffset(ctx, topic, partition, highWatermark)
}

// Ends lists the high watermarks of partitions, and returns a function that gives
// those which it could.
func (c *Cluster) Ends(ctx context.Context, wanted map[string][]int32) func(topic string, partition int32) (int64, bool) {
	listed := c.listOffsets(ctx, wanted, highWatermark)
	return func(topic string, partition int32) (int64, bool) {
		end, ok := listed.given[topicPartition{topic: topic, partition: partition}]
		return end.offset, ok && end.err == nil
	}
}

// bounds returns the first offset and the high watermark of a partition.
func (c *Cluster) bounds(ctx context.Context, topic string, partition int32) (start, end int64, err error) {
	if start, err = c.listOffset(ctx, topic, partition, logStart); err == nil {
		end, err = c.End(ctx, topic, partition)
	}
	return start, end, err
}

func (c *Cluster) listOffset(ctx context.Context, topic string, partition int32, timestamp int64) (int64, error) {
	listed := c.listOffsets(ctx, partitionSet{topic: {partition}}, timestamp).of(topicPartition{topic: topic, partition: partition})
	if listed.err != nil {
		Signal(c.topology.stale)
	}
	return listed.offset, listed.err
}

// listOffsets returns what it can: one broker that is down fails only its own
// partitions.
func (c *Cluster) listOffsets(ctx context.Context, wanted partitionSet, timestamp int64) answers {
	listed := answers{what: "list the offsets", given: map[topicPartition]answer{}}
	if len(wanted) == 0 {
		return listed
	}
	// Each leader is asked directly, since franz-go would hold back all the
	// answers while it retried a partition that has none.
	requests := map[int32]*kmsg.ListOffsetsRequest{}
	for name, partitions := range wanted {
		for _, partition := range distinct(partitions) {
			l, ok := c.topology.leader(name, partition)
			if !ok {
				listed.add(name, partition, kerr.LeaderNotAvailable.Code, 0, "")
				continue
			}
			req := requests[l.broker]
			if req == nil {
				req = kmsg.NewPtrListOffsetsRequest()
				requests[l.broker] = req
			}
			if n := len(req.Topics); n == 0 || req.Topics[n-1].Topic != name {
				req.Topics = append(req.Topics, kmsg.ListOffsetsRequestTopic{Topic: name})
			}
			// The epoch keeps a deposed leader from answering with an old end.
			t, p := &req.Topics[len(req.Topics)-1], kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp, p.CurrentLeaderEpoch = partition, timestamp, l.epoch
			t.Partitions = append(t.Partitions, p)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	var asking sync.WaitGroup
	var mu sync.Mutex
	for broker, req := range requests {
		asking.Go(func() {
			resp, err := req.RequestWith(ctx, c.client.Broker(int(broker)))
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				listed.err = err
				return
			}
			for _, t := range resp.Topics {
				for _, p := range t.Partitions {
					if p.ErrorCode != 0 || p.Offset >= 0 {
						listed.add(t.Topic, p.Partition, p.ErrorCode, p.Offset, "")
					}
				}
			}
		})
	}
	asking.Wait()
	return listed
}
