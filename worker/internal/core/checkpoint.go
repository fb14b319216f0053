package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/retrytopics"
)

// A Checkpoint is a partition at one instant. Its writes and commits must
// become durable together or not at all, the writes to each log in order.
type Checkpoint struct {
	Writes  []Write
	Commits []Commit // the source's first
	Bytes   int      // of Writes, in memory
}

// A Write is a record to append to a log. Its Offset is unset.
type Write struct {
	Log Log
	Record
	Topic     string // only for Output, as is Partition
	Partition int32
	key       *key // whose backlog it extends
}

// A Commit is the group's offset for one log.
type Commit struct {
	Log      Log
	Offset   int64
	Metadata string
}

// outbox is what waits to become durable.
type outbox struct {
	writes   []Write
	markers  []marker
	bytes    int // of those and of the checkpoint in flight
	inFlight *Checkpoint
	usual    int  // writes in the last snapshot
	hurried  bool // one of the writes is wanted at once

	taken    uint64 // snapshots
	number   uint64 // of the last checkpoint that committed the side topics
	topicIDs map[Log][16]byte
	last     []Commit // of all logs, as last snapshotted
}

func (o *outbox) add(w Write) {
	if o.writes == nil {
		o.writes = make([]Write, 0, o.usual)
	}
	o.writes = append(o.writes, w)
	o.bytes += w.memory()
	o.hurried = o.hurried || w.Log == Output || w.Log == timer(0)
}

func (p *Partition) outboxFull() bool { return full(p.outbox.bytes, p.limits.writeBytes()) }

// Pressing reports whether something waits on the next checkpoint.
func (p *Partition) Pressing() bool {
	return len(p.outbox.writes) > 0 || len(p.outbox.markers) > 0 && p.outboxFull() || p.source.claim.wanted > p.source.claim.sent
}

// Hurried reports whether a Pressing checkpoint holds up a call or a reader. If
// not, it can wait for a fraction of the shortest tier's delay.
func (p *Partition) Hurried() bool {
	return p.outbox.hurried || full(p.outbox.bytes, p.limits.writeBytes()/2) || p.source.claim.wanted > p.source.claim.sent
}

// writeCopy queues a copy of a source record. One that can never be written
// must not enter the state, so it halts the partition and reports false.
func (p *Partition) writeCopy(to Log, r *Record, failure *retrytopics.Failure, now time.Time) bool {
	if size := r.WireSize(); size > p.cfg.MaxCopyBytes {
		p.Halt(fmt.Errorf("the record at offset %d has %d bytes, and %s takes at most %d; "+
			"raise MaxRecordBytes (--max-record-bytes) and the side topics' max.message.bytes, then restart the worker, "+
			"or stop the group and pass over the record with keyrail seek --skip",
			r.Offset, size, to.Topic(p.cfg.Names), p.cfg.MaxCopyBytes))
		return false
	}
	block := retrytopics.Block{Origin: retrytopics.Origin{
		Topic: p.cfg.Names.Source, Partition: p.cfg.Partition, Offset: r.Offset, Timestamp: r.Timestamp, Due: r.Due,
	}}
	if failure != nil {
		block.Failure = *failure
	}
	w := Write{Log: to, Record: Record{Timestamp: now.UnixMilli(), Key: r.Key, Value: r.Value, Headers: r.Headers}}
	w.Detach()
	w.Headers = block.Append(w.Headers)
	p.outbox.add(w)
	return true
}

// Snapshot returns the next checkpoint. It returns nil while the partition
// recovers, or if nothing has changed and renew is not set; renew commits
// every log again, so that no commit expires.
//
// Until it is acknowledged, Snapshot returns that same checkpoint again: one
// that was refused is retried as it stands.
func (p *Partition) Snapshot(now time.Time, renew bool) *Checkpoint {
	o := &p.outbox
	if p.recovering || o.inFlight != nil {
		return o.inFlight
	}
	p.writeMarkers(now)

	// The side topics are committed together, and only when one has changed.
	all := p.commits()
	commits := all[:1]
	if renew || len(o.last) == 0 || !slices.Equal(all[1:], o.last[1:]) {
		o.number++
		all = p.commits()
		commits = all
	} else if all[0] == o.last[0] && len(o.writes) == 0 {
		return nil
	}
	o.taken++
	o.inFlight = &Checkpoint{Writes: o.writes, Commits: commits, Bytes: o.bytes}
	o.writes, o.last, o.usual, o.hurried = nil, all, len(o.writes)+len(o.writes)/4, false
	return o.inFlight
}

// commits returns the commit of each log as it stands now.
func (p *Partition) commits() []Commit {
	o := &p.outbox
	shared := offsets.Commit{Checkpoint: o.number, Holding: len(p.hold.keys) > 0}
	shared.Paused, shared.Still = p.Paused(), p.Paused() && p.running == p.control.running
	shared.Draining = p.draining()
	for t := range p.timed {
		switch {
		case t.log == Control:
			shared.Replaying = !t.tracker.FinishedBelow(0)
		case t.tracker.FinishedBelow(t.end) && !slices.ContainsFunc(o.writes, func(w Write) bool { return w.Log == t.log }):
		case t.log.isTimer():
			shared.Timing = true
		default:
			shared.Tiers = append(shared.Tiers, t.delay())
		}
	}
	commit := func(log Log, progress offsets.Progress) Commit {
		shared.Progress, shared.TopicID = progress, o.topicIDs[log]
		return Commit{log, progress.Offset(), shared.Metadata()}
	}
	commits := []Commit{commit(Source, p.sourceProgress())}
	if p.cfg.usesTiers() {
		commits = append(commits, commit(Hold, offsets.Progress{Next: p.hold.commitOffset()}))
	}
	for t := range p.timed {
		commits = append(commits, commit(t.log, t.tracker.Progress()))
	}
	return commits
}

// Acked says that the last snapshot is durable, with its writes at the given
// offsets. After an error the partition is out of step with Kafka, and must be
// dropped without another snapshot.
func (p *Partition) Acked(written []int64) error {
	o := &p.outbox
	for i := range o.inFlight.Writes {
		w := &o.inFlight.Writes[i]
		if w.Log == DLQ || w.Log == Output {
			continue
		}
		end := &p.hold.end
		if w.Log != Hold {
			end = &p.tier(w.Log).end
		}
		if written[i] < *end-1 {
			return fmt.Errorf("%s took a record at offset %d after reaching %d: it was truncated or created again",
				w.Log.Topic(p.cfg.Names), written[i], *end)
		}
		// The transaction's marker follows its last write. Counting it lets the
		// commit reach the end of the log, so that lag reads zero.
		*end = written[i] + 2
		if k := w.key; k != nil {
			k.unacked--
			k.extend(written[i])
			p.settle(k)
		}
	}
	o.bytes -= o.inFlight.Bytes
	o.inFlight, p.source.claim.granted = nil, p.source.claim.sent
	p.dropDrainedTiers()
	p.stirred, p.hungry = true, true
	return nil
}

// A Mark stands for a moment in a partition's run of checkpoints.
type Mark struct {
	taken uint64
	quiet bool
}

// Mark returns the present moment.
func (p *Partition) Mark() Mark {
	return Mark{p.outbox.taken, p.outbox.inFlight == nil && !p.recovering}
}

// SideEnd gives the high watermark of a configured side log, as listed after a
// mark. For a log that the partition writes, it counts only if no checkpoint has
// been in flight since: then all that the partition does not know of below it
// was aborted, or is junk. It reports whether there is more to read.
func (p *Partition) SideEnd(since Mark, log Log, end int64) (more bool) {
	switch {
	case p.halt != nil:
	case log == Control:
		more, p.control.listed = end > p.control.listed, max(p.control.listed, end)
	case !since.quiet || since != p.Mark():
	case log == Hold:
		p.hold.end = max(p.hold.end, end)
	case end > p.tier(log).end:
		more, p.tier(log).end = true, end
	}
	p.hungry = p.hungry || more
	return more
}

// dropDrainedTiers forgets the retired tiers that are committed to their end,
// so that an operator can delete their topics.
func (p *Partition) dropDrainedTiers() {
	p.tiers = slices.DeleteFunc(p.tiers, func(t *tier) bool {
		return t.retired && t.tracker.FinishedBelow(t.end) &&
			slices.ContainsFunc(p.outbox.last, func(c Commit) bool { return c.Log == t.log && c.Offset >= t.end })
	})
}
