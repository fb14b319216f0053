package admin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

// A Survey is what can be told of a route without reading a record. It is as
// old as the workers' last checkpoints.
type Survey struct {
	Membership
	Partitions []PartitionState // indexed by partition
	// SideTopics is false if the route has none, or the client may not see them.
	SideTopics bool
	// Unknown says what could not be found out, and why.
	Unknown []string

	commits groupCommits
	control []scan.Span
	hidden  bool // the client may not see the control topic
}

// A PartitionState is how far the group has got in a source partition, and what
// keeps it from going on.
type PartitionState struct {
	Partition int32
	// Owner is the id of its member, if it has one. The owner's Note is empty
	// while it has no trouble.
	Owner string
	Note  offsets.Note
	// Committed is the lowest unfinished offset, or -1 without a commit.
	Committed int64
	// End is the log's high watermark.
	End int64
	// Ahead counts the finished offsets above Committed. Only keyrail knows of
	// them, so another consumer would repeat their records.
	Ahead int64
	// Paused says that an operator has paused it, and Still that its calls have
	// ended since, apart from replays.
	Paused, Still bool
	// Draining says that it finishes what is pending, and reads no more of the source.
	Draining bool

	start int64 // the log's first offset
}

// Lag returns the offsets from the commit to the end, as Kafka's tools count them.
func (p PartitionState) Lag() int64 { return max(p.End-max(p.Committed, p.start), 0) }

// Survey describes the route. It fails if the names are not those of a route
// that has run or has its side topics.
func (r Route) Survey(ctx context.Context) (s Survey, err error) {
	// First, so that no commit lies past an end.
	if s.commits, err = r.fetchCommits(ctx); err != nil {
		return s, err
	}
	if s.Membership, err = r.membership(ctx); err != nil {
		return s, err
	}
	sources, err := scan.Logs(ctx, r.Client, r.Names.Source)
	if err != nil {
		return s, err
	}
	if sources[r.Names.Source] == nil {
		return s, fmt.Errorf("topic %s does not exist: check its name", r.Names.Source)
	}
	// A route without side topics needs no right to their names.
	controls, err := scan.Logs(ctx, r.Client, r.Names.Control())
	if s.hidden = errors.Is(err, kerr.TopicAuthorizationFailed); s.hidden {
		s.Unknown = append(s.Unknown, fmt.Sprintf("all that is in side topics, if the route has any: no right to describe %s", r.Names.Control()))
	} else if err != nil {
		return s, err
	}
	s.control = controls[r.Names.Control()]
	s.SideTopics = s.control != nil || s.commits[r.Names.Hold()] != nil

	for _, span := range sources[r.Names.Source] {
		s.Partitions = append(s.Partitions, r.partitionState(s, span))
	}
	if err := r.recognize(s); err != nil {
		return s, err
	}
	if err := r.readNotes(ctx, s.Partitions); errors.Is(err, kerr.GroupAuthorizationFailed) {
		s.Unknown = append(s.Unknown, "halts, outages and fuses: no right to describe group "+r.Names.NotesGroup())
	} else if err != nil {
		return s, fmt.Errorf("fetch the workers' notes from group %s: %w", r.Names.NotesGroup(), err)
	}
	return s, nil
}

func (r Route) partitionState(s Survey, source scan.Span) PartitionState {
	p := PartitionState{Partition: source.Partition, Committed: -1, start: source.Start, End: source.End}
	for _, m := range s.Members {
		if slices.Contains(m.Partitions, p.Partition) {
			p.Owner = m.ID
		}
	}
	c, committed := s.commits[r.Names.Source][p.Partition]
	if committed {
		p.Committed, p.Ahead = c.Offset(), c.Next-c.Offset()-int64(len(c.Holes))
	}
	// A pause outlasts a seek, and another consumer's commits of the source.
	if !committed || c.Foreign {
		c = s.commits[r.Names.Control()][p.Partition]
	}
	p.Paused, p.Still, p.Draining = c.Paused, c.Still, c.Draining
	return p
}

// recognize tells a mistyped name from a route with nothing to report.
func (r Route) recognize(s Survey) error {
	if s.SideTopics {
		return nil
	}
	topics := slices.Sorted(maps.Keys(s.commits))
	for _, topic := range topics {
		// Another route's control topic can look the same, as "orders" is in "orders-eu".
		ofAnotherRoute := slices.ContainsFunc(topics, func(source string) bool {
			other := r.Names
			other.Source = source
			return other.Control() == topic
		})
		if !ofAnotherRoute && topic != r.Names.Source && containsAll(topic, r.Names.Group, r.Names.Source, "control") {
			return fmt.Errorf("the control topic of group %s is %s, not %s: give the side-topic template that its workers use", r.Names.Group, topic, r.Names.Control())
		}
	}
	switch {
	case s.commits[r.Names.Source] != nil, slices.ContainsFunc(s.Partitions, func(p PartitionState) bool { return p.Owner != "" }):
		return nil
	case len(topics) == 0 && len(s.Members) == 0:
		return unknownError{fmt.Errorf("group %s has no members, commits or side topics: check its name", r.Names.Group)}
	}
	return unknownError{fmt.Errorf("group %s does not consume topic %s: check both names", r.Names.Group, r.Names.Source)}
}

// An unknownError says that a route has never run. Its survey lacks only the notes.
type unknownError struct{ error }

func containsAll(text string, parts ...string) bool {
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
}

// readNotes gives the partitions the notes of their present owners.
func (r Route) readNotes(ctx context.Context, partitions []PartitionState) error {
	notes, err := kadm.NewClient(r.Client).FetchOffsets(ctx, r.Names.NotesGroup())
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return err
	}
	for i, p := range partitions {
		if note, ok := offsets.ParseNote(notes[r.Names.Source][p.Partition].Metadata); ok && p.Owner != "" && note.Member == p.Owner {
			partitions[i].Note = note
		}
	}
	return nil
}

// numbers returns the source's partitions. A side topic may have more.
func (s Survey) numbers() []int32 {
	var numbers []int32
	for _, p := range s.Partitions {
		numbers = append(numbers, p.Partition)
	}
	return numbers
}
