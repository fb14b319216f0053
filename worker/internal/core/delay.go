package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
)

// delayed reports whether the next source record has yet to wait out
// Config.Delay.
func (p *Partition) delayed(r *Record, now time.Time) bool {
	s := &p.source
	if s.seen.IsZero() {
		s.seen = now
	}
	// A missing stamp, or one from the future, must not decide for the partition.
	written := s.seen
	if r.Timestamp > 0 {
		written = earlier(written, time.UnixMilli(r.Timestamp+1))
	}
	due := written.Add(p.cfg.Delay)
	if now.Before(due) {
		p.wakeBy(due)
		return true
	}
	r.Due = due.UnixMilli()
	return false
}

// setAside copies a source record that has a due time of its own to a timer
// log, or to the dead letters if that time is unusable. It reports whether it
// did, or halted the partition in trying.
func (p *Partition) setAside(r *Record, now time.Time) bool {
	var due time.Time
	var err error
	for _, h := range slices.Backward(r.Headers) {
		if h.Key == retrytopics.DeliverAt {
			due, err = retrytopics.ParseDeliverAt(h.Value)
			break
		}
	}
	if err == nil && due.Sub(now) > p.cfg.Horizon {
		err = fmt.Errorf("the %s header is more than %v ahead: correct it, or raise the route's Horizon (--horizon)", retrytopics.DeliverAt, p.cfg.Horizon)
	}
	switch {
	case err != nil:
		failure := retrytopics.Failure{First: now, Cause: retrytopics.CausePermanent, Error: err.Error()}
		if p.writeCopy(DLQ, r, &failure, now) {
			p.counts.DeadLettered++
			p.notice("dead-lettering offset %d of %s: %v", r.Offset, p.cfg.Names.Source, err)
		}
	case !due.After(now) && due.UnixMilli() <= r.Timestamp: // it never lay ahead
		return false
	default:
		// Even if it is overdue, it must not overtake what was written meanwhile.
		p.schedule(r, nil, due, now)
	}
	return true
}

// schedule copies a record to a timer log. It reports false if it cannot, which
// halts the partition.
func (p *Partition) schedule(r *Record, failure *retrytopics.Failure, due, now time.Time) bool {
	scheduled := *r
	if due.Before(now.Add(-maxWait)) {
		due = now
	}
	scheduled.Due = max(due.Add(time.Millisecond-1).UnixMilli(), 1)
	if failure != nil {
		failure.Due = time.Time{}
	}
	if !p.writeCopy(timerFor(due.Sub(now)), &scheduled, failure, now) {
		return false
	}
	p.counts.Scheduled++
	return true
}

// timerFor returns the longest timer log that does not overshoot wait.
func timerFor(wait time.Duration) Log {
	i := len(timerDelays) - 1
	for i > 0 && timerDelays[i] > wait {
		i--
	}
	return timer(i)
}
