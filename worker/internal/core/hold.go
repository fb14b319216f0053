package core

import (
	"slices"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
)

// hold is the state of the hold log, where records wait behind their key's
// head. A release marker in the same log says that a key's held records are
// finished up to an offset.
type hold struct {
	scanner
	end      int64  // no acknowledged record lies at or past it
	keys     []*key // those that are holding
	draining int    // of them, those with no head
	parked   int    // and those that are parked
	held     int
	bytes    int   // of the records read back
	junkEnd  int64 // junk below it has been reported
}

// A backlog is a key's part of the hold log. It takes the same memory however
// long it is.
type backlog struct {
	// The key's records that are durable and not yet read back lie in
	// [next, end), and one of them is at end-1.
	next, end int64

	held        int // unfinished records
	unacked     int // of them, those whose checkpoint is not acknowledged
	loadedBytes int

	index    int32 // in hold.keys, from 1
	marker   int32 // in outbox.markers, from 1, if that one has the key's id
	draining bool

	ride   ride
	ticket uint32 // changes when a ride ends, which voids the scanner's entries
}

func (b *backlog) unread() bool { return b.next < b.end }

// trackBacklog is the part of settle for a key that waits or just did.
func (p *Partition) trackBacklog(k *key) {
	h, holding := &p.hold, k.holding()
	switch {
	case holding && k.index == 0:
		h.keys = append(h.keys, k)
		k.index = int32(len(h.keys))
	case !holding && k.index != 0:
		last := h.keys[len(h.keys)-1]
		h.keys[k.index-1], last.index = last, k.index
		h.keys, k.index = h.keys[:len(h.keys)-1], 0
		h.setHeld(k, 0)
	}
	draining := holding && !k.stopped()
	h.draining += count(draining) - count(k.draining)
	k.draining = draining
	if draining && k.unread() && k.ride == notRiding && !p.recovering && k.loadedBytes <= p.quota()/2 {
		h.book(k)
		p.stirred = true
	}
}

func (h *hold) setHeld(k *key, n int) {
	h.held += n - k.held
	k.held = n
}

// quota returns the bytes that one key may have read back. It keeps a long
// backlog from filling the reserve, which would stop the scanner for all.
func (p *Partition) quota() int {
	reserve := p.limits.holdBytes()
	return max(reserve/max(p.hold.draining, 2), min(reserve/4, 16<<10))
}

// commitOffset returns an offset below which no held record is unfinished and
// no park marker is in force.
func (h *hold) commitOffset() int64 {
	low := h.end
	for _, k := range h.keys {
		if k.parked() {
			low = min(low, k.detour.parkedAt)
		}
		switch {
		case k.current != nil && k.current.log == Hold:
			low = min(low, k.current.held)
		case k.loaded.len > 0:
			low = min(low, k.loaded.head.held)
		case k.unread():
			low = min(low, k.next)
		}
	}
	return low
}

// writeHeld copies a source record to the end of its key's backlog. It reports
// false if it cannot, which halts the partition.
func (p *Partition) writeHeld(k *key, r *Record, spent *retrytopics.Failure, now time.Time) bool {
	if spent != nil {
		spent.Due = time.Time{} // it has passed
	}
	if !p.writeCopy(Hold, r, spent, now) {
		return false
	}
	p.outbox.writes[len(p.outbox.writes)-1].key = k
	p.outbox.hurried = p.outbox.hurried || !k.stopped()
	k.unacked++
	p.hold.setHeld(k, k.held+1)
	p.counts.Held++
	return true
}

// extend adds the durable record at offset to a backlog.
func (b *backlog) extend(offset int64) {
	if !b.unread() {
		b.next = offset
	}
	b.end = offset + 1
}

func (p *Partition) load(k *key, offset int64, original *Record, spent *retrytopics.Failure) {
	c := p.calls.get(Hold, original)
	c.Detach()
	c.key, c.held, c.failure = k, offset, spent
	k.loaded.push(c)
	k.loadedBytes += c.bytes
	p.hold.bytes += c.bytes
}

func (p *Partition) dropLoaded(c *Call) {
	c.key.loadedBytes -= c.bytes
	p.hold.bytes -= c.bytes
	p.calls.put(c)
}

// unload frees what was read back for a key that has a new head.
func (p *Partition) unload(k *key) {
	p.hold.alight(k)
	if k.loaded.len > 0 {
		k.next = k.loaded.head.held
	}
	for k.loaded.len > 0 {
		p.dropLoaded(k.loaded.pop())
	}
}

// A marker is a release marker that the next checkpoint writes. One covers all
// that its key finished since the last snapshot.
type marker struct {
	id     keyID
	key    []byte
	offset int64
}

// finishHeld marks a held record as finished and forgets it.
func (p *Partition) finishHeld(c *Call) {
	k, o := c.key, &p.outbox
	if k.marker == 0 || int(k.marker) > len(o.markers) || o.markers[k.marker-1].id != k.id {
		o.markers = append(o.markers, marker{id: k.id, key: slices.Clone(c.Key)})
		o.bytes += len(c.Key) + recordOverhead
		k.marker = int32(len(o.markers))
	}
	o.markers[k.marker-1].offset = c.held
	p.hold.setHeld(k, max(k.held-1, 0))
	p.dropLoaded(c)
}

// writeMarkers ends a snapshot's writes with its release markers. Coming last,
// each can say how many of its key's records above it are unfinished.
func (p *Partition) writeMarkers(now time.Time) {
	o := &p.outbox
	for _, m := range o.markers {
		release := retrytopics.Release{Offset: m.offset}
		if k := p.keys[m.id]; k != nil {
			release.Held = k.held
		}
		o.writes = append(o.writes, Write{Log: Hold, Record: Record{
			Timestamp: now.UnixMilli(),
			Key:       m.key,
			Headers:   retrytopics.Block{Release: &release}.Append(nil),
		}})
	}
	o.markers = nil
}
