package core

import (
	"errors"
	"fmt"
	"time"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/retrytopics"
)

// A tier is the state of one retry, timer or control log. Its records all wait the same
// time, so they become ready in offset order and only the first needs watching.
type tier struct {
	input
	log     Log
	tracker *offsets.Tracker
	end     int64     // no acknowledged record lies at or past it
	readyAt time.Time // of the first unread record, once known
	rushEnd int64     // the last retry-now reaches no record at or past it
	bytes   int

	retired    bool // left by an earlier schedule: read, but not written
	recovering bool
	recovered  offsets.Progress

	// Of a timer log: the latest due time that it has brought near, and until
	// when its due times count as out of order.
	latest, mixedUntil time.Time
}

func (t *tier) delay() time.Duration { return t.log.delay() }

// timed yields the control log, the tiers and then the timer logs.
func (p *Partition) timed(yield func(*tier) bool) {
	if p.control.log != nil && !yield(p.control.log) {
		return
	}
	for _, logs := range [...][]*tier{p.tiers, p.agenda.logs} {
		for _, t := range logs {
			if !yield(t) {
				return
			}
		}
	}
}

func (p *Partition) tier(log Log) *tier {
	for t := range p.timed {
		if t.log == log {
			return t
		}
	}
	panic(fmt.Sprintf("core: no tier %v", time.Duration(log)))
}

// tierFor returns the longest tier that does not overshoot wait, or nil.
func (p *Partition) tierFor(wait time.Duration) (best *tier) {
	for _, t := range p.tiers {
		if !t.retired && t.delay() <= wait {
			best = t
		}
	}
	return best
}

func (p *Partition) shortestTier() *tier {
	for _, t := range p.tiers {
		if !t.retired {
			return t
		}
	}
	return nil
}

// A ripe record has waited out its time in a tier or a timer log.
type ripe struct {
	Record             // as it stands in the source
	offset       int64 // in its log
	block        retrytopics.Block
	written, due time.Time
}

// peek returns a log's first unread record if it is ripe and there is room for
// it, which for memory the caller says. consume must follow once it is taken.
func (p *Partition) peek(t *tier, now time.Time, room bool) (r ripe, ok bool) {
	for ; !t.empty(); t.consume() {
		stored := &t.records[0]
		if t.tracker.Finished(stored.Offset) {
			continue
		}
		if now.Before(t.readyAt) {
			p.wakeBy(t.readyAt)
			return r, false
		}
		if !room || p.halt != nil || p.outboxFull() || !t.tracker.Fits(stored.Offset) {
			return r, false
		}
		var err error
		if r.Record, r.block, err = p.open(t.log, stored); err != nil {
			if !p.reject(t.log, stored.Offset, err) {
				return r, false
			}
			continue
		}
		if stored.Offset < t.rushEnd {
			p.hasten(&r.block.Failure, now)
		}
		if r.offset, r.due = stored.Offset, r.block.Failure.Due; t.log.isTimer() {
			r.due = time.UnixMilli(r.Due)
		}
		// A stamp from the future must not hold up the records behind it.
		if r.written = time.UnixMilli(stored.Timestamp); r.written.After(now) {
			r.written = now
		} else if t.readyAt = earlier(r.written.Add(t.delay()), r.due); now.Before(t.readyAt) {
			p.wakeBy(t.readyAt)
			return r, false
		}
		return r, true
	}
	p.passTier(t)
	return r, false
}

// passTier follows the last record of a run.
func (p *Partition) passTier(t *tier) {
	t.tracker.Pass(t.next)
	t.next = t.tracker.Unread() // what lies below it may be purged at any time
	p.hungry = p.hungry || t.next < t.end
}

func (t *tier) consume() { t.records, t.readyAt = t.records[1:], time.Time{} }

// admitTier takes the ripe records of a tier, as far as the limits allow.
func (p *Partition) admitTier(t *tier, now time.Time) {
	for ; ; t.consume() {
		r, ok := p.peek(t, now, !full(t.bytes, p.limits.tierBytes()/len(p.tiers)))
		if !ok {
			return
		}
		// Jitter is waited out in memory: even if such records fill the reserve,
		// they are all due before those behind them have used up their own.
		jitter := time.Duration(float64(t.delay())*p.cfg.Schedule.Jitter()) + 2*time.Millisecond
		if to := p.tierFor(r.due.Sub(now)); to == nil || r.due.Sub(r.written) <= t.delay()+jitter {
			p.timers.push(p.tierCall(t, r.offset, &r.Record, r.block.Failure))
		} else if !p.writeCopy(to.log, &r.Record, &r.block.Failure, now) {
			return
		}
	}
}

func (p *Partition) tierCall(t *tier, offset int64, original *Record, failure retrytopics.Failure) *Call {
	c := p.calls.get(t.log, original)
	c.Detach()
	c.tier, c.slot, c.failure = t, t.tracker.Start(offset), &failure
	c.bytes += len(failure.Error)
	t.bytes += c.bytes
	if p.keyed(original) {
		k := p.keyFor(idOf(original.Key))
		k.headsRead++
		k.heads = max(k.heads, k.headsRead) // more only if someone else wrote it
		c.key = k
		p.settle(k)
	}
	return c
}

// finishTier marks a tier record as finished and forgets it.
func (p *Partition) finishTier(c *Call) {
	c.tier.tracker.Finish(c.slot)
	c.tier.bytes -= c.bytes
	if k := c.key; k != nil {
		k.heads--
		k.headsRead--
	}
	p.calls.put(c)
}

// open checks a record of a side topic, and returns it as it
// stood in the source.
func (p *Partition) open(log Log, r *Record) (Record, retrytopics.Block, error) {
	own, b, err := retrytopics.Split(r.Headers)
	switch {
	case err != nil:
	case (log == Control) != (b.Command != "" && b.Resolved == nil):
		err = errors.New("it belongs in another kind of topic")
	case log == Hold && (r.Key == nil || b.Resolved != nil || !b.Failure.Due.IsZero()):
		err = errors.New("it is neither a held record nor a marker")
	case log > Source && b.Failure.Due.IsZero(), log.isTimer() && b.Origin.Due <= 0:
		err = errors.New("it has no due time")
	case b.Origin.Topic != "" && (b.Origin.Topic != p.cfg.Names.Source || b.Origin.Partition != p.cfg.Partition):
		err = errors.New("it comes from another partition")
	}
	return Record{b.Origin.Offset, b.Origin.Timestamp, r.Key, r.Value, own, b.Origin.Due}, b, err
}

// reject deals with a record that open refused. It reports whether the record
// is junk, to be passed over; if not, the partition has halted.
func (p *Partition) reject(log Log, offset int64, why error) bool {
	topic := log.Topic(p.cfg.Names)
	if errors.Is(why, retrytopics.ErrNewerFormat) {
		p.Halt(fmt.Errorf("cannot read offset %d of %s: %w; upgrade this worker", offset, topic, why))
		return false
	}
	if log == Hold { // which is read many times over
		if offset < p.hold.junkEnd {
			return true
		}
		p.hold.junkEnd = offset + 1
	}
	p.counts.Junk++
	p.notice("passing over offset %d of %s: %v; only keyrail may write to this topic", offset, topic, why)
	return true
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
