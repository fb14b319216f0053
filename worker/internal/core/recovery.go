package core

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/retrytopics"
)

// Stored is what Kafka has for one log. The commit must be a stable one, and
// End must be listed after it was fetched.
type Stored struct {
	Committed int64 // negative if there is no commit
	Metadata  string

	Missing    bool // the topic or the partition does not exist
	TopicID    [16]byte
	Start, End int64 // the log's first offset, and its high watermark
}

// commit returns the log's commit if keyrail made it.
func (s Stored) commit() (offsets.Commit, error) { return offsets.Parse(s.Committed, s.Metadata) }

// Logs returns the logs that Recover needs, given the commits known so far:
// the source, and any control log, hold log, tiers and timer logs. Commits can name
// more tiers, so the caller asks again until it has them all.
func Logs(cfg Config, stored map[Log]Stored) []Log {
	logs := []Log{Source}
	if cfg.DLQ {
		logs = append(logs, Control)
	}
	if !cfg.usesTiers() {
		return logs
	}
	named, err := stored[Source].commit()
	if err != nil {
		named, _ = stored[Hold].commit()
	}
	logs = append(logs, Hold)
	for _, delay := range slices.Compact(slices.Sorted(slices.Values(append(cfg.Schedule.Tiers(), named.Tiers...)))) {
		logs = append(logs, Tier(delay))
	}
	if cfg.Timers {
		for i := range timerDelays {
			logs = append(logs, timer(i))
		}
	}
	return logs
}

// Recover returns the partition that the last checkpoint left. It may be
// halted. If not, it reads its side topics before it starts any call.
func Recover(cfg Config, limits Limits, stored map[Log]Stored) *Partition {
	p := &Partition{cfg: cfg, limits: limits, keys: map[keyID]*key{}, recovering: true, hungry: true}
	if err := p.restore(stored); err != nil {
		p.Halt(err)
		return p
	}
	p.finishRecovery()
	return p
}

func (p *Partition) restore(stored map[Log]Stored) error {
	logs := Logs(p.cfg, stored)
	if len(logs)-2-count(p.cfg.DLQ)-count(p.cfg.Timers)*len(timerDelays) > offsets.MaxTiers {
		return fmt.Errorf("more than %d tiers would be in use; run with the earlier retry schedule until its tiers have drained", offsets.MaxTiers)
	}
	p.outbox.topicIDs = map[Log][16]byte{}
	for _, log := range logs {
		c, err := stored[log].commit()
		if errors.Is(err, offsets.ErrNewerFormat) {
			return fmt.Errorf("cannot read the commit of %s: %w; upgrade this worker", log.Topic(p.cfg.Names), err)
		}
		p.outbox.number = max(p.outbox.number, c.Checkpoint)
		p.outbox.topicIDs[log] = stored[log].TopicID
	}
	last, err := p.restoreSource(stored)
	if err != nil {
		return err
	}
	for _, log := range logs[1:] {
		s := stored[log]
		if log == Control {
			if err := p.restoreControl(s, last); err != nil {
				return err
			}
			continue
		}
		progress, err := p.sideProgress(log, s, last)
		switch {
		case err != nil:
			return err
		case log == Hold:
			p.hold.end = s.End
			p.hold.next, p.hold.passEnd = progress.Offset(), s.End
		case log.isTimer():
			p.agenda.logs = append(p.agenda.logs, &tier{
				input: input{next: progress.Offset()}, log: log, tracker: offsets.NewTracker(progress, p.cfg.MaxHoleBytes), end: s.End,
			})
		case !s.Missing:
			p.tiers = append(p.tiers, &tier{
				input:      input{next: progress.Offset()},
				log:        log,
				tracker:    offsets.NewTracker(progress, p.cfg.MaxHoleBytes),
				end:        s.End,
				retired:    !slices.Contains(p.cfg.Schedule.Tiers(), time.Duration(log)),
				recovering: p.cfg.Order == OrderKey && progress.Offset() < s.End,
				recovered:  progress,
			})
		}
	}
	return nil
}

// restoreSource finds where the source resumes. It returns the source's commit
// if that is a checkpoint's, and nil for a new group or after a seek.
func (p *Partition) restoreSource(stored map[Log]Stored) (*offsets.Commit, error) {
	s, topic := stored[Source], p.cfg.Names.Source
	c, err := s.commit()
	last := &c
	switch {
	case err != nil:
		last, c.Next = nil, s.Committed
		if s.Committed < 0 {
			c.Next = s.Start
		}
		if _, err := stored[Hold].commit(); err == nil {
			p.notice("the commit of %s is not keyrail's, so it was reset or has expired: reading from offset %d, "+
				"after each key's pending retries and held records", topic, c.Next)
		}
	case c.TopicID != s.TopicID:
		return nil, fmt.Errorf("the group's commit is for another topic named %s, deleted since or on another cluster; %s",
			topic, p.resetCure("earliest"))
	case !p.cfg.usesTiers() && (c.Holding || len(c.Tiers) > 0):
		return nil, errors.New("records are pending in retry topics that this route does not read; " +
			"run it with its earlier order and side topics until no key is waiting")
	case !p.cfg.DLQ && (c.Replaying || c.Paused || c.Draining):
		return nil, errors.New("the partition is paused or has replays pending, and this route does not read the control topic; " +
			"run it with its side topics until it has been resumed and they have run")
	case !p.cfg.Timers && c.Timing:
		return nil, errors.New("records are pending in timer topics that this route does not read; set AllowDefer (--allow-defer) on it until they have run")
	}
	if c.Next > s.End {
		return nil, fmt.Errorf("the group has committed offset %d of %s, which ends at %d; %s",
			c.Next, topic, s.End, p.resetCure("earliest (or latest)"))
	}
	p.source.next = c.Offset()
	p.source.tracker = offsets.NewTracker(c.Progress, p.cfg.MaxHoleBytes)
	return last, nil
}

func (p *Partition) resetCure(to string) string {
	return fmt.Sprintf("stop the group, run keyrail seek --group %s --topic %s --partition %d --to %s, and start it again",
		p.cfg.Names.Group, p.cfg.Names.Source, p.cfg.Partition, to)
}

// sideProgress finds where a tier or the hold log resumes, given the source's
// commit.
func (p *Partition) sideProgress(log Log, s Stored, last *offsets.Commit) (offsets.Progress, error) {
	topic := log.Topic(p.cfg.Names)
	c, err := s.commit()
	intact := err == nil && !s.Missing && c.TopicID == s.TopicID && c.Next <= s.End

	if last == nil {
		// Nothing says what is pending, so what is there is taken as it stands.
		if intact && c.Offset() >= s.Start {
			return c.Progress, nil
		}
		from := s.Start
		if err != nil {
			from = min(max(s.Committed, s.Start), s.End)
		}
		if s.Start < s.End {
			p.notice("%s has no usable commit of keyrail's: running what it holds from offset %d, and none of the %d offsets below",
				topic, from, from-s.Start)
		}
		return offsets.Progress{Next: from}, nil
	}

	var problem string
	switch {
	case s.Missing || err == nil && c.TopicID != s.TopicID || s.Committed < 0:
		problem = "the topic or its commit has been deleted"
	case !intact || c.Checkpoint != last.Checkpoint:
		problem = "its commit does not belong with the source's"
	case c.Offset() < s.Start:
		problem = fmt.Sprintf("offsets %d to %d have been deleted", c.Offset(), s.Start-1)
	default:
		return c.Progress, nil
	}
	if log == Control || log == Hold && last.Holding || log.isTimer() && last.Timing || slices.Contains(last.Tiers, time.Duration(log)) {
		return offsets.Progress{}, fmt.Errorf("records were pending in %s, but %s; to go on with what is left, %s",
			topic, problem, p.resetCure("current"))
	}
	if err != nil && s.Committed >= 0 && s.Committed < s.End {
		p.notice("ignoring the reset of %s to offset %d: all its records are finished", topic, s.Committed)
	}
	return offsets.Progress{Next: s.End}, nil
}

// recoverFrom learns from a run of a side topic which keys are waiting.
func (p *Partition) recoverFrom(log Log, run Run) {
	for i := 0; i < len(run.Records) && p.halt == nil; i++ {
		if log == Hold {
			p.recoverHeld(&run.Records[i])
		} else {
			p.recoverHead(p.tier(log), &run.Records[i])
		}
	}
	if log == Hold {
		// A marker can follow the listing of the log's end, and would count as lag.
		p.hold.next, p.hold.end = run.Next, max(p.hold.end, run.Next)
	} else if t := p.tier(log); run.Next < t.end {
		t.next = run.Next
	} else {
		t.next, t.recovering = t.recovered.Offset(), false
	}
	p.finishRecovery()
}

func (p *Partition) recoverHead(t *tier, r *Record) {
	if t.recovered.Finished(r.Offset) || r.Offset >= t.end {
		return
	}
	_, _, err := p.open(t.log, r)
	switch {
	case errors.Is(err, retrytopics.ErrNewerFormat):
		p.reject(t.log, r.Offset, err)
	case err == nil && p.keyed(r): // junk is reported when its turn comes
		k := p.keyFor(idOf(r.Key))
		k.heads++
		p.settle(k)
	}
}

func (p *Partition) recoverHeld(r *Record) {
	_, block, err := p.open(Hold, r)
	if err != nil {
		p.reject(Hold, r.Offset, err)
		return
	}
	k := p.keyFor(idOf(r.Key))
	switch release := block.Release; {
	case block.Park != nil:
		p.setParked(k, *block.Park, r.Offset, r.Timestamp)
	case release == nil:
		k.extend(r.Offset)
		p.hold.setHeld(k, k.held+1)
	case k.unread():
		k.next = max(k.next, min(release.Offset, k.end-1)+1)
		p.hold.setHeld(k, release.Held)
	}
	p.settle(k)
}

// finishRecovery starts the partition if all the side topics have been read.
func (p *Partition) finishRecovery() {
	if p.halt != nil || len(p.appendSideReads(nil)) > 0 {
		return
	}
	p.recovering, p.stirred = false, true
	p.hold.scanner = scanner{}
	for _, k := range p.hold.keys {
		p.settle(k)
	}
}
