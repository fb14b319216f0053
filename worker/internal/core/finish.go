package core

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
)

// A Verdict is how a call ended.
type Verdict uint8

// The verdicts.
const (
	Succeeded Verdict = iota
	Skipped
	Failed
	Permanent
	Unavailable // spends an attempt like Failed, unless a Guard excuses it
	Excused     // failed during an outage
	Cancelled   // cut short because the partition is stopping
	Shed        // skipped for its age
	Deferred    // to Outcome.Until, which needs Config.Timers
)

// An Outcome is the result of a call.
type Outcome struct {
	Verdict Verdict
	Error   string        // as retrytopics.ErrorText returns it
	After   time.Duration // the least wait before the next attempt
	Until   time.Time
	Outputs []Write // of a success, to be written with its offset
}

// A Fate is what became of a call's record.
type Fate uint8

// The fates.
const (
	Done Fate = iota
	Retrying
	DeadLettered
	GivenUp    // skipped under Config.SkipFailed
	Unfinished // left for the partition's next owner
)

// maxWait keeps a due time within what its header can hold.
const maxWait = 100 * 365 * 24 * time.Hour

// Finish takes the outcome of a call from Next. It returns what became of the
// record and, for a retry, the wait.
func (p *Partition) Finish(c *Call, o Outcome, now time.Time) (Fate, time.Duration) {
	p.stopRunning(c)
	switch o.Verdict {
	case Succeeded:
		p.counts.Succeeded++
		for i := range o.Outputs {
			p.outbox.add(o.Outputs[i])
		}
	case Shed:
		p.counts.Shed++
	case Deferred:
		if !p.schedule(&c.Record, c.failure, o.Until, now) {
			p.leave(c)
			return Unfinished, 0
		}
	case Skipped:
		p.counts.Skipped++
	case Cancelled:
		p.leave(c)
		return Unfinished, 0
	default:
		return p.fail(c, o, now)
	}
	if c.log == Control && c.key != nil {
		p.unpark(c.key, &c.Record, now)
	}
	p.done(c)
	return Done, 0
}

func (p *Partition) stopRunning(c *Call) {
	p.running--
	p.control.running -= count(c.log == Control)
	c.running = false
}

// done finishes a record and lets its key go on.
func (p *Partition) done(c *Call) {
	if k := p.retire(c); k != nil {
		p.settle(k)
	}
}

// retire marks a call's record as finished where it was read. It returns the
// call's key, if any, which needs settling.
func (p *Partition) retire(c *Call) *key {
	k := c.key
	switch {
	case c.log == Source || c.log.isTimer():
		p.finishFresh(c)
	case c.log == Hold:
		p.finishHeld(c)
		p.stirred = true
	case c.log == Control:
		p.finishReplay(c)
		p.stirred = true
		return k
	default:
		p.finishTier(c)
		p.stirred = true
	}
	if k != nil {
		k.current = nil
	}
	return k
}

// leave makes the later records of an unfinished call's key wait for it.
func (p *Partition) leave(c *Call) {
	if c.key == nil && p.keyed(&c.Record) {
		c.key = p.newKey(p.idOf(&c.Record))
		c.key.current = c
	}
}

func (p *Partition) fail(c *Call, o Outcome, now time.Time) (Fate, time.Duration) {
	p.leave(c)
	if c.failure == nil {
		c.failure = &retrytopics.Failure{First: now}
	}
	f := c.failure
	f.Error, f.Cause = o.Error, causes[o.Verdict]

	var delay time.Duration
	if o.Verdict != Excused {
		f.Attempts++
		var again bool
		if delay, again = p.cfg.Schedule.Delay(f.Attempts); !again || o.Verdict == Permanent {
			return p.giveUp(c, now), 0
		}
	}
	after := min(o.After, maxWait)
	wait := max(delay+p.jitter(c, delay), after)
	f.Backoff, f.Due = wait, now.Add(wait)

	to := p.tierFor(max(delay, after))
	if to == nil && o.Verdict == Excused && p.source.stalled && !p.ready.has(Untried) {
		// Memory is full of keys that have failed. Moving this one out lets the
		// source be read on, to a key that may show the dependency to be up.
		to = p.shortestTier()
	}
	if to == nil || c.log == Control {
		p.timers.push(c)
		p.wakeBy(f.Due)
		if k := c.key; k != nil && k.detour != nil {
			p.makeRoom(k, now)
		}
	} else if !p.moveToTier(c, to, now) {
		return Unfinished, 0
	}
	p.counts.Retried++
	return Retrying, wait
}

var causes = [...]retrytopics.Cause{
	Failed:      retrytopics.CauseError,
	Permanent:   retrytopics.CausePermanent,
	Unavailable: retrytopics.CauseUnavailable,
	Excused:     retrytopics.CauseOutage,
}

func (p *Partition) jitter(c *Call, delay time.Duration) time.Duration {
	bits := rand.NewPCG(p.cfg.Seed+uint64(c.failure.Attempts), uint64(c.Offset)).Uint64()
	return time.Duration(float64(bits>>11) / (1 << 53) * p.cfg.Schedule.Jitter() * float64(delay))
}

// moveToTier makes a failed record its key's head, with all that follows it in
// the hold topic.
func (p *Partition) moveToTier(c *Call, to *tier, now time.Time) bool {
	if !p.writeCopy(to.log, &c.Record, c.failure, now) {
		return false
	}
	keyed := p.keyed(&c.Record)
	k := p.retire(c)
	if keyed {
		k.heads++
		p.unload(k)
		p.divertQueue(k, now)
	}
	if k != nil {
		p.settle(k)
	}
	return true
}

func (p *Partition) giveUp(c *Call, now time.Time) Fate {
	c.failure.Due = time.Time{}
	switch {
	case p.cfg.DLQ:
		if !p.writeCopy(DLQ, &c.Record, c.failure, now) {
			return Unfinished
		}
		p.counts.DeadLettered++
		// A replay parks nothing anew: its key may have a head, which a tier
		// cannot keep for as long as an operator takes.
		if p.cfg.Park && c.log != Control && p.keyed(&c.Record) {
			p.park(c, now)
		} else {
			p.done(c)
		}
		return DeadLettered
	case p.cfg.SkipFailed:
		p.counts.Skipped++
		p.done(c)
		return GivenUp
	}
	p.Halt(fmt.Errorf("the record at offset %d cannot succeed and the route has no dead-letter topic; "+
		"fix the handler and restart the worker, give the route a dead-letter topic, set SkipFailed (--skip-failed), "+
		"or stop the group and pass over the record with keyrail seek --skip", c.Offset))
	return Unfinished
}
