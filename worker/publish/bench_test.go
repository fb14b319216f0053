package publish_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/publish"
)

// A sender sends records number from to to, and waits for their confirms.
type sender func(from, to int)

// BenchmarkAgainstFranzGo sends the same keys and 100-byte values, in turns,
// through a publisher and through a default franz-go client: once bare, and once
// with an id header of the same size, which makes a record a third larger.
func BenchmarkAgainstFranzGo(b *testing.B) {
	c := newCluster(b, 4, "bench")
	p, bare, topic, ctx := c.publisher(publish.Config{}), c.client(), c.prefix+"bench", context.Background()
	keys, values := make([][]byte, 1000), make([][]byte, 1<<16)
	for i := range keys {
		keys[i] = fmt.Append(nil, "order-", i)
	}
	for i := range values {
		values[i] = fmt.Appendf(nil, `{"order":"%016x","customer":"%016x","cents":%08d,"state":"paid","cur":"EUR"}`, rand.Uint64(), rand.Uint64(), i)
	}
	ours := func(i int) publish.Record {
		return publish.Record{Topic: "bench", Key: keys[i%len(keys)], Value: values[i%len(values)]}
	}
	theirs := func(i int) *kgo.Record {
		return &kgo.Record{Topic: topic, Key: keys[i%len(keys)], Value: values[i%len(values)]}
	}
	withID := func(i int) *kgo.Record {
		r := theirs(i)
		id := strconv.AppendInt(append(make([]byte, 0, 32), "ABCDEFGHIJKLMNOP-"...), int64(i), 32)
		r.Headers = []kgo.RecordHeader{{Key: retrytopics.ID, Value: id}}
		return r
	}
	check := func(err error) {
		if err != nil {
			b.Error(err)
		}
	}

	b.Run("async", func(b *testing.B) {
		promise := func(_ *kgo.Record, err error) { check(err) }
		stream := func(build func(int) *kgo.Record) sender {
			return func(from, to int) {
				for i := from; i < to; i++ {
					bare.Produce(ctx, build(i), promise)
				}
				check(bare.Flush(ctx))
			}
		}
		compare(b, 200_000, func(from, to int) {
			for i := from; i < to; i++ {
				check(p.SendAsync(ctx, ours(i), check))
			}
			check(p.Flush(ctx))
		}, stream(theirs), stream(withID))
	})
	for _, size := range []int{50, 1} {
		b.Run(fmt.Sprint("batch=", size), func(b *testing.B) {
			produce := func(batch []*kgo.Record) { check(bare.ProduceSync(ctx, batch...).FirstErr()) }
			compare(b, 100*size, inBatches(size, ours, func(batch []publish.Record) { check(p.Send(ctx, batch...)) }),
				inBatches(size, theirs, produce), inBatches(size, withID, produce))
		})
	}
}

func inBatches[R any](size int, build func(int) R, send func([]R)) sender {
	batch := make([]R, size)
	return func(from, to int) {
		for ; from < to; from += size {
			for i := range batch {
				batch[i] = build(from + i)
			}
			send(batch)
		}
	}
}

func compare(b *testing.B, turn int, ours, bare, withID sender) {
	senders := []sender{ours, bare, withID}
	for _, warmUp := range senders {
		warmUp(0, turn)
	}
	took := make([]float64, len(senders))
	sent := 0
	for b.Loop() {
		for _, i := range rand.Perm(len(senders)) {
			began := time.Now()
			senders[i](sent, sent+turn)
			took[i] += time.Since(began).Seconds()
		}
		sent += turn
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(sent)/took[0], "records/s")
	b.ReportMetric(100*took[1]/took[0], "%-of-bare")
	b.ReportMetric(100*took[2]/took[0], "%-of-bare-with-id")
}
