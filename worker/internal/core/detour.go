package core

import (
	"slices"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
)

// A detour is what stands ahead of all of a key's pending records: dead letters
// that are being replayed, and one that has parked the key.
//
// A replay stays in the control log until it is finished, and waits in memory
// between attempts. In a tier it could not keep its place ahead of the key's head.
type detour struct {
	active  *Call // ready, running or waiting for its next attempt
	replays queue // behind it
	unread  int   // admitted by an earlier owner, and yet to be read again

	parked      bool
	letter      int64 // the source offset of the record that parked the key
	parkedAt    int64 // its marker lies at or past this offset of the hold log
	parkedSince int64 // Unix milliseconds
}

func (d *detour) over() bool {
	return d.active == nil && d.replays.len == 0 && d.unread == 0 && !d.parked
}

func (k *key) parked() bool { return k.detour != nil && k.detour.parked }

// detoured returns the key's detour, new if need be. A settle must follow.
func (k *key) detoured() *detour {
	if k.detour == nil {
		k.detour = new(detour)
	}
	return k.detour
}

// replayKey returns the key whose order a replay keeps, or nil. It has one
// under any order, since an earlier order may have parked it.
func (p *Partition) replayKey(r *Record) *key {
	if r.Key == nil && p.cfg.Order != OrderPartition {
		return nil
	}
	return p.keyFor(p.idOf(r))
}

func (p *Partition) expectReplay(r *Record) {
	if k := p.replayKey(r); k != nil {
		k.detoured().unread++
		p.settle(k)
	}
}

// admitReplay takes the replay at an offset of the control log.
func (p *Partition) admitReplay(offset int64, original *Record, last retrytopics.Failure) {
	t := p.control.log
	c := p.calls.get(Control, original)
	c.Detach()
	c.tier, c.slot, c.key = t, t.tracker.Start(offset), p.replayKey(original)
	c.failure = &retrytopics.Failure{Replays: last.Replays + 1, First: last.First, Cause: retrytopics.CauseError, Error: last.Error}
	c.bytes += len(last.Error)
	t.bytes += c.bytes
	p.counts.Replayed++
	if c.key == nil {
		p.ready.push(c, 1)
		return
	}
	d := c.key.detoured()
	d.unread -= count(offset < t.recovered.Next)
	d.replays.push(c)
	p.settle(c.key)
}

// startReplay readies a key's next replay, once no call of the key is running.
func (p *Partition) startReplay(k *key) {
	if d := k.detour; d.active == nil && d.replays.len > 0 && (k.current == nil || !k.current.running) {
		d.active = d.replays.pop()
		p.ready.push(d.active, 1)
	}
}

// overtaken reports whether a call that was ready has a detour ahead of it.
func (c *Call) overtaken() bool { return c.key != nil && c.key.detour != nil && c.log != Control }

// stepAside puts an overtaken call back at the front of its key's queue.
func (p *Partition) stepAside(c *Call, now time.Time) {
	k := c.key
	switch k.current = nil; {
	case c.log == Source || c.log.isTimer():
		k.fresh.pushFront(c)
	case c.log == Hold:
		k.loaded.pushFront(c)
	default:
		k.due.pushFront(c)
	}
	p.makeRoom(k, now)
}

// makeRoom settles a key. If its replay waits for a retry, what stands behind that
// first goes back to Kafka: in memory it would take other keys' room.
func (p *Partition) makeRoom(k *key, now time.Time) {
	defer p.settle(k)
	if k.detour == nil || k.detour.active == nil {
		return
	}
	due := k.detour.active.failure.Due
	to := p.tierFor(due.Sub(now))
	if to == nil {
		return
	}
	if k.loaded.len == 0 || k.loaded.head.failure == nil { // attempts in place would be forgotten
		p.unload(k)
	}
	for k.due.len > 0 {
		f := k.due.head.failure
		f.Backoff, f.Due = f.Backoff+due.Sub(f.Due), due
		if !p.writeCopy(to.log, &k.due.head.Record, f, now) {
			return
		}
		p.finishTier(k.due.pop())
		k.heads++
		p.stirred = true
	}
}

// finishReplay marks a replay as finished and forgets it.
func (p *Partition) finishReplay(c *Call) {
	if c.key != nil {
		c.key.detour.active = nil
	}
	c.tier.tracker.Finish(c.slot)
	c.tier.bytes -= c.bytes
	p.calls.put(c)
}

// park finishes a call that has been dead-lettered, and makes its key wait.
func (p *Partition) park(c *Call, now time.Time) {
	k := c.key
	p.setParked(k, retrytopics.Park{Offset: c.Offset}, p.hold.end, now.UnixMilli())
	p.writePark(c.Key, retrytopics.Park{Offset: c.Offset}, now)
	p.retire(c)
	p.unload(k)
	p.divertQueue(k, now)
	p.settle(k)
}

// unpark lets a key go on if letter is the record that parked it. A settle must
// follow.
func (p *Partition) unpark(k *key, letter *Record, now time.Time) {
	if k.parked() && k.detour.letter == letter.Offset {
		lifted := retrytopics.Park{Offset: letter.Offset, Lifted: true}
		p.setParked(k, lifted, 0, 0)
		p.writePark(letter.Key, lifted, now)
	}
}

// setParked applies a park marker that lies at or past an offset of the hold
// log. A settle must follow.
func (p *Partition) setParked(k *key, marker retrytopics.Park, at, since int64) {
	d := k.detoured()
	p.hold.parked += count(!marker.Lifted) - count(d.parked)
	d.parked, d.letter, d.parkedAt, d.parkedSince = !marker.Lifted, marker.Offset, at, since
}

func (p *Partition) writePark(key []byte, marker retrytopics.Park, now time.Time) {
	p.outbox.add(Write{Log: Hold, Record: Record{
		Timestamp: now.UnixMilli(), Key: slices.Clone(key), Headers: retrytopics.Block{Park: &marker}.Append(nil),
	}})
}
