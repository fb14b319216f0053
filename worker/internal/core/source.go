package core

import (
	"time"

	"github.com/keyrail/keyrail/offsets"
)

// source is the state of the source log.
type source struct {
	input
	tracker *offsets.Tracker
	calls   int // in memory
	bytes   int // of those
	turn    bool
	stalled bool // a limit stopped the last admission
	claim   claim
	seen    time.Time // when the run in hand was first looked at, under a delay

	fed       int64 // bytes of all runs so far
	swept     int64 // fed, when calls were last detached
	lingering bool  // some could not be
}

// Lingering reports whether running calls keep earlier runs of the source alive.
func (p *Partition) Lingering() bool { return p.source.lingering }

func (p *Partition) feedSource(run Run) {
	s := &p.source
	// A few slow records must not each keep a fetch buffer alive, unseen by the
	// byte count. Those that outlive a span of runs get bytes of their own.
	if span := int64(p.limits.sourceBytes() / 16); s.fed-s.swept > span {
		s.lingering = false
		for _, c := range p.calls.all {
			switch {
			case c.pinned == 0 || c.pinned > s.swept:
			case c.running:
				s.lingering = true
			default:
				c.Detach()
				c.pinned = 0
			}
		}
		s.swept = s.fed
	}
	s.fed += int64(max(run.Bytes, 1))
	s.input, s.seen = input{run.Records, run.Next}, time.Time{}
	if p.cfg.AtMostOnce && !s.empty() {
		s.claim.wanted = run.Next
	}
	p.passSource()
}

// Expired answers a Read of the source whose offset lies below start, where
// the log now begins.
func (p *Partition) Expired(start int64) {
	s := &p.source
	progress := s.tracker.Progress()
	lost := max(start-progress.Next, 0)
	for _, hole := range progress.Holes {
		lost += int64(count(hole >= s.next && hole < start))
	}
	if lost > 0 {
		p.counts.Expired += lost
		p.notice("%d offsets of %s below %d were deleted before they were handled, and are lost; raise the topic's retention or add workers",
			lost, p.cfg.Names.Source, start)
	}
	p.feedSource(Run{Next: start})
}

// passSource tells the tracker how far the source has been read.
func (p *Partition) passSource() {
	if s := &p.source; s.empty() {
		s.tracker.Pass(s.next)
		s.next, p.hungry = s.tracker.Unread(), true
	}
}

// admitSource moves source records into memory or to the hold topic, as far
// as the limits allow.
//
// A serial partition stops at the first record that could run, and returns it
// if mayStart is set. Such a call has no key state unless it fails, since
// nothing else is admitted meanwhile.
func (p *Partition) admitSource(now time.Time, mayStart, othersReady bool) (start *Call) {
	s, serial := &p.source, p.serial()
	s.stalled = false
	for yield := false; !yield && !s.empty() && p.halt == nil && !p.sourceClosed(); {
		if !serial && p.ready.untried >= p.cfg.Lookahead || serial && p.cfg.Order == OrderPartition && s.calls > 0 {
			break
		}
		r := &s.records[0]
		if !s.tracker.Finished(r.Offset) {
			if p.outboxFull() || full(p.waitingKeys, p.limits.WaitingKeys) {
				break
			}
			if p.cfg.AtMostOnce && r.Offset >= s.claim.granted || p.cfg.Delay > 0 && p.delayed(r, now) {
				break
			}
			var id keyID
			var k *key
			keyed := p.keyed(r)
			if keyed && (!serial || len(p.keys) > 0) {
				id = p.idOf(r)
				k = p.keys[id]
			}
			if serial && othersReady && k != nil && !k.waiting && k.current.failure == nil {
				break // its queue is running, and would never empty if it were topped up
			}
			// Reading on past a draining key would outrun its handler.
			yield = serial && othersReady && k != nil && k.waiting && !k.stopped()

			switch {
			case p.cfg.Scheduled && len(r.Headers) > 0 && p.setAside(r, now):
				if p.halt != nil {
					return nil
				}
				s.tracker.Pass(r.Offset + 1)
			case k != nil && p.diverts(k):
				diverted := p.divertQueue(k, now) && p.writeHeld(k, r, nil, now)
				p.settle(k)
				if !diverted {
					return nil
				}
				s.tracker.Pass(r.Offset + 1)
			case !s.tracker.Fits(r.Offset) || full(s.bytes, p.limits.sourceBytes()):
				s.stalled = true
				return nil
			case serial && k == nil:
				if !mayStart {
					return nil
				}
				start, yield = p.sourceCall(r), true
			case !keyed:
				p.ready.push(p.sourceCall(r), 1)
			default:
				if k == nil {
					k = p.newKey(id)
				}
				c := p.sourceCall(r)
				c.key = k
				k.fresh.push(c)
				p.settle(k)
			}
		}
		s.records = s.records[1:]
		p.passSource()
	}
	return start
}

// Chain is a shortcut for a serial partition in which nothing waits. If it
// reports true, it has finished c as a success and made c the running call of
// the next source record. Otherwise it has changed nothing.
//
// It does none of the other work of Next and leaves c.Started as it is, so a
// caller uses it only for a moment at a time.
func (p *Partition) Chain(c *Call) bool {
	s, cfg := &p.source, &p.cfg
	plain := p.serial() && !cfg.AtMostOnce && !cfg.Scheduled && cfg.Delay == 0 && p.halt == nil && !p.control.inForce()
	if !plain || len(p.keys) > 0 || c.log != Source || c.failure != nil || c.probe || len(s.records) < 2 {
		return false
	}
	r := &s.records[0]
	if !s.tracker.Replace(c.slot, r.Offset) {
		return false
	}
	p.counts.Succeeded++
	bytes := r.memory()
	s.bytes += bytes - c.bytes
	c.Record, c.bytes, c.pinned = *r, bytes, s.fed
	s.records = s.records[1:]
	return true
}

func (p *Partition) sourceCall(r *Record) *Call {
	s := &p.source
	c := p.calls.get(Source, r)
	c.slot, c.pinned = s.tracker.Start(r.Offset), s.fed
	s.calls++
	s.bytes += c.bytes
	return c
}

// finishFresh marks a record from the source or a timer log as finished, and
// forgets it.
func (p *Partition) finishFresh(c *Call) {
	if c.log != Source {
		p.finishTimer(c)
		return
	}
	s := &p.source
	s.tracker.Finish(c.slot)
	s.calls--
	s.bytes -= c.bytes
	p.calls.put(c)
}

// divertQueue moves a key's queued source records to the hold topic. It
// reports false if one cannot go, which halts the partition.
func (p *Partition) divertQueue(k *key, now time.Time) bool {
	for k.fresh.len > 0 {
		if !p.writeHeld(k, &k.fresh.head.Record, k.fresh.head.failure, now) {
			return false
		}
		p.finishFresh(k.fresh.pop())
	}
	return true
}
