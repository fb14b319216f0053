package core

import (
	"container/heap"
	"errors"
	"time"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/retrytopics"
)

// control is the state of the control log, which holds an operator's commands.
//
// It is read twice. The lookout reads it at once, for the commands that must not
// wait behind replays: pause, drain and retry-now. Behind it the log is admitted in
// order, like a tier with no delay, and that reading is the one committed.
type control struct {
	log    *tier // nil without a control topic; its end is the lookout's position
	listed int64 // the log's high watermark

	// The offsets after the last pause or drain seen, and the last resume admitted.
	pausedAt, resumedAt int64
	drains              bool // it was a drain
	resumeSeen          bool
	replaysEnd          int64 // the offset after the last replay that the lookout has seen
	running             int   // replays

	rush     bool  // a retry-now has been seen, and not applied
	rushSent int64 // when the last one was, in Unix milliseconds
}

// inForce reports whether a pause or a drain is.
func (c *control) inForce() bool { return c.pausedAt > c.resumedAt }

// Paused reports whether an operator has stopped all calls but replays.
func (p *Partition) Paused() bool {
	return p.control.inForce() && !p.control.drains
}

func (p *Partition) draining() bool {
	return p.control.inForce() && p.control.drains
}

// sourceClosed reports whether no source record is to be admitted. A scheduled
// record that is due has to wait for the source, and opens it.
func (p *Partition) sourceClosed() bool {
	return p.Paused() || p.draining() && len(p.agenda.sightings) == 0
}

// ResumeSeen reports, once, that an operator has asked the partition to go on.
func (p *Partition) ResumeSeen() bool {
	seen := p.control.resumeSeen
	p.control.resumeSeen = false
	return seen
}

// ReplaysWait reports whether replays are known that have yet to be admitted.
func (p *Partition) ReplaysWait() bool {
	return p.control.log != nil && p.control.log.position() < p.control.replaysEnd
}

// onlyReplays reports whether all other calls have to wait. A serial partition
// that keeps one order has no keys but that of its replays.
func (p *Partition) onlyReplays() bool {
	fetching := p.ReplaysWait() && p.control.log.empty()
	return fetching || p.Paused() || p.cfg.Order == OrderPartition && p.serial() && len(p.keys) > 0
}

// restoreControl finds where the control log resumes. last is the source's
// commit, if that is a checkpoint's.
func (p *Partition) restoreControl(s Stored, last *offsets.Commit) error {
	c, err := s.commit()
	paused, drains := c.Paused, c.Draining
	if err != nil && last != nil {
		paused, drains = last.Paused, last.Draining
	}
	switch {
	case last != nil && last.Replaying:
		if c.Progress, err = p.sideProgress(Control, s, last); err != nil {
			return err
		}
	case err != nil:
		c.Progress = offsets.Progress{Next: min(max(s.Committed, s.Start), s.End)}
		if s.Committed >= 0 && s.End > 0 {
			p.notice("the commit of %s has been reset to offset %d: a pause or a replay below it is forgotten, and the commands from it on are obeyed, perhaps again",
				p.cfg.Names.Control(), c.Next)
		}
	case c.TopicID != s.TopicID || c.Next > s.End:
		c.Progress = offsets.Progress{Next: s.Start}
	case c.Offset() < s.Start:
		p.notice("offsets %d to %d of %s were deleted before they were obeyed", c.Offset(), s.Start-1, p.cfg.Names.Control())
		c.Progress = offsets.Progress{Next: s.Start}
	}
	p.control = control{
		log: &tier{
			input: input{next: c.Offset()}, log: Control, end: c.Offset(),
			tracker: offsets.NewTracker(c.Progress, p.cfg.MaxHoleBytes), recovered: c.Progress,
		},
		listed: s.End, drains: drains,
	}
	if paused || drains {
		p.control.resumedAt = -1 // any resume that is yet to be admitted outranks it
	}
	return nil
}

// lookOut takes a run of the lookout.
func (p *Partition) lookOut(run Run) {
	ctl, t := &p.control, p.control.log
	for i := range run.Records {
		r := &run.Records[i]
		if t.recovered.Finished(r.Offset) {
			continue
		}
		original, block, err := p.open(Control, r)
		switch {
		case errors.Is(err, retrytopics.ErrNewerFormat):
			p.reject(Control, r.Offset, err)
			return
		case err != nil: // junk is reported when its turn comes
		case block.Command == retrytopics.Pause || block.Command == retrytopics.Drain:
			ctl.pausedAt, ctl.drains = r.Offset+1, block.Command == retrytopics.Drain
		case block.Command == retrytopics.Resume:
			if ctl.resumeSeen = true; p.ReplaysWait() {
				ctl.pausedAt, ctl.drains = r.Offset, false // a mended fuse must not let them be overtaken
			}
		case block.Command == retrytopics.RetryNow:
			ctl.rush, ctl.rushSent = true, r.Timestamp
		case r.Offset < t.recovered.Next: // a replay that has its place already
			p.expectReplay(&original)
		case block.Command == retrytopics.Replay:
			ctl.replaysEnd = r.Offset + 1
		}
	}
	t.end, p.stirred = run.Next, true
}

// admitControl obeys commands in order, as far as the limits allow.
func (p *Partition) admitControl(now time.Time) {
	t := p.control.log
	for ; !t.empty(); t.consume() {
		stored := &t.records[0]
		if stored.Offset >= t.end || p.halt != nil {
			return
		}
		if t.tracker.Finished(stored.Offset) {
			continue
		}
		original, block, err := p.open(Control, stored)
		switch {
		case err != nil:
			p.reject(Control, stored.Offset, err)
		case block.Command == retrytopics.Resume:
			p.control.resumedAt, p.hungry = stored.Offset+1, true
		case block.Command != retrytopics.Replay && block.Command != retrytopics.Skip:
		case p.outboxFull():
			return
		case block.Command == retrytopics.Skip:
			if k := p.keys[p.idOf(&original)]; k != nil {
				p.unpark(k, &original, now)
				p.settle(k)
			}
		case full(t.bytes, p.limits.replayBytes()) || !t.tracker.Fits(stored.Offset):
			return
		default:
			p.admitReplay(stored.Offset, &original, block.Failure)
		}
		t.tracker.Pass(stored.Offset + 1)
	}
	p.passTier(t)
	t.end = max(t.end, t.next) // only markers lie between, and may be purged
}

// rush makes the retries come due that were waiting when a retry-now was sent.
func (p *Partition) rush(now time.Time) {
	p.control.rush = false
	for _, t := range p.tiers {
		t.readyAt, t.rushEnd = time.Time{}, t.end
	}
	for _, c := range p.timers {
		p.hasten(c.failure, now)
	}
	heap.Init(&p.timers)
}

// hasten makes a retry due if it failed before the last retry-now was sent. That
// keeps a command which a later owner reads again from spending more attempts.
func (p *Partition) hasten(f *retrytopics.Failure, now time.Time) {
	if early := f.Due.Sub(now); early > 0 && !f.Due.Add(-f.Backoff).After(time.UnixMilli(p.control.rushSent).Add(clockGrain)) {
		f.Due, f.Backoff = now, max(f.Backoff-early, 0)
	}
}
