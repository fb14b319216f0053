package admin

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin/scan"
)

// An Obedience says how far a command has been obeyed.
type Obedience struct {
	// Written says that the command is in every partition of the control topic,
	// where it stays until it is obeyed.
	Written bool
	// Queued says that the group has no members to obey it.
	Queued bool
	// Outstanding has the reason for each partition that has yet to obey.
	Outstanding Reasons
}

// CheckControl reports why the surveyed route cannot take commands.
func (r Route) CheckControl(s Survey) error {
	switch topic := r.Names.Control(); {
	case s.control == nil:
		return fmt.Errorf("there is no control topic %s, or no right to it: a route with no side topics takes no commands, so stop its workers instead", topic)
	case len(s.control) < len(s.Partitions):
		return fmt.Errorf("%s has %d partitions but %s has %d: start a worker, which grows it", topic, len(s.control), r.Names.Source, len(s.Partitions))
	}
	return nil
}

// Control gives every partition [retrytopics.Pause], [retrytopics.Resume] or
// [retrytopics.RetryNow]. It returns when all have obeyed or are halted, when the
// group has no members, or with an error when ctx ends. A pause is obeyed once
// the calls have ended. progress may be nil.
func (r Route) Control(ctx context.Context, command retrytopics.Command, progress func(Obedience)) (o Obedience, err error) {
	if command != retrytopics.Pause && command != retrytopics.Resume && command != retrytopics.RetryNow {
		return o, fmt.Errorf("%q is not a command for a whole route", command)
	}
	s, err := r.Survey(ctx)
	if err == nil {
		err = r.CheckControl(s)
	}
	if err != nil {
		return o, err
	}
	targets, err := r.writeCommand(ctx, command, s.numbers())
	if err != nil {
		return o, err
	}
	o.Written = true
	if command == retrytopics.Pause {
		if targets, err = r.pauseTargets(ctx, s, targets); err != nil {
			return o, err
		}
	}
	err = poll(ctx, func() (bool, error) {
		if s, err = r.Survey(ctx); err != nil {
			return false, err
		}
		o.Queued, o.Outstanding = len(s.Members) == 0, Reasons{}
		hopeful := false
		for _, p := range s.Partitions {
			if reason := disobedience(command, p, s.commits[r.Names.Control()][p.Partition].Next >= targets[p.Partition]); reason != "" {
				o.Outstanding[p.Partition], hopeful = reason, hopeful || p.Note.Halted == ""
			}
		}
		if progress != nil {
			progress(o)
		}
		return o.Queued || !hopeful, nil
	})
	return o, err
}

// disobedience says why a partition has yet to obey, if that is so.
func disobedience(command retrytopics.Command, p PartitionState, takenUp bool) string {
	switch pause := command == retrytopics.Pause; {
	case takenUp && (p.Still || !pause):
		return ""
	case p.Note.Halted != "":
		return "halted: " + p.Note.Halted
	case p.Owner == "":
		return "no member owns it"
	case pause && p.Paused && !p.Still:
		return "calls are still running"
	}
	return "its owner has not confirmed it, and may be in a long call, recovering, behind with replays, or not keyrail"
}

// writeCommand returns the offset after the command in each of the partitions.
func (r Route) writeCommand(ctx context.Context, command retrytopics.Command, partitions []int32) (map[int32]int64, error) {
	// Twice is as good as once, and ctx cannot end an idempotent write.
	writer, err := kgo.NewClient(append(slices.Clone(r.Client.Opts()),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DisableIdempotentWrite(), kgo.ProducerLinger(0))...)
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	var records []*kgo.Record
	for _, partition := range partitions {
		records = append(records, withBlock(&kgo.Record{Topic: r.Names.Control(), Partition: partition}, retrytopics.Block{Command: command}))
	}
	if err := writer.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return nil, fmt.Errorf("write the %s command to %s, where some partitions may have it; check your rights, and repeat it: %w", command, r.Names.Control(), err)
	}
	ends := map[int32]int64{}
	for _, record := range records {
		ends[record.Partition] = record.Offset + 1
	}
	return ends, nil
}

// pauseTargets returns how far each control partition must be committed for its
// pause to be trusted. A pause acts ahead of waiting replays, so that is not up to
// the pause itself, but past the last resume or drain before it, which could lift
// an earlier pause for a moment.
func (r Route) pauseTargets(ctx context.Context, s Survey, ends map[int32]int64) (map[int32]int64, error) {
	var spans []scan.Span
	for _, span := range s.control[:len(s.Partitions)] {
		span.Start, span.End = max(span.Start, s.commits[span.Topic][span.Partition].Next), ends[span.Partition]
		spans = append(spans, span)
	}
	targets := map[int32]int64{}
	return targets, r.readBlocks(ctx, spans, func(record *kgo.Record, b retrytopics.Block) error {
		if b.Command == retrytopics.Resume || b.Command == retrytopics.Drain {
			targets[record.Partition] = record.Offset + 1
		}
		return nil
	})
}
