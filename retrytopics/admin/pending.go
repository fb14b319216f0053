package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

// A place is a kind of side topic in which work waits.
type place string

// The places, in the order in which [Route.readPending] visits them.
const (
	inControl place = "control"
	inTier    place = "tier"
	inTimer   place = "timer"
	inHold    place = "hold"
)

// A pendingRecord is an unfinished record of a side topic: a copy or, in the control
// topic, a command.
type pendingRecord struct {
	place place
	Delay time.Duration // of its tier or timer topic
	// Record keeps a whole fetch in memory: copy what is to be kept.
	Record *kgo.Record
	retrytopics.Block
}

// A parkedKey is a key that waits for an operator to resolve a dead letter.
type parkedKey struct {
	Partition int32
	Key       []byte
	Origin    int64 // the source offset of the letter's original
	Since     time.Time
}

// A sideLog is a side topic that the workers read.
type sideLog struct {
	place place
	delay time.Duration
}

// readPending passes visit the records of the side topics that commits leave
// unfinished, in the order of place, delay, partition and offset, and returns the
// parked keys. No partitions means all.
func (r Route) readPending(ctx context.Context, commits groupCommits, partitions []int32, visit func(pendingRecord) error) ([]parkedKey, error) {
	logs, topics := map[string]sideLog{}, []string(nil)
	add := func(topic string, in place, delay time.Duration) {
		logs[topic], topics = sideLog{in, delay}, append(topics, topic)
	}
	add(r.Names.Control(), inControl, 0)
	for _, delay := range r.tiers(commits) {
		add(r.Names.Tier(delay), inTier, delay)
	}
	for _, delay := range retrytopics.Timers() {
		if topic := r.Names.Timer(delay); commits[topic] != nil {
			add(topic, inTimer, delay)
		}
	}
	// A route without a hold topic has no right to its name.
	if commits[r.Names.Hold()] != nil || slices.ContainsFunc(slices.Collect(maps.Values(commits[r.Names.Source])), func(c position) bool { return c.Holding }) {
		add(r.Names.Hold(), inHold, 0)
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
			if spans = append(spans, s); logs[topic].place == inHold {
				holdSpans = append(holdSpans, s)
			}
		}
	}
	released, parked, err := r.readMarkers(ctx, holdSpans)
	if err != nil {
		return parked, err
	}
	return parked, r.readBlocks(ctx, spans, func(record *kgo.Record, b retrytopics.Block) error {
		log := logs[record.Topic]
		pending := !commits[record.Topic][record.Partition].Finished(record.Offset)
		switch log.place {
		case inControl:
			pending = pending && b.Command != ""
		case inHold:
			pending = b.IsCopy() && record.Offset >= released[keyOf(record)]
		default:
			pending = pending && b.IsCopy()
		}
		if !pending {
			return nil
		}
		return visit(pendingRecord{place: log.place, Delay: log.delay, Record: record, Block: b})
	})
}

// idleBy reports whether a source's commit says that l has nothing unfinished.
func (l sideLog) idleBy(source position) bool {
	return !source.Foreign && (l.place == inHold && !source.Holding || l.place == inTimer && !source.Timing ||
		l.place == inTier && !slices.Contains(source.Tiers, l.delay))
}

// A partitionKey is a key within its partition, which is as far as order goes.
type partitionKey struct {
	partition int32
	key       string
}

func keyOf(r *kgo.Record) partitionKey { return partitionKey{r.Partition, string(r.Key)} }

// readMarkers returns, for each key, the hold offset below which its records are
// finished, and the keys that are parked.
func (r Route) readMarkers(ctx context.Context, hold []scan.Span) (map[partitionKey]int64, []parkedKey, error) {
	released, parked := map[partitionKey]int64{}, map[partitionKey]parkedKey{}
	err := r.readBlocks(ctx, hold, func(record *kgo.Record, b retrytopics.Block) error {
		switch {
		case b.Release != nil:
			key := keyOf(record)
			released[key] = max(released[key], b.Release.Offset+1)
		case b.Park != nil && b.Park.Lifted:
			delete(parked, keyOf(record))
		case b.Park != nil:
			parked[keyOf(record)] = parkedKey{record.Partition, slices.Clone(record.Key), b.Park.Offset, record.Timestamp}
		}
		return nil
	})
	return released, slices.SortedFunc(maps.Values(parked), func(a, b parkedKey) int {
		return cmp.Or(cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Origin, b.Origin))
	}), err
}
