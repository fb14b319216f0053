package bench

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// recordOverhead is about what a record costs in memory beside its value.
	recordOverhead = 100
	// feedBytes is the most that one step puts into the broker, which keeps it all.
	feedBytes    = 512 << 20
	backlogBytes = feedBytes / 8
)

var defaultValue = []byte(`{"source":"keyrail bench","order":"order-0417","step":"paid","cents":1200,"currency":"EUR"}`)

// feed keeps a backlog in front of the worker, with the keys in turn, until ctx
// ends or feedBytes are spent. handled returns how many records the worker has had.
func feed(ctx context.Context, brokers []string, cfg Config, concurrency int, handled func() int) error {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(brokers...), kgo.DefaultProduceTopic(topic), kgo.WithContext(ctx),
		kgo.ProducerBatchCompression(kgo.NoCompression()),
	)
	if err != nil {
		return fmt.Errorf("open the producer: %w", err)
	}
	defer client.Close()

	value := cfg.Value
	if value == nil {
		value = defaultValue
	}
	size := len(value) + recordOverhead
	backlog := min(max(20*concurrency, 10_000), backlogBytes/size)
	batch := make([]*kgo.Record, backlog/4)
	for produced := 0; produced < feedBytes/size; produced += len(batch) {
		for produced-handled() > backlog {
			if err := sleep(ctx, time.Millisecond); err != nil {
				return err
			}
		}
		for i := range batch {
			batch[i] = &kgo.Record{Key: strconv.AppendInt([]byte("key-"), int64((produced+i)%cfg.Keys), 10), Value: value}
		}
		if err := client.ProduceSync(ctx, batch...).FirstErr(); err != nil {
			return fmt.Errorf("produce: %w", err)
		}
	}
	return nil
}
