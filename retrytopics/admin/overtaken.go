package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

// markOvertaken gives an obstacle to each selected letter that a newer record of
// its key has overtaken, or may have. It reads the source from the oldest such
// letter to the group's commit.
func (r Route) markOvertaken(ctx context.Context, v *evidence) error {
	// Each key's letters that are still in doubt, oldest first.
	doubted := map[int32]map[string][]*Candidate{}
	var spans []scan.Span
	for _, c := range v.letters {
		partition := c.Origin.Partition
		commit, committed := v.commits[r.Names.Source][partition]
		if !c.selected || c.Key == nil || c.Parks || committed && commit.Next <= c.Origin.Offset+1 {
			continue
		}
		// Until its original turns up. Retention and compaction take the oldest first, so
		// what follows an original is all there.
		c.Obstacle = MaybeOvertaken
		if !committed || int(partition) >= len(v.Partitions) {
			continue
		}
		if doubted[partition] == nil {
			doubted[partition] = map[string][]*Candidate{}
			log := v.Partitions[partition]
			spans = append(spans, scan.Span{
				Topic: r.Names.Source, Partition: partition, Start: max(c.Origin.Offset, log.start), End: min(commit.Next, log.End), SkipDeleted: true,
			})
		}
		doubted[partition][string(c.Key)] = append(doubted[partition][string(c.Key)], c)
	}
	err := scan.Read(ctx, r.Client, spans, func(record *kgo.Record) error {
		keys := doubted[record.Partition]
		letters := keys[string(record.Key)]
		if record.Key == nil || letters == nil {
			return nil
		}
		if letters = judge(letters, record, v.handled(record)); len(letters) > 0 {
			keys[string(record.Key)] = letters
		} else if delete(keys, string(record.Key)); len(keys) == 0 {
			return scan.SkipSpan
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("look for records that have overtaken the letters: %w", err)
	}
	return nil
}

// handled reports whether a source record has had its effect, or will have it
// before any replay that is queued now.
func (v *evidence) handled(record *kgo.Record) bool {
	id := originID{record.Partition, record.Offset}
	return v.commits[record.Topic][record.Partition].Finished(record.Offset) && !v.pending[id] && !v.dead[id]
}

// judge shows a key's letters one of its source records, and returns those that it
// has not overtaken.
func judge(letters []*Candidate, record *kgo.Record, handled bool) []*Candidate {
	older, _ := slices.BinarySearchFunc(letters, record.Offset, func(c *Candidate, offset int64) int { return cmp.Compare(c.Origin.Offset, offset) })
	for _, c := range letters[older:] {
		if c.Origin.Offset > record.Offset {
			break
		}
		if c.Origin.Timestamp == record.Timestamp.UnixMilli() { // or the topic is a new one
			c.Obstacle = ""
		}
	}
	if !handled {
		return letters
	}
	for _, c := range letters[:older] {
		c.Obstacle = Overtaken
	}
	return letters[older:]
}
