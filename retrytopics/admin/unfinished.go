package admin

import (
	"context"
	"math"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

// unfinishedSpans returns the source from its commits on. Halted partitions come
// last, since they may be unreadable.
func (r Route) unfinishedSpans(ctx context.Context, s Survey, partitions []int32) ([]scan.Span, error) {
	if len(partitions) == 0 {
		partitions = s.numbers()
	}
	spans, err := scan.Resolve(ctx, r.Client, scan.Range{Topic: r.Names.Source, Partitions: partitions, To: scan.Bound{Offset: math.MaxInt64}})
	var sound, halted []scan.Span
	for _, span := range spans {
		p := s.Partitions[span.Partition]
		span.Start, span.End, span.SkipDeleted = max(span.Start, p.Committed), min(span.End, p.End), true
		if p.Note.Halted == "" {
			sound = append(sound, span)
		} else {
			halted = append(halted, span)
		}
	}
	return append(sound, halted...), err
}

func (r Route) readUnfinished(ctx context.Context, s Survey, spans []scan.Span, visit func(*kgo.Record) error) error {
	return scan.Read(ctx, r.Client, spans, func(record *kgo.Record) error {
		if s.commits[r.Names.Source][record.Partition].Finished(record.Offset) {
			return nil
		}
		return visit(record)
	})
}
