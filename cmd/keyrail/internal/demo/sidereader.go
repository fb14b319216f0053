package demo

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/workertest/promises"
)

// A sideReader notes the copies in the side topics, as any consumer would see
// them. It reads during the run, because the worker purges what is finished.
type sideReader struct {
	client  *kgo.Client
	history *history
	next    [partitions]int64 // offset to read, in the dead-letter topic
}

func openSideReader(brokers []string, h *history) (*sideReader, error) {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(brokers...),
		kgo.ConsumeTopics(names.Tier(firstDelay), names.Tier(secondDelay), names.Hold(), names.DLQ()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // a partition ends in a commit marker
		kgo.FetchMaxWait(tick),
	)
	if err != nil {
		return nil, fmt.Errorf("open the side topics: %w", err)
	}
	return &sideReader{client: client, history: h}, nil
}

func (s *sideReader) close() { s.client.Close() }

// readArrived notes what has been fetched, without waiting.
func (s *sideReader) readArrived() error {
	return s.note(s.client.PollFetches(nil)) //nolint:staticcheck // a nil context is kgo's way not to wait
}

func (s *sideReader) readDeadLettersToEnd(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	ends, err := kadm.NewClient(s.client).ListEndOffsets(ctx, names.DLQ())
	if err = cmp.Or(err, ends.Error()); err != nil {
		return fmt.Errorf("find the end of %s: %w", names.DLQ(), err)
	}
	for partition, end := range ends[names.DLQ()] {
		for s.next[partition] < end.Offset {
			if err := s.note(s.client.PollFetches(ctx)); err != nil {
				return err
			}
			if err := ctx.Err(); err != nil {
				return fmt.Errorf("read %s to its end: %w", names.DLQ(), err)
			}
		}
	}
	return nil
}

func (s *sideReader) note(fetches kgo.Fetches) error {
	for r := range fetches.RecordsAll() {
		if r.Topic == names.DLQ() {
			s.next[r.Partition] = r.Offset + 1
		}
		if r.Attrs.IsControl() {
			continue
		}
		if err := s.noteCopy(r); err != nil {
			return fmt.Errorf("read %s/%d/%d: %w", r.Topic, r.Partition, r.Offset, err)
		}
	}
	return nil
}

func (s *sideReader) noteCopy(r *kgo.Record) error {
	headers := make([]retrytopics.Header, len(r.Headers))
	for i, h := range r.Headers {
		headers[i] = retrytopics.Header(h)
	}
	_, block, err := retrytopics.Split(headers)
	if err != nil || block.Release != nil {
		return err
	}
	if o := block.Origin; r.Topic == names.DLQ() {
		s.history.ledger.DeadLettered(promises.Position{Topic: o.Topic, Partition: o.Partition, Offset: o.Offset})
	}
	return s.history.note(r.Value, moment{at: r.Timestamp, partition: r.Partition, attempt: block.Failure.Attempts, copiedTo: r.Topic})
}
