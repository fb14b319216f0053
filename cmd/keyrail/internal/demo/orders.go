package demo

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/handlers"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest/promises"
)

// The events come in waves, as live traffic would. An order's next event comes
// stepWaves after its last, which is sooner than a retry.
const (
	waves     = 100
	waveEvery = 25 * time.Millisecond
	stepWaves = 3
)

var steps = []string{"created", "paid", "packed", "shipped"}

// An event is a record's value. Its key is Order.
type event struct {
	Order string `json:"order"`
	Step  string `json:"step"`
	Seq   int    `json:"seq"` // from 1 within the order
}

// produce writes the orders' events and notes them in ledger.
func produce(ctx context.Context, brokers []string, orders int, ledger *promises.Ledger) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(0))
	if err != nil {
		return fmt.Errorf("open the producer: %w", err)
	}
	defer client.Close()

	batches := make([][]*kgo.Record, waves+stepWaves*(len(steps)-1))
	for order := range orders {
		for i, step := range steps {
			e := event{Order: fmt.Sprintf("order-%04d", order+1), Step: step, Seq: i + 1}
			value, err := json.Marshal(e)
			if err != nil {
				return fmt.Errorf("encode an event: %w", err)
			}
			wave := order*waves/orders + i*stepWaves
			batches[wave] = append(batches[wave], &kgo.Record{Key: []byte(e.Order), Value: value})
		}
	}

	start := time.Now()
	for wave, batch := range batches {
		if err := sleep(ctx, time.Until(start.Add(time.Duration(wave)*waveEvery))); err != nil {
			return err
		}
		// Not cancelled midway: the ledger has to learn of all that was written.
		if err := client.ProduceSync(context.WithoutCancel(ctx), batch...).FirstErr(); err != nil {
			return fmt.Errorf("produce: %w", err)
		}
		for _, r := range batch {
			ledger.Produced(promises.Position{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}, r.Key)
		}
	}
	return nil
}

// shop returns the built-in handler. A checksum of the event picks its fate.
func shop() worker.Handler {
	troubles := map[string]error{
		"created": errors.New("database is busy"),
		"paid":    errors.New("card issuer timed out"),
		"packed":  errors.New("warehouse is busy"),
		"shipped": errors.New("carrier timed out"),
	}
	return handlers.JSON(func(_ context.Context, r *worker.Record, e *event) error {
		switch fate := crc32.ChecksumIEEE(r.Value) % 1000; {
		case fate < 2:
			return worker.Permanent(errors.New("unknown customer"))
		case fate < 4, fate < 14 && r.Attempt <= 2, fate < 50 && r.Attempt == 1:
			return troubles[e.Step]
		}
		return nil
	})
}
