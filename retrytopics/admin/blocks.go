package admin

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

// readBlocks passes visit the records that keyrail wrote to spans of side topics.
func (r Route) readBlocks(ctx context.Context, spans []scan.Span, visit func(*kgo.Record, retrytopics.Block) error) error {
	var headers []retrytopics.Header
	return scan.Read(ctx, r.Client, spans, func(record *kgo.Record) error {
		headers = appendHeaders(headers[:0], record)
		_, b, err := retrytopics.Split(headers)
		switch {
		case errors.Is(err, retrytopics.ErrNewerFormat):
			return fmt.Errorf("cannot read %s/%d/%d: %w; use that release", record.Topic, record.Partition, record.Offset, err)
		case err != nil, b.Origin.Topic != "" && b.Origin.Topic != r.Names.Source:
			return nil
		}
		return visit(record, b)
	})
}

func appendHeaders(headers []retrytopics.Header, r *kgo.Record) []retrytopics.Header {
	for _, h := range r.Headers {
		headers = append(headers, retrytopics.Header(h))
	}
	return headers
}

func withBlock(record *kgo.Record, b retrytopics.Block) *kgo.Record {
	for _, h := range b.Append(nil) {
		record.Headers = append(record.Headers, kgo.RecordHeader(h))
	}
	return record
}
