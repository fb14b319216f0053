package admin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

var errNoDLQ = errors.New("the route has no dead-letter topic")

// A Letter is a record of the dead-letter topic that holds a failed record.
type Letter struct {
	// Record is the letter as it is stored, stamped with the time of its death. It
	// keeps a whole fetch in memory: copy what is to be kept.
	Record  *kgo.Record
	Origin  retrytopics.Origin
	Failure retrytopics.Failure
	// Resolved is [retrytopics.Replay] or [retrytopics.Skip] once an operator has
	// done that, and until then empty.
	Resolved retrytopics.Command
}

// Headers returns the original record's own headers.
func (l Letter) Headers() []retrytopics.Header {
	own, _, _ := retrytopics.Split(appendHeaders(nil, l.Record)) // it has been parsed before
	return own
}

// Letters passes visit the dead letters that exist when it is called, resolved or
// not, in the order of partition and offset. No partitions means all.
func (r Route) Letters(ctx context.Context, partitions []int32, visit func(Letter) error) error {
	spans, err := r.letterSpans(ctx, partitions)
	if err != nil {
		return err
	}
	return r.readLetters(ctx, spans, visit)
}

func (r Route) readLetters(ctx context.Context, spans []scan.Span, visit func(Letter) error) error {
	// A receipt comes after its letters, so reading twice saves holding them.
	resolved := make(map[int32]*receipts, len(spans))
	for _, s := range spans {
		resolved[s.Partition] = &receipts{start: s.Start}
	}
	err := r.readBlocks(ctx, spans, func(record *kgo.Record, b retrytopics.Block) error {
		resolved[record.Partition].add(record.Offset, b)
		return nil
	})
	if err != nil {
		return err
	}
	return r.readBlocks(ctx, spans, func(record *kgo.Record, b retrytopics.Block) error {
		if !b.IsCopy() {
			return nil
		}
		return visit(Letter{record, b.Origin, b.Failure, resolved[record.Partition].of(record.Offset)})
	})
}

// letterSpans returns what the dead-letter topic holds of the given partitions.
func (r Route) letterSpans(ctx context.Context, partitions []int32) ([]scan.Span, error) {
	topic := r.Names.DLQ()
	logs, err := scan.Logs(ctx, r.Client, topic)
	if err != nil {
		return nil, err
	}
	spans, exists := logs[topic]
	if !exists {
		return nil, fmt.Errorf("%w: %s does not exist; check the group, the topic and the side-topic template", errNoDLQ, topic)
	}
	if err := checkPartitions(topic, len(spans), partitions); err != nil {
		return nil, err
	}
	return only(spans, partitions), nil
}

// readTail passes visit what the dead-letter topic has gained since spans were
// listed, and returns the spans of that.
func (r Route) readTail(ctx context.Context, spans []scan.Span, visit func(*kgo.Record, retrytopics.Block) error) ([]scan.Span, error) {
	now, err := r.letterSpans(ctx, nil)
	if err != nil {
		return nil, err
	}
	tail := slices.Clone(spans)
	for i, s := range spans {
		if int(s.Partition) >= len(now) || now[s.Partition].End < s.End {
			return nil, fmt.Errorf("%s has been truncated or made anew: run the command again", s.Topic)
		}
		tail[i].Start, tail[i].End = s.End, now[s.Partition].End
	}
	return tail, r.readBlocks(ctx, tail, visit)
}

// receipts says how the letters of one partition were resolved, in a byte for
// each offset.
type receipts struct {
	start int64
	marks []uint8 // indexes of resolutions
}

var resolutions = [...]retrytopics.Command{"", retrytopics.Replay, retrytopics.Skip}

// add takes in the block at offset, if it is a receipt.
func (r *receipts) add(offset int64, b retrytopics.Block) {
	mark := uint8(1)
	if b.Command == retrytopics.Skip {
		mark = 2
	}
	for _, letter := range b.Resolved {
		if letter < r.start || letter >= offset {
			continue
		}
		at := int(letter - r.start)
		r.marks = append(r.marks, make([]uint8, max(at+1-len(r.marks), 0))...)
		r.marks[at] = mark
	}
}

func (r *receipts) of(offset int64) retrytopics.Command {
	if at := offset - r.start; at < int64(len(r.marks)) {
		return resolutions[r.marks[at]]
	}
	return ""
}
