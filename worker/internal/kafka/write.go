package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// flushRecords bounds the records in franz-go at once. Each costs it several
// hundred bytes, which the byte budget does not count.
const flushRecords = 4096

func hasWrites(shares []*share) bool {
	return slices.ContainsFunc(shares, func(s *share) bool { return len(s.Writes) > 0 })
}

// A sending is the records that are in franz-go until the next flush.
type sending struct {
	parts   []sent
	records int
	pending sync.WaitGroup

	mu    sync.Mutex
	first error
}

type sent struct {
	share   *share
	records []kgo.Record
}

// write produces the shares' records, and checks each: franz-go would commit a
// transaction in which some have failed.
func (p *producer) write(ctx context.Context, shares []*share) error {
	if !hasWrites(shares) {
		return nil
	}
	if err := p.client.BeginTransaction(); err != nil {
		return err
	}
	var out sending
	for _, s := range shares {
		s.written = make([]int64, 0, len(s.Writes))
		for writes := range slices.Chunk(s.Writes, flushRecords) {
			if out.records+len(writes) > flushRecords {
				if err := p.flush(ctx, &out); err != nil {
					return err
				}
			}
			p.send(ctx, &out, s, writes)
		}
	}
	return p.flush(ctx, &out)
}

func (p *producer) send(ctx context.Context, out *sending, s *share, writes []core.Write) {
	done := func(r *kgo.Record, err error) {
		defer out.pending.Done()
		switch {
		case err == nil && r.Offset >= 0:
			return
		case err == nil:
			err = errors.New("the broker did not say at which offset")
		case errors.Is(err, kgo.ErrClientClosed):
			err = cmp.Or(ctx.Err(), err) // why flush closed it
		}
		out.mu.Lock()
		defer out.mu.Unlock()
		if s.err == nil {
			s.err = fmt.Errorf("write to %s/%d: %w", r.Topic, r.Partition, err)
			out.first = cmp.Or(out.first, s.err)
		}
	}
	count := 0
	for i := range writes {
		count += len(writes[i].Headers)
	}
	records, headers := make([]kgo.Record, len(writes)), make([]kgo.RecordHeader, 0, count)
	out.parts, out.records = append(out.parts, sent{s, records}), out.records+len(records)
	out.pending.Add(len(records))
	for i := range writes {
		r, w := &records[i], &writes[i]
		r.Topic, r.Partition, r.Timestamp = w.Topic, w.Partition, time.UnixMilli(w.Timestamp)
		if w.Log != core.Output {
			r.Topic, r.Partition = s.topic(w.Log), s.Partition
		}
		for _, h := range w.Headers {
			headers = append(headers, kgo.RecordHeader(h))
		}
		r.Key, r.Value, r.Headers, headers = w.Key, w.Value, slices.Clip(headers), headers[len(headers):]
		p.client.Produce(ctx, r, done)
	}
}

func (p *producer) flush(ctx context.Context, out *sending) error {
	err := p.client.Flush(ctx)
	if err != nil {
		p.close() // which fails the records that are still waiting
	}
	out.pending.Wait()
	for _, part := range out.parts {
		for i := range part.records {
			part.share.written = append(part.share.written, part.records[i].Offset)
		}
	}
	out.parts, out.records = nil, 0
	return cmp.Or(out.first, err)
}
