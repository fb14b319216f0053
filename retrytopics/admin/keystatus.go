package admin

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
)

// A KeyQuery asks where a key's unfinished records are. No partitioner is
// assumed, so the source has to be searched.
type KeyQuery struct {
	Key        []byte  // not null: such records have no order
	Partitions []int32 // none means all
	// Search is how many offsets of each source partition are read, from its commit on.
	Search int64
}

// A KeyStatus answers a [KeyQuery].
type KeyStatus struct {
	Survey
	// Found has each partition in which the key has something unfinished. There is
	// more than one only if its producers disagree or the topic has grown.
	Found []KeyBacklog
	// Unsearched counts the source offsets that lie beyond the search.
	Unsearched int64
}

// A KeyBacklog is a key's unfinished records in one partition. The first four
// queues run in the order of their fields.
type KeyBacklog struct {
	Partition                      int32
	Replays, Retries, Held, Source Queue
	// Admitted says that a worker has read the first of Source, which is then
	// running, waiting for its turn or being retried in place.
	Admitted  bool
	Scheduled Queue // First is the next to come due
	// Letters are its unresolved dead letters. First is the one that keeps it Parked, if one does.
	Letters Queue
	// Parked is set while the key waits for an operator to resolve a letter, and
	// Skipping while a skip is on its way.
	Parked, Skipping bool
	ParkedBy         int64 // the source offset of that letter's original
}

// A Queue is some of a key's records.
type Queue struct {
	Count int
	First Waiter
}

// A Waiter is an unfinished record as Kafka has it. What a worker keeps only in
// memory, such as the attempts of a replay or of a retry in place, is not there.
type Waiter struct {
	Topic   string // where it waits
	Origin  retrytopics.Origin
	Failure retrytopics.Failure
}

// add counts w, and keeps it if it is the first or outranks that.
func (q *Queue) add(w Waiter, outranks bool) {
	if q.Count++; q.Count == 1 || outranks {
		q.First = w
	}
}

type keyBacklogs map[int32]*KeyBacklog

func (k keyBacklogs) in(partition int32) *KeyBacklog {
	if k[partition] == nil {
		k[partition] = &KeyBacklog{Partition: partition}
	}
	return k[partition]
}

// KeyStatus tells why a key's records have not been handled.
func (r Route) KeyStatus(ctx context.Context, q KeyQuery) (s KeyStatus, err error) {
	if s.Survey, err = r.Survey(ctx); err != nil {
		return s, err
	}
	if len(q.Partitions) == 0 {
		q.Partitions = s.numbers()
	} else if err := checkPartitions(r.Names.Source, len(s.Partitions), q.Partitions); err != nil {
		return s, err
	}
	found := keyBacklogs{}
	if err := r.findInSideTopics(ctx, s.Survey, q, found); err != nil {
		return s, err
	}
	if s.Unsearched, err = r.findInSource(ctx, s.Survey, q, found); err != nil {
		s.Unknown = append(s.Unknown, fmt.Sprintf("some of its records in %s: %v", r.Names.Source, err))
	}
	for _, partition := range slices.Sorted(maps.Keys(found)) {
		s.Found = append(s.Found, *found[partition])
	}
	return s, ctx.Err()
}

func (q KeyQuery) matches(key []byte) bool { return key != nil && bytes.Equal(key, q.Key) }

func (r Route) findInSideTopics(ctx context.Context, s Survey, q KeyQuery, found keyBacklogs) error {
	if !s.SideTopics {
		return nil
	}
	parked, err := r.readPending(ctx, s.commits, q.Partitions, func(p pendingRecord) error {
		if q.matches(p.Record.Key) {
			found.in(p.Record.Partition).add(p)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, p := range parked {
		if q.matches(p.Key) {
			k := found.in(p.Partition)
			k.Parked, k.ParkedBy = true, p.Origin
		}
	}
	return r.surveyLetters(ctx, s, func(l Letter) {
		if q.matches(l.Record.Key) && slices.Contains(q.Partitions, l.Record.Partition) {
			k := found.in(l.Record.Partition)
			k.Letters.add(Waiter{l.Record.Topic, l.Origin, l.Failure}, k.Parked && k.ParkedBy == l.Origin.Offset)
		}
	})
}

func (k *KeyBacklog) add(p pendingRecord) {
	w := Waiter{p.Record.Topic, p.Origin, p.Failure}
	switch {
	case p.Command == retrytopics.Skip:
		k.Skipping = true
	case p.Command == retrytopics.Replay:
		k.Replays.add(w, false)
	case p.place == inTier:
		k.Retries.add(w, w.Origin.Offset < k.Retries.First.Origin.Offset)
	case p.place == inTimer:
		k.Scheduled.add(w, w.Origin.Due < k.Scheduled.First.Origin.Due)
	case p.place == inHold:
		k.Held.add(w, false)
	}
}

func (r Route) findInSource(ctx context.Context, s Survey, q KeyQuery, found keyBacklogs) (unsearched int64, err error) {
	spans, err := r.unfinishedSpans(ctx, s, q.Partitions)
	if err != nil {
		return 0, err
	}
	for i, span := range spans {
		beyond := max(span.End-span.Start-q.Search, 0)
		spans[i].End, unsearched = span.End-beyond, unsearched+beyond
	}
	return unsearched, r.readUnfinished(ctx, s, spans, func(record *kgo.Record) error {
		if q.matches(record.Key) {
			k := found.in(record.Partition)
			origin := retrytopics.Origin{Topic: record.Topic, Partition: record.Partition, Offset: record.Offset, Timestamp: record.Timestamp.UnixMilli()}
			k.Source.add(Waiter{Topic: record.Topic, Origin: origin}, false)
			k.Admitted = k.Source.First.Origin.Offset < s.commits[record.Topic][record.Partition].Next
		}
		return nil
	})
}
