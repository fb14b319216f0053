package contestants

import (
	"context"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/keyrail/keyrail/bench/internal/pass"
)

// consumeKafkaGo uses the library's ConsumerGroup with a reader for each
// partition. Its group Reader would merge all partitions into one stream, and
// so make one call at a time.
func consumeKafkaGo(parent context.Context, spec pass.Spec, h *pass.Handler) error {
	group, err := kafka.NewConsumerGroup(kafka.ConsumerGroupConfig{
		ID: spec.Group, Brokers: spec.Brokers, Topics: []string{spec.Topic}, StartOffset: kafka.FirstOffset,
	})
	if err != nil {
		return err
	}
	defer group.Close()
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	for {
		generation, err := group.Next(ctx)
		if err != nil {
			return unlessStopped(parent, errors.Join(err, context.Cause(ctx)))
		}
		for _, assigned := range generation.Assignments[spec.Topic] {
			generation.Start(func(ctx context.Context) {
				if err := unlessStopped(ctx, readPartition(ctx, spec, h, generation, assigned)); err != nil {
					fail(err)
				}
			})
		}
	}
}

func readPartition(ctx context.Context, spec pass.Spec, h *pass.Handler, generation *kafka.Generation, assigned kafka.PartitionAssignment) error {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: spec.Brokers, Topic: spec.Topic, Partition: assigned.ID,
		IsolationLevel: kafka.ReadCommitted, QueueCapacity: 1000, MaxWait: time.Second, ReadLagInterval: -1,
	})
	defer reader.Close()
	if err := reader.SetOffset(assigned.Offset); err != nil {
		return err
	}
	commitDue := time.NewTicker(commitInterval)
	defer commitDue.Stop()
	for {
		m, err := reader.FetchMessage(ctx)
		if err != nil || !handleInPlace(ctx, h, int32(m.Partition), m.Value) {
			return err
		}
		select {
		case <-commitDue.C:
			if err := generation.CommitOffsets(map[string]map[int]int64{spec.Topic: {m.Partition: m.Offset + 1}}); err != nil {
				return err
			}
		default:
		}
	}
}
