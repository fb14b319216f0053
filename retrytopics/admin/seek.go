package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

// A Destination is where a seek leads.
type Destination struct {
	Kind   DestinationKind
	Offset int64     // for ToOffset and PastRecord
	Time   time.Time // for ToTime
	// New allows a route that has never run, which is otherwise taken for a typing mistake.
	New bool
}

// A DestinationKind says how a [Destination] is found.
type DestinationKind int

// The kinds. All but PastRecord make a plain commit, as Kafka's own tool does.
const (
	ToOffset   DestinationKind = iota
	ToTime                     // the first record stamped at or after it, or else the end
	ToEarliest                 // the log's start
	ToLatest                   // its end
	ToCurrent                  // the committed offset, which accepts a loss in the side topics
	PastRecord                 // counts one record as finished, and keeps the rest of the commit
)

// A Move is one partition's part in a seek.
type Move struct {
	Partition int32
	From, To  int64 // the commit's offset; From is -1 if there is none
	// Skips counts the unfinished offsets that will not run, and Repeats the
	// finished ones that will run again. Transactions' markers count too.
	Skips, Repeats int64

	metadata string
	before   position
}

// PlanSeek returns the moves that take source partitions to a destination, and
// changes nothing. No partitions means all. It fails if the group has members.
func (r Route) PlanSeek(ctx context.Context, partitions []int32, to Destination) ([]Move, error) {
	s, err := r.surveyStopped(ctx, to.New)
	if err != nil {
		return nil, err
	}
	if err := checkPartitions(r.Names.Source, len(s.Partitions), partitions); err != nil {
		return nil, err
	}
	var later []scan.Span
	if to.Kind == ToTime {
		later, err = scan.Resolve(ctx, r.Client, scan.Range{Topic: r.Names.Source, From: scan.Bound{Time: to.Time}, To: scan.Bound{Offset: math.MaxInt64}})
		if err != nil {
			return nil, err
		}
	}
	var moves []Move
	for _, p := range s.Partitions {
		if len(partitions) > 0 && !slices.Contains(partitions, p.Partition) {
			continue
		}
		m := Move{Partition: p.Partition, From: p.Committed, before: s.commits[r.Names.Source][p.Partition]}
		if to.Kind == PastRecord {
			err = m.skip(p, to.Offset)
		} else {
			err = m.aim(p, to, later)
		}
		if err != nil {
			return nil, fmt.Errorf("partition %d of %s: %w", p.Partition, r.Names.Source, err)
		}
		moves = append(moves, m)
	}
	return moves, nil
}

// aim makes m a plain commit. later is what the log holds from to.Time on.
func (m *Move) aim(p PartitionState, to Destination, later []scan.Span) error {
	switch m.To = p.End; to.Kind {
	case ToEarliest:
		m.To = p.start
	case ToOffset:
		m.To = to.Offset
	case ToCurrent:
		m.To = max(p.Committed, p.start)
	case ToTime:
		if i := slices.IndexFunc(later, func(s scan.Span) bool { return s.Partition == p.Partition }); i >= 0 {
			m.To = min(later[i].Start, p.End)
		}
	}
	if m.To < p.start || m.To > p.End {
		return fmt.Errorf("offset %d is outside the log: use %d to %d, earliest or latest", m.To, p.start, p.End)
	}
	m.Skips = m.To - p.start - finishedIn(m.before.Progress, p.start, m.To)
	m.Repeats = finishedIn(m.before.Progress, m.To, p.End)
	return nil
}

// finishedIn counts the finished offsets from start up to end.
func finishedIn(p offsets.Progress, start, end int64) int64 {
	first, _ := slices.BinarySearch(p.Holes, start)
	last, _ := slices.BinarySearch(p.Holes, end)
	return max(min(p.Next, end)-start, 0) - int64(last-first)
}

func (m *Move) skip(p PartitionState, offset int64) error {
	c := m.before.Commit
	c.Next = max(c.Next, p.start)
	switch {
	case offset < p.start || offset >= p.End:
		return fmt.Errorf("there is no record at offset %d: the log runs from %d up to %d", offset, p.start, p.End)
	case c.Finished(offset):
		return fmt.Errorf("offset %d is finished in the source already: check the offset in the halt's message", offset)
	case offset > c.Next:
		return fmt.Errorf("the group has read only up to offset %d, so it has not halted at %d: check the offset in the halt's message", c.Next, offset)
	}
	c.Next = max(c.Next, offset+1)
	c.Holes = slices.DeleteFunc(slices.Clone(c.Holes), func(hole int64) bool { return hole == offset })
	m.To, m.Skips = c.Offset(), 1
	if p.Committed >= 0 && !m.before.Foreign {
		m.metadata = c.Metadata()
	}
	return nil
}

// Seek makes the moves of [Route.PlanSeek], provided that the group still has no
// members and the same commits. Work that is pending in side topics is kept.
func (r Route) Seek(ctx context.Context, moves []Move) error {
	s, err := r.surveyStopped(ctx, true) // the plan has checked the names
	if err != nil {
		return err
	}
	var commits kadm.Offsets
	for _, m := range moves {
		if s.commits[r.Names.Source][m.Partition].Metadata() != m.before.Metadata() {
			return fmt.Errorf("the commit of partition %d has changed since the seek was planned: look again", m.Partition)
		}
		commits.Add(kadm.Offset{Topic: r.Names.Source, Partition: m.Partition, At: m.To, LeaderEpoch: -1, Metadata: m.metadata})
	}
	switch err := kadm.NewClient(r.Client).CommitAllOffsets(ctx, r.Names.Group, commits); {
	case errors.Is(err, kerr.UnknownMemberID):
		return fmt.Errorf("a member has joined group %s: stop it, and seek again", r.Names.Group)
	case err != nil:
		return fmt.Errorf("commit for group %s, of which some partitions may have moved; check your rights, and seek again: %w", r.Names.Group, err)
	}
	return nil
}

func (r Route) surveyStopped(ctx context.Context, mayBeNew bool) (Survey, error) {
	s, err := r.Survey(ctx)
	if errors.As(err, new(unknownError)) {
		if !mayBeNew {
			return s, fmt.Errorf("%w, or give --new to say where a new route starts", err)
		}
		err = nil
	}
	if err == nil && len(s.Members) > 0 {
		err = fmt.Errorf("group %s has members, such as %s on %s: stop them all first; one that was killed counts until its session times out",
			r.Names.Group, s.Members[0].ID, s.Members[0].Host)
	}
	return s, err
}
