package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

// A run ends with the batch that takes it past either of these.
const (
	runRecords = 512
	runBytes   = 64 << 10
)

// A batch is swollen if it decompresses to more than swollenFactor times its
// cursor's read-ahead. Memory must not grow with the number of partitions times
// a size that producers choose, so all cursors share Options.SpareBytes for
// such batches. That is enough while handlers keep up. Beyond it a batch stays
// compressed, and is decompressed again for each part of it.
const (
	swollenFactor = 4
	// swollenAtOnce is how many of them a worker may be decompressing.
	swollenAtOnce = 2
)

type abortedTxn = kmsg.FetchResponseTopicPartitionAbortedTransaction

// A chunk is the whole batches that one fetch returned for one partition.
type chunk struct {
	data    []byte
	aborted []abortedTxn // those whose marker is yet to come
}

func (ch chunk) memory() int { return len(ch.data) + 128 }

// A frame is what a batch's header says of it.
type frame struct {
	size     int
	next     int64 // the offset after it
	producer int64 // -1 outside a transaction
	control  bool
}

// peek reads the frame of the first batch in data, if all of it is there.
func peek(data []byte) (f frame, ok bool) {
	const (
		lengthAt, magicAt, attributesAt, lastDeltaAt, producerAt, headerSize = 8, 16, 21, 23, 43, 61
		transactional, control                                               = 1 << 4, 1 << 5
	)
	if len(data) <= magicAt {
		return f, false
	}
	f = frame{
		size:     lengthAt + 4 + int(binary.BigEndian.Uint32(data[lengthAt:])),
		next:     int64(binary.BigEndian.Uint64(data)) + 1,
		producer: -1,
	}
	if f.size > len(data) {
		return f, false
	}
	// The formats before 2 start with their last offset, and have no transactions.
	if data[magicAt] >= 2 && f.size >= headerSize {
		f.next += int64(int32(binary.BigEndian.Uint32(data[lastDeltaAt:])))
		if attributes := binary.BigEndian.Uint16(data[attributesAt:]); attributes&transactional != 0 {
			f.producer, f.control = int64(binary.BigEndian.Uint64(data[producerAt:])), attributes&control != 0
		}
	}
	return f, true
}

// wholeBatches cuts off the partial batch that may end a fetch, and returns
// the offset after the rest.
func wholeBatches(data []byte) (whole []byte, next int64) {
	size := 0
	for f, ok := peek(data); ok; f, ok = peek(data[size:]) {
		size, next = size+f.size, f.next
	}
	return data[:size], next
}

// A BatchError says that a batch cannot be decoded. Reading it again will not
// help.
type BatchError struct {
	Topic        string
	Offset, Next int64
	Err          error
}

func (e *BatchError) Error() string {
	if errors.Is(e.Err, kgo.ErrMaxDecompress) {
		return fmt.Sprintf("the batch at offset %d of %s decompresses to more than four times MaxRecordBytes; raise that, or reset the group to offset %d",
			e.Offset, e.Topic, e.Next)
	}
	return fmt.Sprintf("the batch at offset %d of %s is corrupt (%v); repair the broker's log, or reset the group to offset %d",
		e.Offset, e.Topic, e.Err, e.Next)
}

// scratch lends franz-go one slice to decode every batch into.
type scratch struct {
	records []kgo.Record
	batch   kmsg.FetchResponseTopicPartition
}

func (s *scratch) GetRecords(n int) []kgo.Record {
	s.records = slices.Grow(s.records[:0], n)[:n]
	return s.records
}

func (*scratch) PutRecords([]kgo.Record) {}

// decode returns a run from the start of the current chunk, with about
// partBytes of a swollen batch.
func (c *Cursor) decode(partBytes int) (core.Run, error) {
	if !c.modest {
		c.fetcher.swollen <- struct{}{}
		defer func() { <-c.fetcher.swollen }()
	}
	s := c.fetcher.scratch.Get().(*scratch)
	defer c.fetcher.scratch.Put(s)
	opts := kgo.ProcessFetchPartitionOpts{IsolationLevel: kgo.ReadCommitted(), Pools: []kgo.Pool{s}}
	run, from := core.Run{}, c.position
	var size int
	measure := func(m kgo.FetchBatchMetrics) { size = m.UncompressedBytes }

	for ch := &c.current; len(ch.data) > 0 && len(c.records) < runRecords && run.Bytes < runBytes; {
		f, _ := peek(ch.data)
		s.batch.RecordBatches, s.batch.AbortedTransactions = ch.data[:f.size], nil
		aborted := slices.IndexFunc(ch.aborted, func(a abortedTxn) bool { return a.ProducerID == f.producer && a.FirstOffset < f.next })
		if aborted >= 0 {
			s.batch.AbortedTransactions = ch.aborted[aborted : aborted+1]
		}
		opts.Offset, size = c.position, 0
		batch, next := kgo.ProcessFetchPartition(opts, &s.batch, c.fetcher.decompressor, measure)
		if batch.Err == nil && next < f.next {
			batch.Err = errors.New("it has fewer records than it claims")
		}
		taken := batch.Records
		if batch.Err == nil && len(taken) > 0 {
			if c.modest = size <= max(partBytes, 2*f.size); !c.modest && !c.borrow(size) {
				taken, size = detachPart(taken, partBytes)
			}
			c.records, run.Bytes = appendRecords(c.records, taken), run.Bytes+size
		}
		clear(s.records)
		s.records, s.batch.RecordBatches = s.records[:0], nil
		if batch.Err != nil {
			if c.position > from {
				break // the next Read meets it again
			}
			return core.Run{}, &BatchError{c.topic, c.position, f.next, batch.Err}
		}
		if len(taken) < len(batch.Records) {
			c.position = c.records[len(c.records)-1].Offset + 1
			break
		}
		if aborted >= 0 && f.control {
			ch.aborted = slices.Delete(ch.aborted, aborted, aborted+1)
		}
		ch.data, c.position = ch.data[f.size:], next
	}
	run.Records, run.Next = c.records, c.position
	return run, nil
}

// borrow takes spare bytes until the next Read, if there are that many.
func (c *Cursor) borrow(size int) bool {
	if c.fetcher.spare.Add(-int64(size)) < 0 {
		c.fetcher.spare.Add(int64(size))
		return false
	}
	c.borrowed += int64(size)
	return true
}

func (c *Cursor) repay() {
	if c.borrowed > 0 {
		c.fetcher.spare.Add(c.borrowed)
		c.borrowed = 0
	}
}

// detachPart returns the first records that fit in limit, and at least one, with
// bytes of their own, and how many those are.
func detachPart(records []*kgo.Record, limit int) (part []*kgo.Record, size int) {
	const overhead = 64 // so that a part of empty records is bounded too
	for i, r := range records {
		n := overhead + len(r.Key) + len(r.Value)
		for _, h := range r.Headers {
			n += overhead + len(h.Key) + len(h.Value)
		}
		if i > 0 && size+n > limit {
			return records[:i], size
		}
		size += n
		r.Key, r.Value = bytes.Clone(r.Key), bytes.Clone(r.Value)
		for j := range r.Headers {
			r.Headers[j].Value = bytes.Clone(r.Headers[j].Value)
		}
	}
	return records, size
}

func appendRecords(to []core.Record, records []*kgo.Record) []core.Record {
	count := 0
	for _, r := range records {
		count += len(r.Headers)
	}
	headers := make([]retrytopics.Header, 0, count)
	to = slices.Grow(to, len(records))
	for _, r := range records {
		record := core.Record{Offset: r.Offset, Timestamp: r.Timestamp.UnixMilli(), Key: r.Key, Value: r.Value}
		if len(r.Headers) > 0 {
			for _, h := range r.Headers {
				headers = append(headers, retrytopics.Header(h))
			}
			record.Headers, headers = headers[:len(headers):len(headers)], headers[len(headers):]
		}
		to = append(to, record)
	}
	return to
}
