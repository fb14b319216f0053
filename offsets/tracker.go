// Package offsets tracks which records of a partition are finished when they
// finish out of order, and encodes that as a Kafka commit. It does no I/O.
//
// It serves the worker and its tools. An application needs only [Parse], and
// only to inspect a group's commits itself.
package offsets

import (
	"math/bits"
	"slices"
)

// Progress says which offsets of a partition are finished: all those below
// Next, apart from Holes.
type Progress struct {
	Next  int64
	Holes []int64 // ascending
}

// Offset returns the lowest unfinished offset, which is the one to commit.
func (p Progress) Offset() int64 {
	if len(p.Holes) > 0 {
		return p.Holes[0]
	}
	return p.Next
}

// Finished reports whether the record at offset is finished.
func (p Progress) Finished(offset int64) bool {
	_, hole := slices.BinarySearch(p.Holes, offset)
	return offset < p.Next && !hole
}

// A Slot stands for one unfinished offset in a [Tracker].
type Slot int32

// A node is a link in the ring of unfinished offsets. Node 0 is its anchor.
type node struct {
	offset     int64
	prev, next Slot
}

// A Tracker follows one partition as its records are read in order and finish
// in any order. Its operations take constant time, and it is not safe for
// concurrent use.
//
// A list of holes only gets shorter when one finishes, so a caller that asks
// [Tracker.Fits] before each [Tracker.Start] can always commit all of them.
type Tracker struct {
	nodes   []node
	free    Slot
	next    int64
	carried Slot // the first hole given to NewTracker that is yet to be read again
	size    int  // encoded bytes of the gaps between holes
	limit   int
}

// NewTracker returns a tracker that resumes from p. limit caps the encoded
// size of its holes; zero, or more than a commit can carry, means that much.
func NewTracker(p Progress, limit int) *Tracker {
	if limit <= 0 || limit > maxHoleBytes {
		limit = maxHoleBytes
	}
	t := &Tracker{nodes: make([]node, 1, 1+len(p.Holes)), next: p.Next, limit: limit}
	for _, offset := range p.Holes {
		t.push(offset)
	}
	t.carried = t.nodes[0].next
	return t
}

// Pass records that reading has reached offset: what lies below it and was
// not started, such as a transaction marker or a record that was compacted
// away, counts as finished.
func (t *Tracker) Pass(offset int64) {
	for t.carried != 0 && t.nodes[t.carried].offset < offset {
		gone := t.carried
		t.carried = t.nodes[gone].next
		t.Finish(gone)
	}
	t.next = max(t.next, offset)
}

// Finished reports whether the record just read at offset was finished before
// the tracker was made. It implies Pass(offset).
func (t *Tracker) Finished(offset int64) bool {
	t.Pass(offset)
	return offset < t.next && (t.carried == 0 || t.nodes[t.carried].offset != offset)
}

// Unread returns the lowest offset that is still to be read. A reader can skip
// to it, and must if the log is purged up to its commits.
func (t *Tracker) Unread() int64 {
	if t.carried != 0 {
		return t.nodes[t.carried].offset
	}
	return t.next
}

// Fits reports whether a commit has room for offset as a hole.
func (t *Tracker) Fits(offset int64) bool {
	return offset < t.next || t.size+t.gap(t.nodes[0].prev, offset) <= t.limit
}

// Crowded reports whether the holes take half their room or more.
func (t *Tracker) Crowded() bool { return 2*t.size >= t.limit }

// Start marks offset, for which Finished has just returned false, as
// unfinished until its slot is given to Finish.
func (t *Tracker) Start(offset int64) Slot {
	if offset < t.next {
		s := t.carried
		t.carried = t.nodes[s].next
		return s
	}
	t.next = offset + 1
	return t.push(offset)
}

// Finish marks a slot's offset as finished. The slot must not be used again.
func (t *Tracker) Finish(s Slot) {
	n := t.nodes[s]
	t.size -= t.gap(n.prev, n.offset)
	if n.next != 0 {
		after := t.nodes[n.next].offset
		t.size += t.gap(n.prev, after) - t.gap(s, after)
	}
	t.nodes[n.prev].next, t.nodes[n.next].prev = n.next, n.prev
	t.nodes[s].next, t.free = t.free, s
}

// Replace finishes a slot and starts offset, a record that has just been read,
// in its place. It does so only in the common case, and reports whether it did:
// the slot is the only one, and offset is new.
func (t *Tracker) Replace(s Slot, offset int64) bool {
	n := &t.nodes[s]
	if n.prev != 0 || n.next != 0 || offset < t.next {
		return false
	}
	n.offset, t.next = offset, offset+1
	return true
}

// FinishedBelow reports whether every offset below end is finished.
func (t *Tracker) FinishedBelow(end int64) bool { return t.nodes[0].next == 0 && t.next >= end }

// Progress returns a copy of the tracker's state.
func (t *Tracker) Progress() Progress {
	p := Progress{Next: t.next}
	for s := t.nodes[0].next; s != 0; s = t.nodes[s].next {
		p.Holes = append(p.Holes, t.nodes[s].offset)
	}
	return p
}

func (t *Tracker) push(offset int64) Slot {
	s := t.free
	if s != 0 {
		t.free = t.nodes[s].next
	} else {
		s = Slot(len(t.nodes))
		t.nodes = append(t.nodes, node{})
	}
	last := t.nodes[0].prev
	t.nodes[s] = node{offset: offset, prev: last}
	t.nodes[last].next, t.nodes[0].prev = s, s
	t.size += t.gap(last, offset)
	return s
}

// gap returns the bytes that a hole at offset takes when it follows prev. The
// first hole takes none: it is the commit's offset.
func (t *Tracker) gap(prev Slot, offset int64) int {
	if prev == 0 {
		return 0
	}
	return (bits.Len64(uint64(offset-t.nodes[prev].offset)) + 6) / 7
}
