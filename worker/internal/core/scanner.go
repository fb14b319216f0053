package core

import "time"

// rewindPause is the least time between two rewinds of the scanner, so that
// keys which come free close together share one pass.
const rewindPause = 10 * time.Millisecond

// A scanner reads the hold log back for all the keys that are draining, like
// a lift that only goes up. A key boards where its unread records start, and
// alights at their end or when it has its quota. One that the scanner has
// passed waits for the next pass.
type scanner struct {
	input
	at      int64 // the pass has consumed nothing at or past it
	passEnd int64 // zero between passes

	behind   []ticket
	ahead    minHeap[ticket]
	boarded  []ticket
	riders   int
	rewindAt time.Time
}

type ride uint8

const (
	notRiding ride = iota
	booked
	riding
)

// A ticket is a key's entry in one of the scanner's lists.
type ticket struct {
	key    *key
	number uint32
	offset int64
}

func (t ticket) valid() bool          { return t.number == t.key.ticket }
func (t ticket) before(u ticket) bool { return t.offset < u.offset }

func (s *scanner) book(k *key) {
	k.ride = booked
	if t := (ticket{k, k.ticket, k.next}); s.at <= k.next && k.next < s.passEnd {
		s.ahead.push(t)
	} else {
		s.behind = append(s.behind, t)
	}
}

// board takes on the keys whose records may start at or before offset.
func (s *scanner) board(offset int64) {
	for len(s.ahead) > 0 && s.ahead[0].offset <= offset {
		if t := s.ahead.pop(); t.valid() {
			t.key.ride = riding
			s.boarded = append(s.boarded, t)
			s.riders++
		}
	}
}

func (s *scanner) alight(k *key) {
	s.riders -= count(k.ride == riding)
	k.ride = notRiding
	k.ticket++
}

// seek moves to offset, keeping the run in hand if offset lies in it.
func (s *scanner) seek(offset int64) {
	if offset < s.at || offset >= s.next {
		s.input = input{next: offset}
	}
	for !s.empty() && s.records[0].Offset < offset {
		s.records = s.records[1:]
	}
	s.at = offset
}

// scan reads held records back, as far as the limits allow.
func (p *Partition) scan(now time.Time) {
	h := &p.hold
	for p.halt == nil && p.findRider(now) {
		if h.position() >= h.passEnd {
			p.endPass()
			continue
		}
		if h.empty() {
			h.at, p.hungry = h.next, true
			return
		}
		if p.outboxFull() || full(h.bytes, p.limits.holdBytes()) {
			return
		}
		r := &h.records[0]
		h.board(r.Offset)
		h.records, h.at = h.records[1:], r.Offset+1
		if k := p.keys[idOf(r.Key)]; k != nil && k.ride == riding && r.Offset < k.end {
			p.readBack(k, r)
		}
	}
}

// findRider reports whether the scanner has a key to read for. With none on
// board it skips ahead to the next, or starts a new pass.
func (p *Partition) findRider(now time.Time) bool {
	h := &p.hold
	for h.riders == 0 {
		h.boarded = h.boarded[:0]
		if len(h.ahead) == 0 && !p.startPass(now) {
			return false
		}
		if first := h.ahead[0]; first.valid() {
			h.seek(first.offset)
			h.board(first.offset)
		} else {
			h.ahead.pop()
		}
	}
	return true
}

func (p *Partition) startPass(now time.Time) bool {
	h := &p.hold
	h.passEnd = 0
	if len(h.behind) == 0 {
		return false
	}
	for _, t := range h.behind {
		if t.offset < h.at {
			if now.Before(h.rewindAt) {
				p.wakeBy(h.rewindAt)
				return false
			}
			h.rewindAt = now.Add(rewindPause)
			break
		}
	}
	for _, t := range h.behind {
		h.ahead.push(t)
	}
	// A fixed end keeps a growing backlog from making the pass endless.
	h.behind, h.passEnd = h.behind[:0], h.end
	return true
}

func (p *Partition) endPass() {
	h := &p.hold
	end := h.passEnd
	h.board(end)
	h.passEnd = 0
	for _, t := range h.boarded {
		if k := t.key; t.valid() {
			if k.end <= end {
				p.notice("held records between offsets %d and %d of %s are gone; the topic must not be compacted or trimmed",
					k.next, k.end-1, p.cfg.Names.Hold())
			}
			k.next = min(end, k.end)
			h.alight(k)
			p.settle(k)
		}
	}
}

// readBack takes the next record of a key that is on board.
func (p *Partition) readBack(k *key, r *Record) {
	original, block, err := p.open(Hold, r)
	if err != nil && !p.reject(Hold, r.Offset, err) {
		return
	}
	if err == nil && block.IsCopy() {
		p.load(k, r.Offset, &original, spent(block))
	}
	k.next = r.Offset + 1
	if !k.unread() || k.loadedBytes > p.quota() {
		p.hold.alight(k)
	}
	p.settle(k)
}
