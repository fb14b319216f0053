package core

import "time"

// Load is the work that a partition has ahead of it. Offsets that are yet to be
// read count as records, although some hold a transaction's marker.
type Load struct {
	// Runnable records could run now, given the capacity. NotDue ones wait for
	// their time. Neither counts those behind a failed record or a parked key.
	Runnable, NotDue int64
	// Oldest is when the oldest unfinished record was written or came due, among
	// those in memory and at the front of each log. OldestRunnable counts only
	// source records that have not failed. Each is zero if there is none.
	Oldest, OldestRunnable time.Time
}

// Load returns the work ahead, given the source's high watermark. It takes time
// in proportion to what is in memory.
func (p *Partition) Load(now time.Time, sourceEnd int64) Load {
	var l Load
	if p.recovering {
		return l
	}
	note := func(oldest *time.Time, r *Record) {
		if at := time.UnixMilli(max(r.Timestamp, r.Due)); at.UnixMilli() > 0 && !at.After(now) && (oldest.IsZero() || at.Before(*oldest)) {
			*oldest = at
		}
	}
	for _, c := range p.calls.all {
		if c.bytes == 0 { // it is free
			continue
		}
		waits := c.failure != nil && c.failure.Due.After(now) || c.Due > now.UnixMilli()
		if waits {
			l.NotDue++
		} else if c.log != Hold && !c.behindFailure() {
			l.Runnable++
		}
		if c.Replays() == 0 {
			note(&l.Oldest, &c.Record)
		}
		if c.log == Source && c.failure == nil && !c.behindFailure() {
			note(&l.OldestRunnable, &c.Record)
		}
	}

	unread := &l.Runnable
	if s := &p.source; !s.empty() {
		next := s.records[0]
		if next.Due = next.Timestamp + p.cfg.Delay.Milliseconds(); p.cfg.Delay > 0 && next.Due > now.UnixMilli() {
			unread = &l.NotDue
		}
		note(&l.Oldest, &next)
		note(&l.OldestRunnable, &next)
	}
	*unread += max(sourceEnd-p.source.position(), 0)

	for t := range p.timed {
		if unread = &l.NotDue; t.log == Control || !t.empty() && !now.Before(t.readyAt) {
			unread = &l.Runnable
		}
		// The last offset of a log that keyrail writes is a marker.
		*unread += max(t.end-t.position()-1, int64(len(t.records)))
		if t.log > Source && !t.empty() {
			if original, _, err := p.open(t.log, &t.records[0]); err == nil {
				note(&l.Oldest, &original)
			}
		}
	}
	for _, k := range p.hold.keys {
		if k.draining {
			l.Runnable += int64(k.held)
		} else if k.parked() {
			note(&l.Oldest, &Record{Timestamp: k.detour.parkedSince})
		}
	}
	if p.sourceClosed() {
		l.Runnable, l.OldestRunnable = int64(p.ready.levels[replayLevel].len+p.control.running), time.Time{}
	}
	return l
}

// behindFailure reports whether c waits for an earlier record of its key that
// has failed.
func (c *Call) behindFailure() bool {
	k := c.key
	if k == nil || k.current == c || c.log == Control || c.log > Source {
		return false
	}
	return k.stopped() || k.current != nil && k.current.failure != nil
}
