package admin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

// A Place is a kind of side topic in which work waits.
type Place string

// The places, in the order in which [Route.Pending] visits them.
const (
	InControl Place = "control"
	InTier    Place = "tier"
	InTimer   Place = "timer"
	InHold    Place = "hold"
)

// A Pending is an unfinished record of a side topic: a copy or, in the control
// topic, a command.
type Pending struct {
	Place Place
	Delay time.Duration // of its tier or timer topic
	// Record keeps a whole fetch in memory: copy what is to be kept.
	Record *kgo.Record
	retrytopics.Block
}

// A Parked is a key that waits for an operator to resolve a dead letter.
type Parked struct {
	Partition int32
	Key       []byte
	Origin    int64 // the source offset of the letter's original
	Since     time.Time
}

// A sideLog is a side topic that the workers read.
type sideLog struct {
	place Place
	delay time.Duration
}

// Pending passes visit the records of the side topics that commits leave
// unfinished, in the order of place, delay, partition and offset, and returns the
// parked keys. No partitions means all. With a nil visit it reads only what it
// needs to find the parked keys.
func (r Route) Pending(ctx context.Context, commits Commits, partitions []int32, visit func(Pending) error) ([]Parked, error) {
	logs, topics := map[string]sideLog{}, []string(nil)
	add := func(topic string, place Place, delay time.Duration) {
		logs[topic], topics = sideLog{place, delay}, append(topics, topic)
	}
	add(r.Names.Control(), InControl, 0)
	for _, delay := range r.tiers(commits) {
		add(r.Names.Tier(delay), InTier, delay)
	}
	for _, delay := range retrytopics.Timers() {
		if topic := r.Names.Timer(delay); commits[topic] != nil {
			add(topic, InTimer, delay)
		}
	}
	// A route without a hold topic has no right to its name.
	if commits[r.Names.Hold()] != nil || slices.ContainsFunc(slices.Collect(maps.Values(commits[r.Names.Source])), func(c Position) bool { return c.Holding }) {
		add(r.Names.Hold(), InHold, 0)
	}
	listed, err := scan.Logs(ctx, r.Client, topics...)
	if err != nil {
		return nil, err
	}

	var spans, holdSpans []scan.Span
	for _, topic := range topics {
		for _, s := range only(listed[topic], partitions) {
			source, known := commits[r.Names.Source][s.Partition]
			side, committed := commits[topic][s.Partition]
			if (!committed || side.Foreign) && known && logs[topic].idleBy(source) {
				continue
			}
			s.Start = max(s.Start, side.Offset())
			if spans = append(spans, s); logs[topic].place == InHold {
				holdSpans = append(holdSpans, s)
			}
		}
	}
	released, parked, err := r.readMarkers(ctx, holdSpans)
	if err != nil || visit == nil {
		return parked, err
	}
	return parked, r.readBlocks(ctx, spans, func(record *kgo.Record, b retrytopics.Block) error {
		log := logs[record.Topic]
		pending := !commits[record.Topic][record.Partition].Finished(record.Offset)
		switch log.place {
		case InControl:
			pending = pending && b.Command != ""
		case InHold:
			pending = b.IsCopy() && record.Offset >= released[keyOf(record)]
		default:
			pending = pending && b.IsCopy()
		}
		if !pending {
			return nil
		}
		return visit(Pending{Place: log.place, Delay: log.delay, Record: record, Block: b})
	})
}

// idleBy reports whether a source's commit says that l has nothing unfinished.
func (l sideLog) idleBy(source Position) bool {
	return !source.Foreign && (l.place == InHold && !source.Holding || l.place == InTimer && !source.Timing ||
		l.place == InTier && !slices.Contains(source.Tiers, l.delay))
}

// A partitionKey is a key within its partition, which is as far as order goes.
type partitionKey struct {
	partition int32
	key       string
}

func keyOf(r *kgo.Record) partitionKey { return partitionKey{r.Partition, string(r.Key)} }

// readMarkers returns, for each key, the hold offset below which its records are
// finished, and the keys that are parked.
func (r Route) readMarkers(ctx context.Context, hold []scan.Span) (map[partitionKey]int64, []Parked, error) {
	released, parked := map[partitionKey]int64{}, map[partitionKey]Parked{}
	err := r.readBlocks(ctx, hold, func(record *kgo.Record, b retrytopics.Block) error {
		switch {
		case b.Release != nil:
			key := keyOf(record)
			released[key] = max(released[key], b.Release.Offset+1)
		case b.Park != nil && b.Park.Lifted:
			delete(parked, keyOf(record))
		case b.Park != nil:
			parked[keyOf(record)] = Parked{record.Partition, slices.Clone(record.Key), b.Park.Offset, record.Timestamp}
		}
		return nil
	})
	return released, slices.SortedFunc(maps.Values(parked), func(a, b Parked) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Origin, b.Origin))
	}), err
}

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

// only returns the spans of the given partitions, or all if none is given.
func only(spans []scan.Span, partitions []int32) []scan.Span {
	return slices.DeleteFunc(slices.Clone(spans), func(s scan.Span) bool {
		return len(partitions) > 0 && !slices.Contains(partitions, s.Partition)
	})
}
