package worker

import (
	"context"
	"time"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/worker/internal/kafka"
)

// noteRenewal is how soon a note is written again, in case an earlier owner's
// has landed after it.
const noteRenewal = time.Minute

type place struct {
	topic     string
	partition int32
}

// A posted note is the last that was written for a place.
type posted struct {
	offsets.Note
	by *partition
	at time.Time
}

// postNotes tells operators of halts, outages and blown fuses, until ctx ends.
// A partition that has never been in trouble gets no note.
func (m *member) postNotes(ctx context.Context, group *kafka.Group) {
	board := map[place]posted{}
	for kafka.Sleep(ctx, inspectInterval) {
		var notes []kafka.Note
		news, calm := map[place]posted{}, offsets.Note{Member: group.Member()}
		for _, p := range m.partitions() {
			r, note := p.route, calm
			note.Halted, note.Outage, note.FuseBlown = p.halted(), r.guard.isDown(), r.fuse.isBlown()
			at := place{r.Topic, p.number}
			last, ever := board[at]
			if stale := last.by != p || time.Since(last.at) > noteRenewal; note != calm && stale || ever && note != last.Note {
				notes, news[at] = append(notes, kafka.Note{Topic: r.Topic, Partition: p.number, Note: note}), posted{note, p, time.Now()}
			}
		}
		if len(notes) == 0 {
			continue
		}
		written := group.WriteNotes(ctx, notes)
		for at, note := range news {
			if !written { // though it may have landed
				note = posted{}
			}
			board[at] = note
		}
	}
}
