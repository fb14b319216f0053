package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/bench/internal/pass"
	"github.com/keyrail/keyrail/retrytopics"
)

const (
	batchBytes = 64 << 10
	streamTick = 2 * time.Millisecond
)

// Produce writes the whole set to an empty topic.
func (s *Set) Produce(ctx context.Context, brokers []string, topic string) error {
	p, err := s.newProducer(ctx, brokers, topic, 100*time.Millisecond)
	if err != nil {
		return err
	}
	for record := int64(0); record < int64(s.Records) && p.ctx.Err() == nil; record++ {
		p.send(p.build(record))
	}
	return p.finish()
}

// Stream writes the set at rate records a second until stop is closed. It
// returns when each record was sent, in Unix nanoseconds.
func (s *Set) Stream(ctx context.Context, spec pass.Spec, rate int, stop <-chan struct{}) (sent []int64, err error) {
	p, err := s.newProducer(ctx, spec.Brokers, spec.Topic, 0)
	if err != nil {
		return nil, err
	}
	tick := time.NewTicker(streamTick)
	defer tick.Stop()
	for start := time.Now(); p.ctx.Err() == nil; <-tick.C {
		select {
		case <-stop:
			return sent, p.finish()
		default:
		}
		due := int(time.Since(start).Seconds() * float64(rate))
		if due > s.Records {
			p.fail(errors.New("the stream ran out of records"))
			break
		}
		for record := len(sent); record < due; record++ {
			sent = append(sent, time.Now().UnixNano())
			r := p.build(int64(record))
			if spec.Scheduled {
				at := time.Now().Add(spec.Delay + time.Millisecond).UnixMilli()
				r.Headers = []kgo.RecordHeader{{Key: retrytopics.DeliverAt, Value: strconv.AppendInt(nil, at, 10)}}
			}
			if spec.Urgent(int64(record)) {
				r.Topic = spec.UrgentTopic
			}
			p.send(r)
		}
	}
	return nil, p.finish()
}

type producer struct {
	set    *Set
	client *kgo.Client
	ctx    context.Context
	fail   context.CancelCauseFunc
	random *rand.Rand
	text   []byte // values are cut from it
}

func (s *Set) newProducer(ctx context.Context, brokers []string, topic string, linger time.Duration) (*producer, error) {
	codec := kgo.NoCompression()
	if s.Zstd {
		codec = kgo.ZstdCompression()
	}
	client, err := kgo.NewClient(
		kgo.SeedBrokers(brokers...),
		kgo.DefaultProduceTopic(topic),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(codec),
		kgo.ProducerBatchMaxBytes(int32(max(batchBytes, s.ValueBytes+1024))),
		kgo.ProducerLinger(linger),
		kgo.MaxBufferedRecords(1<<20),
		kgo.MaxBufferedBytes(32<<20),
		kgo.MetadataMinAge(100*time.Millisecond),
	)
	if err != nil {
		return nil, fmt.Errorf("open the producer: %w", err)
	}
	p := &producer{set: s, client: client, random: rand.New(rand.NewPCG(3, 4))}
	p.ctx, p.fail = context.WithCancelCause(ctx)

	// Fields with random numbers compress about as well as real events do.
	fields := []string{"id", "customer", "amount", "created_at", "sku", "quantity"}
	for i := 0; len(p.text) < s.ValueBytes+1<<20; i++ {
		p.text = fmt.Appendf(p.text, "%q:%d,", fields[i%len(fields)], p.random.IntN(1_000_000))
	}
	return p, nil
}

func (p *producer) send(r *kgo.Record) { p.client.Produce(p.ctx, r, p.sent) }

func (p *producer) build(record int64) *kgo.Record {
	size := p.set.ValueBytes
	value := slices.Clone(p.text[p.random.IntN(len(p.text)-size):][:size])
	pass.PutNumber(value, record)
	key := strconv.AppendInt(append(make([]byte, 0, 16), "key-"...), int64(p.set.Key(record)), 10)
	return &kgo.Record{Partition: p.set.Partition(record), Key: key, Value: value}
}

func (p *producer) sent(_ *kgo.Record, err error) {
	if err != nil {
		p.fail(err)
	}
}

func (p *producer) finish() error {
	defer p.client.Close()
	defer p.fail(nil)
	if err := p.client.Flush(p.ctx); err != nil {
		p.fail(err)
	}
	if err := context.Cause(p.ctx); err != nil {
		return fmt.Errorf("produce: %w", err)
	}
	return nil
}
