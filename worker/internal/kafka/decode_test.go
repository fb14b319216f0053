package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// seal returns a batch on the wire, with a true length and checksum.
func seal(b kmsg.RecordBatch) []byte {
	b.Magic = 2
	data := b.AppendTo(nil)
	binary.BigEndian.PutUint32(data[lengthAt:], uint32(len(data)-lengthAt-4))
	binary.BigEndian.PutUint32(data[attributesAt-4:], crc32.Checksum(data[attributesAt:], castagnoli))
	return data
}

func randomBytes(rng *rand.Rand) []byte {
	if rng.IntN(5) == 0 {
		return nil
	}
	return bytes.Repeat([]byte{byte(rng.IntN(3))}, rng.IntN(3)*rng.IntN(300))
}

// randomBatch has gaps between its offsets and after them, as compaction leaves.
func randomBatch(t testing.TB, rng *rand.Rand, first int64) kmsg.RecordBatch {
	b := kmsg.RecordBatch{FirstOffset: first, FirstTimestamp: 1e12, MaxTimestamp: 2e12, ProducerID: -1, NumRecords: 1 + rng.Int32N(600)}
	for range b.NumRecords {
		b.LastOffsetDelta += 1 + rng.Int32N(2)
		r := kmsg.Record{OffsetDelta: b.LastOffsetDelta - 1, TimestampDelta64: rng.Int64N(2000) - 1000, Key: randomBytes(rng), Value: randomBytes(rng)}
		for range rng.IntN(3) {
			r.Headers = append(r.Headers, kmsg.Header{Key: string(randomBytes(rng)), Value: randomBytes(rng)})
		}
		b.Records = kbin.AppendVarintBytes(b.Records, r.AppendTo(nil)[1:])
	}
	codecs := []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	if i := rng.IntN(len(codecs) + 2); i < len(codecs) {
		compressor, err := kgo.DefaultCompressor(codecs[i])
		if err != nil {
			t.Fatal(err)
		}
		packed, codec := compressor.Compress(new(bytes.Buffer), b.Records)
		b.Records, b.Attributes = packed, int16(codec)
	}
	if rng.IntN(4) == 0 {
		b.Attributes |= logAppendTime
	}
	return b
}

func line(offset, timestamp int64, key, value []byte) string {
	return fmt.Sprintf("%d %d %#v %#v", offset, timestamp, key == nil, value == nil) + string(key) + "=" + string(value)
}

// decodeAll returns a line for each record and header of a chunk from an offset on.
func decodeAll(t *testing.T, data []byte, from int64, partBytes, spare int) (lines []string, next int64, err error) {
	f := &fetcher{decompressor: kgo.DefaultDecompressor(), swollen: make(chan struct{}, 1)}
	f.spare.Store(int64(spare))
	c := &Cursor{fetcher: f, topic: "orders", decoder: decoder{position: from, current: chunk{data: data}}}
	for len(c.current.data) > 0 && err == nil {
		c.records = c.records[:0]
		_, err = c.decode(partBytes)
		for _, r := range c.records {
			lines = append(lines, line(r.Offset, r.Timestamp, r.Key, r.Value))
			for _, h := range r.Headers {
				lines = append(lines, line(0, 0, []byte(h.Key), h.Value))
			}
		}
	}
	if f.spare.Load() != int64(spare) {
		t.Errorf("%d of %d spare bytes are left", f.spare.Load(), spare)
	}
	return lines, c.position, err
}

func TestDecodesAsFranzGoDoes(t *testing.T) {
	for seed := range uint64(40) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var data []byte
		var end int64
		for range 1 + rng.IntN(3) {
			b := randomBatch(t, rng, end+rng.Int64N(3))
			data, end = append(data, seal(b)...), b.FirstOffset+int64(b.LastOffsetDelta)+1
		}
		from := rng.Int64N(end)
		fetched, wantNext := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: from},
			&kmsg.FetchResponseTopicPartition{RecordBatches: data}, kgo.DefaultDecompressor(), nil)
		var want []string
		for _, r := range fetched.Records {
			want = append(want, line(r.Offset, r.Timestamp.UnixMilli(), r.Key, r.Value))
			for _, h := range r.Headers {
				want = append(want, line(0, 0, []byte(h.Key), h.Value))
			}
		}
		got, next, err := decodeAll(t, data, from, 20_000, rng.IntN(2)<<20)
		if err != nil || fetched.Err != nil || next != wantNext || strings.Join(got, "\n") != strings.Join(want, "\n") {
			t.Errorf("seed %d: %d lines up to %d (%v), and franz-go has %d up to %d (%v)", seed, len(got), next, err, len(want), wantNext, fetched.Err)
		}
	}
}

func TestUnreadableBatchNamesItsOffsetsAfterTheRecordsBeforeIt(t *testing.T) {
	record := kbin.AppendVarintBytes(nil, (&kmsg.Record{Value: []byte("v")}).AppendTo(nil)[1:])
	batch := func(first int64) []byte {
		return seal(kmsg.RecordBatch{FirstOffset: first, NumRecords: 1, Records: record})
	}
	flipped, old := batch(1), batch(1)
	flipped[len(flipped)-2] ^= 1
	old[magicAt] = 1
	for want, spoilt := range map[string][]byte{"checksum": flipped, "before 0.11": old, "malformed": seal(kmsg.RecordBatch{FirstOffset: 1, NumRecords: 1, Records: record[:3]})} {
		lines, _, err := decodeAll(t, append(batch(0), spoilt...), 0, 1<<20, 0)
		spoiltBatch, isBatch := errors.AsType[*BatchError](err)
		if len(lines) == 0 || err == nil || !strings.Contains(err.Error(), want) || !isBatch || spoiltBatch.Next != 2 {
			t.Errorf("%s: got %d records and: %v", want, len(lines), err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, r := range []kmsg.Record{{}, {Key: []byte("k"), Value: []byte("v"), Headers: []kmsg.Header{{Key: "h"}}}} {
		f.Add(kbin.AppendVarintBytes(nil, r.AppendTo(nil)[1:]), int32(1))
	}
	f.Fuzz(func(t *testing.T, records []byte, count int32) {
		const last = 1000
		_, next, err := decodeAll(t, seal(kmsg.RecordBatch{LastOffsetDelta: last, NumRecords: count, Records: records}), 0, 64, 0)
		if err == nil && next != last+1 || err != nil && !errors.As(err, new(*BatchError)) {
			t.Errorf("stopped at %d with: %v", next, err)
		}
	})
}
