package core

import (
	"time"

	"github.com/keyrail/keyrail/retrytopics"
)

const (
	// A scheduled record waits in memory for less than farWait if there is room
	// to spare, and for less than nearWait if there is any.
	farWait, nearWait = 15 * time.Second, 3 * time.Second
	// Due times that are out of order by less than this count as in order.
	dueSlack = 100 * time.Millisecond
	// sightingPause is the least time between two listings of the source's end.
	sightingPause = 50 * time.Millisecond
)

// An agenda is the state of the timer logs. Their records hold up no key, so
// recovery does not read them, and memory has only those that are nearly due.
//
// One that is due joins its key like a source record, once the source has been
// admitted up to an end that was listed after that time.
type agenda struct {
	logs    []*tier
	waiting minHeap[appointment]
	bytes   int

	sightings []sighting // that the source has yet to reach
	sighted   time.Time  // when the last was asked for
	cleared   time.Time  // that of the last that the source has reached
	ask       askState
}

type appointment struct{ *Call }

func (a appointment) before(b appointment) bool {
	return a.Due < b.Due || a.Due == b.Due && a.Offset < b.Offset
}

// A sighting says that the source had not passed end at some time.
type sighting struct {
	at  time.Time
	end int64
}

type askState uint8

const (
	notAsking askState = iota
	toAsk
	asked
)

// WantsEnd reports, once, that the partition needs a call of SourceEnd.
func (p *Partition) WantsEnd() bool {
	if p.agenda.ask != toAsk {
		return false
	}
	p.agenda.ask = asked
	return true
}

// SourceEnd gives the source's high watermark, as listed no sooner than at.
func (p *Partition) SourceEnd(at time.Time, end int64) {
	a := &p.agenda
	a.sightings, a.sighted, a.ask = append(a.sightings, sighting{at, end}), at, notAsking
}

// admitTimer takes the ripe records of a timer log, as far as the limits allow.
func (p *Partition) admitTimer(t *tier, now time.Time) {
	a := &p.agenda
	for ; ; t.consume() {
		r, ok := p.peek(t, now, !full(a.bytes, p.limits.timerBytes()))
		if !ok {
			return
		}
		due := r.due
		wait := due.Sub(now)
		crowded := wait >= nearWait && (full(a.bytes, p.limits.timerBytes()/2) || t.tracker.Crowded())
		if wait < farWait {
			if due.Before(t.latest.Add(-dueSlack)) {
				t.mixedUntil = now.Add(farWait)
			}
			t.latest = later(t.latest, due)
		}
		switch {
		case wait >= farWait || crowded && now.Before(t.mixedUntil):
			if !p.writeCopy(timerFor(wait), &r.Record, spent(r.block), now) {
				return
			}
		case crowded:
			// While due times come in order, waiting here makes nothing late.
			t.readyAt = due.Add(-nearWait + time.Millisecond)
			p.wakeBy(t.readyAt)
			return
		default:
			c := p.calls.get(t.log, &r.Record)
			c.Detach()
			c.tier, c.slot, c.failure = t, t.tracker.Start(r.offset), spent(r.block)
			a.bytes += c.bytes
			a.waiting.push(appointment{c})
		}
	}
}

// spent returns the attempts that a record made before it was deferred, or nil.
func spent(b retrytopics.Block) *retrytopics.Failure {
	if b.Failure.Cause == "" {
		return nil
	}
	return new(b.Failure)
}

// keepAppointments lets the scheduled records that are due join their keys.
func (p *Partition) keepAppointments(now time.Time) {
	a := &p.agenda
	for len(a.sightings) > 0 && a.sightings[0].end <= p.source.position() {
		a.cleared, a.sightings = a.sightings[0].at, a.sightings[1:]
	}
	for len(a.waiting) > 0 && p.halt == nil {
		switch due := time.UnixMilli(a.waiting[0].Due); {
		case now.Before(due):
			p.wakeBy(due)
		case a.cleared.Before(due):
			p.sight(now)
		case !p.outboxFull() && !full(p.waitingKeys, p.limits.WaitingKeys):
			p.join(a.waiting.pop().Call, now)
			continue
		}
		return
	}
}

// sight asks for the source's end. It goes on asking while the source lags, so
// that the records which come due meanwhile do not each wait out the lag anew.
func (p *Partition) sight(now time.Time) {
	a := &p.agenda
	pause := sightingPause
	if len(a.sightings) > 0 {
		pause = max(pause, a.sighted.Sub(a.sightings[0].at)/8)
	}
	if next := a.sighted.Add(pause); now.Before(next) {
		p.wakeBy(next)
	} else if a.ask == notAsking {
		a.ask = toAsk
	}
}

// join puts a scheduled record at the end of its key's order.
func (p *Partition) join(c *Call, now time.Time) {
	if !p.keyed(&c.Record) {
		p.ready.push(c, 1)
		return
	}
	k := p.keyFor(p.idOf(&c.Record))
	c.key = k
	if k.fresh.push(c); p.diverts(k) {
		p.divertQueue(k, now)
	}
	p.settle(k)
}

func (p *Partition) finishTimer(c *Call) {
	c.tier.tracker.Finish(c.slot)
	p.agenda.bytes -= c.bytes
	p.stirred = true
	p.calls.put(c)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
