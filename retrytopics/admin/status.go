package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

// glance bounds the search for the sources' oldest records, since the status is
// most wanted when one of them cannot be read.
const glance = 10 * time.Second

// A Status is a route's state and all its unfinished work.
type Status struct {
	Survey
	Tiers    []time.Duration // the delays of its tiers, shortest first
	Backlogs []Backlog       // indexed by partition
}

// A Backlog is what waits in the side topics, for one partition or for all.
type Backlog struct {
	// WaitingKeys counts the keys that have a retry or a held record, or are among
	// the ParkedKeys.
	WaitingKeys, ParkedKeys int
	Retries                 map[time.Duration]int // by tier
	Held, Scheduled         int
	Replays                 int // with skips, until they are finished
	DeadLetters             int // unresolved
	// Queued is the last pause, drain or resume that the owner has yet to take up.
	Queued retrytopics.Command

	// Oldest is the earliest timestamp among the unfinished records, those of the
	// source included. A scheduled record counts from its due time, a parked key
	// from its parking, and a dead letter only while it is replayed. It is zero if
	// there is no such record.
	Oldest time.Time
	// LastRetry and LastScheduled are the latest due times of each kind.
	LastRetry, LastScheduled time.Time

	firstOrigin int64 // the lowest source offset among the pending records
	claimed     bool  // the source's commit says that side topics have work
}

// Retrying returns the records in all tiers.
func (b Backlog) Retrying() (n int) {
	for _, records := range b.Retries {
		n += records
	}
	return n
}

// Total returns the backlog of all partitions.
func (s Status) Total() Backlog {
	t := Backlog{Retries: map[time.Duration]int{}}
	for _, b := range s.Backlogs {
		t.WaitingKeys, t.ParkedKeys = t.WaitingKeys+b.WaitingKeys, t.ParkedKeys+b.ParkedKeys
		t.Held, t.Scheduled = t.Held+b.Held, t.Scheduled+b.Scheduled
		t.Replays, t.DeadLetters = t.Replays+b.Replays, t.DeadLetters+b.DeadLetters
		for delay, records := range b.Retries {
			t.Retries[delay] += records
		}
		t.LastRetry, t.LastScheduled = latest(t.LastRetry, b.LastRetry), latest(t.LastScheduled, b.LastScheduled)
		t.age(b.Oldest.UnixMilli())
	}
	return t
}

// Status reads the pending part of each side topic, the dead letters and the
// first unfinished record of each source partition.
func (r Route) Status(ctx context.Context) (Status, error) {
	s, err := r.backlogs(ctx)
	if err == nil {
		err = r.countLetters(ctx, s)
	}
	if err != nil {
		return s, err
	}
	if err := r.ageSources(ctx, s); err != nil {
		s.Unknown = append(s.Unknown, fmt.Sprintf("the age of some unfinished records in %s: %v", r.Names.Source, err))
	}
	return s, ctx.Err()
}

// backlogs is the status without the dead letters and the source's records.
func (r Route) backlogs(ctx context.Context) (s Status, err error) {
	if s.Survey, err = r.Survey(ctx); err != nil {
		return s, err
	}
	s.Tiers = r.tiers(s.commits)
	for _, p := range s.Partitions {
		c := s.commits[r.Names.Source][p.Partition]
		s.Backlogs = append(s.Backlogs, Backlog{
			Retries: map[time.Duration]int{}, firstOrigin: math.MaxInt64,
			claimed: c.Holding || c.Timing || c.Replaying || len(c.Tiers) > 0,
		})
	}
	if !s.SideTopics {
		return s, nil
	}
	waiting, now := map[partitionKey]bool{}, time.Now()
	parked, err := r.readPending(ctx, s.commits, s.numbers(), func(p pendingRecord) error {
		s.Backlogs[p.Record.Partition].add(p, now)
		if (p.place == inTier || p.place == inHold) && p.Record.Key != nil {
			waiting[keyOf(p.Record)] = true
		}
		return nil
	})
	for _, p := range parked {
		waiting[partitionKey{p.Partition, string(p.Key)}] = true
		s.Backlogs[p.Partition].ParkedKeys++
		s.Backlogs[p.Partition].age(p.Since.UnixMilli())
	}
	for key := range waiting {
		s.Backlogs[key.partition].WaitingKeys++
	}
	return s, err
}

func (b *Backlog) add(p pendingRecord, now time.Time) {
	switch {
	case p.place == inTier:
		b.Retries[p.Delay]++
		b.LastRetry = latest(b.LastRetry, p.Failure.Due)
	case p.place == inTimer:
		b.Scheduled++
		b.LastScheduled = latest(b.LastScheduled, time.UnixMilli(p.Origin.Due))
	case p.place == inHold:
		b.Held++
	case p.Command == retrytopics.Pause || p.Command == retrytopics.Drain || p.Command == retrytopics.Resume:
		b.Queued = p.Command
		return
	case p.Command == retrytopics.RetryNow:
		return
	default:
		b.Replays++
	}
	b.firstOrigin = min(b.firstOrigin, p.Origin.Offset)
	if p.Origin.Due <= now.UnixMilli() && p.Command != retrytopics.Skip {
		b.age(max(p.Origin.Timestamp, p.Origin.Due))
	}
}

// age takes in an unfinished record's time, in Unix milliseconds, if it has one.
func (b *Backlog) age(stamp int64) {
	if stamp > 0 && (b.Oldest.IsZero() || stamp < b.Oldest.UnixMilli()) {
		b.Oldest = time.UnixMilli(stamp)
	}
}

func latest(a, b time.Time) time.Time {
	return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare)
}

func (r Route) countLetters(ctx context.Context, s Status) error {
	return r.surveyLetters(ctx, s.Survey, func(l Letter) { s.Backlogs[l.Record.Partition].DeadLetters++ })
}

// surveyLetters passes visit the unresolved letters of the surveyed partitions.
func (r Route) surveyLetters(ctx context.Context, s Survey, visit func(Letter)) error {
	if !s.SideTopics {
		return nil
	}
	err := r.Letters(ctx, nil, func(l Letter) error {
		if l.Resolved == "" && int(l.Record.Partition) < len(s.Partitions) {
			visit(l)
		}
		return nil
	})
	if errors.Is(err, errNoDLQ) {
		return nil
	}
	return err
}

func (r Route) ageSources(ctx context.Context, s Status) error {
	ctx, cancel := context.WithTimeout(ctx, glance)
	defer cancel()
	spans, err := r.unfinishedSpans(ctx, s.Survey, nil)
	if err != nil {
		return err
	}
	return r.readUnfinished(ctx, s.Survey, spans, func(record *kgo.Record) error {
		s.Backlogs[record.Partition].age(record.Timestamp.UnixMilli())
		return scan.SkipSpan
	})
}
