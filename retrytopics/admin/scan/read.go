package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	fetchBytes = 2 << 20
	// readAhead is how many spans are fetched at once. Each holds one fetch until
	// its turn comes.
	readAhead  = 8
	retryPause = 100 * time.Millisecond
)

// SkipSpan is what a visitor returns to leave the rest of a span unread.
var SkipSpan = errors.New("skip this span") //nolint:revive,staticcheck // named like fs.SkipDir

// A Meter counts the offsets that reads have been asked for, and have passed.
type Meter struct{ Asked, Passed atomic.Int64 }

type meterKey struct{}

// WithMeter returns a context in which each [Read] adds to m.
func WithMeter(ctx context.Context, m *Meter) context.Context {
	return context.WithValue(ctx, meterKey{}, m)
}

// Read passes the spans' records to visit, in order and on the caller's
// goroutine, until it fails. A record's bytes keep a whole fetch in memory, so
// copy what is to be kept.
//
// It makes its own fetches because a consumer is not told of offsets that hold
// nothing, and so cannot know that it has reached the end.
func Read(ctx context.Context, client *kgo.Client, spans []Span, visit func(*kgo.Record) error) error {
	meter, ok := ctx.Value(meterKey{}).(*Meter)
	if !ok {
		meter = new(Meter)
	}
	spans = slices.DeleteFunc(slices.Clone(spans), func(s Span) bool { return s.Start >= s.End })
	for _, s := range spans {
		meter.Asked.Add(s.End - s.Start)
	}

	var fetching sync.WaitGroup
	defer fetching.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	shared := &fetcher{client: client, decompressor: kgo.DefaultDecompressor(), topics: kadm.TopicDetails{}}
	var streams []*stream
	for i := range spans {
		for len(streams) < min(i+readAhead, len(spans)) {
			s := &stream{Span: spans[len(streams)], runs: make(chan run)}
			ctx, stop := context.WithCancel(ctx)
			s.stop, streams = stop, append(streams, s)
			fetching.Go(func() {
				defer close(s.runs)
				s.err = shared.follow(ctx, s.Span, s.runs)
			})
		}
		if err := streams[i].drain(meter, visit); err != nil {
			return err
		}
	}
	return nil
}

// A run is the records of one fetch, and the offset to go on from.
type run struct {
	records []*kgo.Record
	next    int64
}

// A stream is a span that is being fetched.
type stream struct {
	Span
	runs chan run
	err  error // set before runs is closed
	stop context.CancelFunc
}

func (s *stream) drain(meter *Meter, visit func(*kgo.Record) error) error {
	defer s.stop()
	at := s.Start
	for run := range s.runs {
		for _, r := range run.records {
			if r.Offset >= s.End {
				break
			}
			if err := visit(r); errors.Is(err, SkipSpan) {
				meter.Passed.Add(s.End - at)
				return nil
			} else if err != nil {
				return err
			}
		}
		meter.Passed.Add(min(run.next, s.End) - at)
		at = run.next
	}
	return s.err
}

// A fetcher is what the streams of one read share.
type fetcher struct {
	client       *kgo.Client
	decompressor kgo.Decompressor

	mu     sync.Mutex
	topics kadm.TopicDetails // each until a fetch from it fails
}

// follow sends all of a span to runs.
func (f *fetcher) follow(ctx context.Context, s Span, runs chan<- run) error {
	for at, progressed := s.Start, time.Now(); at < s.End; {
		got, err := f.fetch(ctx, s, at)
		_, refused := errors.AsType[*kerr.Error](err)
		switch {
		case err == nil:
			select {
			case runs <- got:
				at, progressed = got.next, time.Now()
			case <-ctx.Done():
				return ctx.Err()
			}
		case errors.Is(err, kerr.OffsetOutOfRange):
			return fmt.Errorf("partition %d of %s does not have offset %d: it was deleted while it was being read", s.Partition, s.Topic, at)
		case refused && !kerr.IsRetriable(err), time.Since(progressed) > patience:
			return fmt.Errorf("read partition %d of %s at offset %d: %w", s.Partition, s.Topic, at, err)
		default:
			if !errors.Is(err, errNoRecords) {
				f.forget(s.Topic)
			}
			if err := pause(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(retryPause):
		return nil
	}
}

func (f *fetcher) describe(ctx context.Context, topic string) (kadm.TopicDetail, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, known := f.topics[topic]; !known {
		listed, err := kadm.NewClient(f.client).ListTopics(ctx, topic)
		if err := errors.Join(err, listed.Error()); err != nil {
			return kadm.TopicDetail{}, err
		}
		f.topics[topic] = listed[topic]
	}
	return f.topics[topic], nil
}

func (f *fetcher) forget(topic string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.topics, topic)
}

var errNoRecords = errors.New("the broker returns no records: a transaction may be open there")

func (f *fetcher) fetch(ctx context.Context, s Span, at int64) (run, error) {
	topic, err := f.describe(ctx, s.Topic)
	if err != nil {
		return run{}, err
	}
	// It must not wait for records: a broker answers a connection's fetches in turn.
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = s.Partition, at, fetchBytes
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel, req.MaxBytes = 1, fetchBytes // read_committed
	req.Topics = []kmsg.FetchRequestTopic{{Topic: s.Topic, TopicID: topic.ID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	resp, err := req.RequestWith(ctx, f.client.Broker(int(topic.Partitions[s.Partition].Leader)))
	if err != nil {
		return run{}, err
	}
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return run{}, err
	}
	for _, t := range resp.Topics {
		for _, p := range t.Partitions {
			opts := kgo.ProcessFetchPartitionOpts{Offset: at, IsolationLevel: kgo.ReadCommitted(), Topic: s.Topic, Partition: s.Partition}
			fetched, next := kgo.ProcessFetchPartition(opts, &p, f.decompressor, nil)
			if s.SkipDeleted && errors.Is(fetched.Err, kerr.OffsetOutOfRange) {
				return f.skipDeleted(ctx, s, at)
			}
			if fetched.Err != nil || next > at {
				return run{fetched.Records, next}, fetched.Err
			}
		}
	}
	return run{}, errNoRecords
}

func (f *fetcher) skipDeleted(ctx context.Context, s Span, at int64) (run, error) {
	starts, err := kadm.NewClient(f.client).ListStartOffsets(ctx, s.Topic)
	if err := errors.Join(err, starts.Error()); err != nil {
		return run{}, err
	}
	if start := starts[s.Topic][s.Partition].Offset; start > at {
		return run{next: start}, nil
	}
	return run{}, kerr.OffsetOutOfRange
}
