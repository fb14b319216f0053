// Package scan reads ranges of topics, as a read_committed consumer sees it,
// without joining a group.
package scan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// patience is how long a partition may stay unreadable, as while its leader
// moves or a dead producer's transaction times out.
const patience = 30 * time.Second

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
	// SkipDeleted passes over offsets that are purged or expire before they are
	// read, which is otherwise an error.
	SkipDeleted bool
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
		return nil, listFailed(r.Topic, failure)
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
		if s := (Span{Topic: r.Topic, Partition: p, Start: max(starts[p].Offset, from(p)), End: min(ends[p].Offset, to(p))}); s.Start < s.End {
			spans = append(spans, s)
		}
	}
	return spans, nil
}

// Logs returns a span for each partition of each of the topics that exist,
// indexed by partition. It runs from the log's start to its high watermark, so
// it has every transaction that was committed before the call, and reading it
// waits for those that are open. The spans have SkipDeleted set.
func Logs(ctx context.Context, client *kgo.Client, topics ...string) (map[string][]Span, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		logs, err := listLogs(ctx, kadm.NewClient(client), topics)
		if err == nil {
			return logs, nil
		}
		if !kerr.IsRetriable(err) || pause(ctx) != nil {
			return nil, err
		}
	}
}

func listLogs(ctx context.Context, admin *kadm.Client, topics []string) (map[string][]Span, error) {
	logs := map[string][]Span{}
	if len(topics) == 0 { // kadm would list all
		return logs, nil
	}
	starts, err := admin.ListStartOffsets(ctx, topics...)
	if err != nil {
		return nil, listFailed(topics[0], err)
	}
	ends, err := admin.ListEndOffsets(ctx, topics...)
	if err != nil {
		return nil, listFailed(topics[0], err)
	}
	for _, topic := range topics {
		// kadm reports on a topic as a whole as its partition -1.
		if errors.Is(starts[topic][-1].Err, kerr.UnknownTopicOrPartition) {
			continue
		}
		if err := cmp.Or(starts[topic][-1].Err, ends[topic][-1].Err); err != nil {
			return nil, listFailed(topic, err)
		}
		spans := make([]Span, len(starts[topic]))
		for p := range int32(len(spans)) {
			start, end := starts[topic][p], ends[topic][p]
			if err := cmp.Or(start.Err, end.Err); err != nil {
				return nil, listFailed(topic, err)
			}
			spans[p] = Span{Topic: topic, Partition: p, Start: start.Offset, End: end.Offset, SkipDeleted: true}
		}
		logs[topic] = spans
	}
	return logs, nil
}

func listFailed(topic string, err error) error {
	return fmt.Errorf("list the offsets of %s; check the brokers' address and your rights: %w", topic, err)
}
