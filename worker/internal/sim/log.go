package sim

import (
	"cmp"
	"slices"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// A log is one topic-partition.
type log struct {
	id         core.Log
	start, end int64 // end is the high watermark
	entries    []entry
	open       []openTxn // those with records here and no marker yet, oldest first
}

// An entry is a record or a transaction's marker.
type entry struct {
	core.Record
	txn    *txn // nil outside a transaction
	marker bool
	copyOf *record // nil unless it is a copy of a source record
}

type openTxn struct {
	txn   *txn
	first int64
}

func (e *entry) committed() bool { return !e.marker && (e.txn == nil || e.txn.state == committed) }

func (l *log) String() string {
	if l.id == core.Output {
		return "output"
	}
	return l.id.Topic(names)
}

func (l *log) append(e entry) int64 {
	e.Offset = l.end
	l.entries = append(l.entries, e)
	l.end++
	return e.Offset
}

// lastStable returns the offset up to which a read_committed reader sees.
func (l *log) lastStable() int64 {
	if len(l.open) > 0 {
		return l.open[0].first
	}
	return l.end
}

// from returns the entries at and past offset.
func (l *log) from(offset int64) []entry {
	i, _ := slices.BinarySearchFunc(l.entries, offset, func(e entry, offset int64) int { return cmp.Compare(e.Offset, offset) })
	return l.entries[i:]
}

// read returns a run over at most n entries, from an offset below the last
// stable one. Like a fetch, it takes no notice of where the reader means to stop.
func (l *log) read(from int64, n int) core.Run {
	run := core.Run{Next: l.lastStable()}
	entries := l.from(from)
	for i := 0; i < len(entries) && entries[i].Offset < run.Next; i++ {
		e := &entries[i]
		if e.committed() {
			run.Records = append(run.Records, e.Record)
			run.Bytes += len(e.Key) + len(e.Value)
		}
		if i == n-1 {
			run.Next = e.Offset + 1
		}
	}
	return run
}

func (l *log) purge(offset int64) {
	l.start = max(l.start, offset)
	l.entries = l.from(l.start)
}
