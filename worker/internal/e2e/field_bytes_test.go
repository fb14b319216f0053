package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// hostile returns two records for each of many keys, so that the second waits
// behind the first.
func hostile(source string) (records []*kgo.Record) {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	ours := func(b retrytopics.Block) (headers []kgo.RecordHeader) {
		for _, h := range b.Append(nil) {
			headers = append(headers, kgo.RecordHeader(h))
		}
		return headers
	}
	origin := retrytopics.Origin{Topic: source, Offset: 1, Timestamp: 5}
	retry := ours(retrytopics.Block{Origin: origin, Failure: retrytopics.Failure{
		Attempts: 99, Due: time.Now().Add(time.Hour), First: time.Now(), Cause: retrytopics.CauseError, Error: "replayed",
	}})
	headers := [][]kgo.RecordHeader{
		retry,
		slices.Concat(retry, retry),
		retry[1:],
		ours(retrytopics.Block{Origin: origin}),
		ours(retrytopics.Block{Release: &retrytopics.Release{Offset: 1 << 40}}),
		{{Key: "keyrail-version", Value: []byte("2")}},
		{{Key: "keyrail-version"}},
		{{Key: "traceparent", Value: everyByte}},
		{{Key: string(everyByte), Value: everyByte}},
		{{Key: strings.Repeat("k", 40_000), Value: noise(40_000)}},
		slices.Repeat([]kgo.RecordHeader{{}}, 2000),
	}
	// Keys that differ only in their length, their last byte or their encoding.
	long := noise(70_000)
	keys := [][]byte{{}, {0}, {0, 0}, {0xff}, {0xfe}, []byte("\ufffd"), everyByte, everyByte[:255], long, append(slices.Clip(long), 0), []byte("null")}
	values := [][]byte{nil, {}, everyByte, noise(3000)}
	for i := range 2 * len(keys) {
		records = append(records, &kgo.Record{Key: keys[i%len(keys)], Value: values[i%len(values)], Headers: headers[(i+i/len(keys))%len(headers)]})
	}
	return records
}

func TestAnyBytesSurviveEveryHopAndARestart(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		// Until the restart, no record gets past its first tier.
		var restarted atomic.Bool
		g := c.Group(1, worker.Route{
			Concurrency: concurrency,
			Retry:       untilHealed,
			Handler: worker.HandlerFunc(func(_ context.Context, r *worker.Record) error {
				err := fmt.Errorf("cannot use %s", r.Value)
				if restarted.Load() && r.Attempt > 1 {
					return worker.Permanent(err)
				}
				return err
			}),
		})
		g.Traced()
		began, sources := time.Now(), hostile(g.Names.Source)
		g.Produce(sources...)
		first := g.Start()
		g.AwaitCommitted(int64(len(sources)))
		expectEqual(t, "waiting keys", first.Load().WaitingKeys, len(sources)/2)
		first.Stop()
		restarted.Store(true)
		second := g.Start()
		letters := g.Finish()

		for _, r := range g.Calls() {
			if s := sources[r.Offset]; contents(r.Key, r.Value, r.Headers) != contents(s.Key, s.Value, s.Headers) {
				t.Errorf("attempt %d of offset %d differs from the source", r.Attempt, r.Offset)
			}
		}
		expectEqual(t, "dead letters", len(letters), len(sources))
		for _, letter := range letters {
			expectCopy(t, letter, sources, began)
		}
		expectEqual(t, "records taken for junk", first.Stats().Junk+second.Stats().Junk, 0)
	})
}

// codecScenario plays in real time: the zstd decoder's finalizer closes a
// channel, which is fatal if the channel was made on fake time.
func codecScenario(t *testing.T, play func(*testing.T, *cluster)) {
	t.Parallel()
	play(t, realTimeCluster(t))
}

func TestLargestRecordsReachTheDeadLetterTopicWhole(t *testing.T) {
	t.Parallel()
	const (
		brokerLimit = 1048588 // Kafka's default max.message.bytes
		framing     = 80      // of a batch of one record
		recordLimit = 16 << 20
	)
	zeros := func(n int) []byte { return make([]byte, n) }
	tests := []struct {
		name        string
		codec       kgo.CompressionCodec
		fill        func(int) []byte
		size        int // of key and value
		sourceLimit int
	}{
		{"just under the broker's limit", kgo.NoCompression(), noise, brokerLimit - framing, brokerLimit},
		{"uncompressed", kgo.NoCompression(), noise, recordLimit, recordLimit + framing},
		{"gzip", kgo.GzipCompression(), zeros, recordLimit, brokerLimit},
		{"snappy", kgo.SnappyCompression(), zeros, recordLimit, brokerLimit},
		{"lz4", kgo.Lz4Compression(), zeros, recordLimit, brokerLimit},
		{"zstd", kgo.ZstdCompression(), zeros, recordLimit, brokerLimit},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			codecScenario(t, func(t *testing.T, c *cluster) {
				g := c.Group(1, worker.Route{Retry: quick.WithLimit(1), Handler: alwaysFail})
				g.Set(g.Names.Source, fmt.Sprint("max.message.bytes=", test.sourceLimit))
				producer := c.NewClient(kgo.DefaultProduceTopic(g.Names.Source), kgo.ProducerBatchCompression(test.codec), kgo.ProducerBatchMaxBytes(2*recordLimit))
				// The large record goes to the hold topic, to a tier and to the dead letters.
				value := test.fill(test.size - len("a"))
				for _, r := range []*kgo.Record{event("a", "small"), {Key: []byte("a"), Value: value}} {
					g.must("produce", producer.ProduceSync(g.Context(), r).FirstErr())
					g.Expect(r)
				}
				g.Ledger.Fault() // a slow machine can take longer than a transaction may
				g.Start()
				letters := g.Finish()

				if len(letters) != 2 || !bytes.Equal(letters[1].Value, value) {
					t.Errorf("the large record is not whole among the %d dead letters", len(letters))
				}
				for _, r := range g.Calls() {
					if r.Offset == 1 && !bytes.Equal(r.Value, value) {
						t.Errorf("attempt %d got other bytes", r.Attempt)
					}
				}
			})
		})
	}
}

func TestCopyStaysFlatOverManyAttemptsWithAHugeError(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		const attempts = 200
		huge := errors.New(strings.Repeat("déjà vu\n", 100_000))
		g := c.Group(1, worker.Route{
			Retry:   retrytopics.List(time.Millisecond).WithLimit(attempts - 1),
			Handler: worker.HandlerFunc(func(context.Context, *worker.Record) error { return huge }),
		})
		g.Produce(event("a", "fail"))
		g.Start()
		letter := only(t, "dead letters", g.Finish())

		expectEqual(t, "attempts", header(letter, "keyrail-attempt"), fmt.Sprint(attempts))
		for _, copied := range append(g.Read(g.Names.Tier(time.Millisecond)), letter) {
			size := 0
			for _, h := range copied.Headers {
				size += len(h.Key) + len(h.Value)
			}
			expectBetween(t, "bytes of headers", size, 1000, retrytopics.MaxBlockBytes)
		}
		expectBetween(t, "bytes of log", len(g.Log.String()), 1, len(huge.Error()))
	})
}

func TestCopyOfAnOldRecordDoesNotExpireEarly(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: quick.WithLimit(1), DeadLetterRetention: 24 * time.Hour})
		g.Set(g.Names.Source, "retention.ms=-1")
		began := time.Now()
		var sources []*kgo.Record
		for _, stamp := range []time.Time{began.Add(-30 * 24 * time.Hour), time.UnixMilli(0), began.Add(30 * time.Minute)} {
			e := event("a", "fail")
			e.Timestamp = stamp.Truncate(time.Millisecond)
			sources = append(sources, e)
		}
		g.Expect(g.ProduceTo(g.Names.Source, 0, sources...)...)
		g.Start()
		g.AwaitNoLag()
		if c.Fake != nil {
			c.Fake.ApplyRetention()
		}
		letters := g.Finish()

		expectEqual(t, "dead letters", len(letters), len(sources))
		for _, letter := range letters {
			expectCopy(t, letter, sources, began)
		}
		for _, r := range g.Calls() {
			expectEqual(t, "the time that the handler saw", r.Timestamp.UnixMilli(), sources[r.Offset].Timestamp.UnixMilli())
		}
	})
}

func TestBatchFarLargerThanTheBufferArrivesWholeAcrossARestart(t *testing.T) {
	t.Parallel()
	for name, codec := range map[string]kgo.CompressionCodec{
		"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	} {
		t.Run(name, func(t *testing.T) {
			codecScenario(t, func(t *testing.T, c *cluster) {
				g := c.Group(1, worker.Route{Concurrency: 4, Retry: quick, Handler: taking(5 * time.Millisecond)})
				g.Config.MaxBufferedBytes = 64 << 10
				producer := c.NewClient(kgo.DefaultProduceTopic(g.Names.Source), kgo.ProducerBatchCompression(codec), kgo.ManualFlushing())
				sources := traffic(t, 300, 30)
				for i, r := range sources {
					r.Value = fmt.Appendf(r.Value, "%3000d", i)
					r.Headers = []kgo.RecordHeader{{Key: "null"}, {Key: "empty", Value: []byte{}}, {Key: "serial", Value: fmt.Append(nil, i)}}
					producer.Produce(g.Context(), r, nil)
				}
				g.must("produce", producer.Flush(g.Context()))
				g.Expect(sources...)
				first := g.Start()
				g.AwaitFinished(len(sources) / 3)
				first.Stop()
				g.Start()

				expectEqual(t, "dead letters", len(g.Finish()), doomed(sources))
				expectEqual(t, "records finished", g.Ledger.Totals().Finished, len(sources))
				for _, r := range g.Calls() {
					if s := sources[r.Offset]; contents(r.Key, r.Value, r.Headers) != contents(s.Key, s.Value, s.Headers) {
						t.Errorf("attempt %d of offset %d differs from the source", r.Attempt, r.Offset)
					}
				}
			})
		})
	}
}
