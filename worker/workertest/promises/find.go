package promises

import "slices"

func (l *Ledger) findLosses(ln lane, found *Violation) {
	for _, id := range ln.records {
		if !l.records[id].finished {
			found.addf("%v never finished", l.position(id))
		}
	}
}

func (l *Ledger) findInventions(found *Violation) {
	for id, r := range l.records {
		if !r.produced {
			found.addf("%v was never produced", l.position(int32(id)))
		}
	}
}

func (l *Ledger) findOvertaking(ln lane, found *Violation) {
	if len(ln.records) == 1 {
		return
	}
	settled := slices.Repeat([]step{never}, len(ln.records))
	for _, v := range ln.visits {
		if l.settles(v) {
			settled[v.place] = min(settled[v.place], v.end)
		}
	}
	open := 0 // the place of the first record that is not settled yet
	for _, v := range ln.visits {
		for open < len(settled) && settled[open] < v.start {
			open++
		}
		if v.place > open {
			found.addf("%v started before %v was finished", l.position(v.record), l.position(ln.records[open]))
		}
	}
}

func (l *Ledger) findOverlaps(ln lane, found *Violation) {
	var longest *call // of the calls so far, the one that ends last
	for _, v := range ln.visits {
		if longest != nil && longest.end > v.start {
			found.addf("%v started during a call for %v", l.position(v.record), l.position(longest.record))
		}
		excused := l.faultsBefore(v.end) > l.faultsBefore(v.start)
		if !excused && (longest == nil || v.end > longest.end) {
			longest = v.call
		}
	}
}

func (l *Ledger) findRepeats(ln lane, found *Violation) {
	for _, v := range ln.visits {
		if l.repeats(v) {
			found.addf("%v ran again, as attempt %d after attempt %d", l.position(v.record), v.attempt, v.previous.attempt)
		}
	}
}

func (l *Ledger) findBrokenRewinds(ln lane, found *Violation) {
	rewinds, furthest := 0, 0
	for i := 1; i < len(ln.visits); i++ {
		from, to := ln.visits[i-1], ln.visits[i]
		furthest = max(furthest, from.place)
		switch {
		case to.previous != nil && to.place < from.place, to.place == from.place && l.repeats(to):
			if rewinds++; rewinds > l.faultsBefore(to.start) {
				found.addf("%v ran again with no fault to explain it", l.position(to.record))
			}
		case rewinds == 0 || to.place <= from.place:
			// The first way forward is a matter of key order.
		case to.place > from.place+1:
			found.addf("%v ran again, and then %v, leaving a gap", l.position(from.record), l.position(to.record))
		case !l.settles(from):
			found.addf("%v was unfinished after a rewind when %v started", l.position(from.record), l.position(to.record))
		}
	}
	if rewinds == 0 {
		return
	}
	if last := ln.visits[len(ln.visits)-1]; last.place < furthest {
		found.addf("%v ran again after %v, which did not", l.position(last.record), l.position(ln.records[furthest]))
	}
}

func (l *Ledger) findWrongDeadLetters(ln lane, found *Violation) {
	var earned map[int32]bool
	for _, v := range ln.visits {
		if v.last && v.gaveUp() {
			if earned == nil {
				earned = make(map[int32]bool)
			}
			earned[v.record] = true
		}
	}
	for _, id := range ln.records {
		switch n := l.records[id].deadLetters; {
		case n > 1:
			found.addf("%v has %d dead letters", l.position(id), n)
		case n == 1 && !earned[id]:
			found.addf("%v has a dead letter, but its last call did not give up", l.position(id))
		}
	}
}

func (l *Ledger) findEarlyRetries(ln lane, found *Violation) {
	for _, v := range ln.visits {
		// An attempt whose number did not rise follows a failure that was
		// not counted, or that no checkpoint covered.
		if p := v.previous; p != nil && p.outcome == failed && v.attempt > p.attempt && v.startedAt < p.due {
			found.addf("attempt %d of %v started %v early", v.attempt, l.position(v.record), p.due-v.startedAt)
		}
	}
}

func (l *Ledger) faultsBefore(s step) int {
	n, _ := slices.BinarySearch(l.faults, s)
	return n
}
