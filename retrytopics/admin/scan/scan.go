// Package scan reads a range of a topic, as a read_committed consumer sees it,
// without joining a group.
package scan

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	fetchBytes = 4 << 20
	// patience is how long a partition may stay unreadable, as while its leader moves.
	patience   = 30 * time.Second
	retryPause = 250 * time.Millisecond
)

// A Bound is an offset or, if Time is set, the offset of the first record
// stamped at or after it.
type Bound struct {
	Offset int64
	Time   time.Time
}

// A Range is the same stretch of some of a topic's partitions.
type Range struct {
	Topic      string
	Partitions []int32 // nil for all
	From, To   Bound   // To is not included
}

// A Span is the offsets of one partition, from Start up to but not including End.
type Span struct {
	Topic      string
	Partition  int32
	Start, End int64
}

// Resolve returns what the topic now holds of r, in order of partition. A span
// ends before a transaction that is still open.
func Resolve(ctx context.Context, client *kgo.Client, r Range) ([]Span, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	admin := kadm.NewClient(client)
	var failure error
	listed := func(offsets kadm.ListedOffsets, err error) map[int32]kadm.ListedOffset {
		if failure == nil {
			failure = errors.Join(err, offsets.Error())
		}
		return offsets[r.Topic]
	}
	locate := func(b Bound) func(partition int32) int64 {
		if b.Time.IsZero() {
			return func(int32) int64 { return b.Offset }
		}
		offsets := listed(admin.ListOffsetsAfterMilli(ctx, max(b.Time.UnixMilli(), 0), r.Topic))
		return func(partition int32) int64 { return offsets[partition].Offset }
	}
	starts, ends := listed(admin.ListStartOffsets(ctx, r.Topic)), listed(admin.ListCommittedOffsets(ctx, r.Topic))
	from, to := locate(r.From), locate(r.To)
	switch {
	case errors.Is(failure, kerr.UnknownTopicOrPartition):
		return nil, fmt.Errorf("topic %s does not exist: check its name", r.Topic)
	case failure != nil:
		return nil, fmt.Errorf("list the offsets of %s; check the brokers' address and your rights: %w", r.Topic, failure)
	}

	partitions := slices.Compact(slices.Sorted(slices.Values(r.Partitions)))
	if len(partitions) == 0 {
		partitions = slices.Sorted(maps.Keys(ends))
	}
	var spans []Span
	for _, p := range partitions {
		if _, exists := ends[p]; !exists {
			return nil, fmt.Errorf("topic %s has no partition %d: use 0 to %d", r.Topic, p, len(ends)-1)
		}
		if s := (Span{r.Topic, p, max(starts[p].Offset, from(p)), min(ends[p].Offset, to(p))}); s.Start < s.End {
			spans = append(spans, s)
		}
	}
	return spans, nil
}

// Read passes each of the span's records to visit, in order, until it fails.
//
// It makes its own fetches because a consumer is not told of offsets that hold
// nothing, and so cannot know that it has reached the end.
func (s Span) Read(ctx context.Context, client *kgo.Client, visit func(*kgo.Record) error) error {
	decompressor := kgo.DefaultDecompressor()
	for at, progressed := s.Start, time.Now(); at < s.End; {
		fetched, next, err := s.fetch(ctx, client, decompressor, at)
		_, refused := errors.AsType[*kerr.Error](err)
		switch {
		case err == nil:
			for _, r := range fetched {
				if r.Offset >= s.End {
					break
				}
				if err := visit(r); err != nil {
					return err
				}
			}
			at, progressed = next, time.Now()
		case errors.Is(err, kerr.OffsetOutOfRange):
			return fmt.Errorf("partition %d does not have offset %d: it was deleted during the export", s.Partition, at)
		case refused && !kerr.IsRetriable(err), time.Since(progressed) > patience:
			return fmt.Errorf("read partition %d at offset %d: %w", s.Partition, at, err)
		default:
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-time.After(retryPause):
			}
		}
	}
	return nil
}

// fetch returns records from offset at, and the offset to go on from.
func (s Span) fetch(ctx context.Context, client *kgo.Client, decompressor kgo.Decompressor, at int64) ([]*kgo.Record, int64, error) {
	topics, err := kadm.NewClient(client).ListTopics(ctx, s.Topic)
	if err != nil {
		return nil, 0, err
	}
	if err := topics.Error(); err != nil {
		return nil, 0, err
	}
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = s.Partition, at, fetchBytes
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel, req.MaxBytes = 1, fetchBytes // read_committed
	req.Topics = []kmsg.FetchRequestTopic{{
		Topic: s.Topic, TopicID: topics[s.Topic].ID, Partitions: []kmsg.FetchRequestTopicPartition{partition},
	}}
	resp, err := req.RequestWith(ctx, client.Broker(int(topics[s.Topic].Partitions[s.Partition].Leader)))
	if err != nil {
		return nil, 0, err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return nil, 0, err
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			opts := kgo.ProcessFetchPartitionOpts{Offset: at, IsolationLevel: kgo.ReadCommitted(), Topic: s.Topic, Partition: s.Partition}
			if fetched, next := kgo.ProcessFetchPartition(opts, &p, decompressor, nil); fetched.Err != nil || next > at {
				return fetched.Records, next, fetched.Err
			}
		}
	}
	return nil, 0, errors.New("the broker returns no records")
}
