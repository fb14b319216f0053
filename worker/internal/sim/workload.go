package sim

import (
	"fmt"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// A record is one committed record of the source, and how the handler treats it.
type record struct {
	core.Record
	arrives time.Duration
	due     time.Duration  // that its header gives, or zero
	script  []core.Outcome // of its next calls; those after them succeed
	emits   bool           // an output when it succeeds

	index    int
	previous int // the index of its key's record before it, or -1
}

func (r *record) String() string { return fmt.Sprintf("%.8q@%d", r.Key, r.Offset) }

// An outage is a time in which every call gets the same verdict.
type outage struct {
	from, to time.Duration
	verdict  core.Verdict
}

// produce appends the records from index i on to the source, each at its time,
// among aborted records, markers and the gaps that compaction leaves.
func (w *world) produce(i int) {
	source := w.broker.log(core.Source)
	for ; i < len(w.records) && w.records[i].arrives <= w.elapsed; i++ {
		r := &w.records[i]
		r.Offset = source.append(entry{Record: r.Record})
		w.ledger.produced(r)
		switch w.rng.IntN(16) {
		case 0:
			source.append(entry{Record: r.Record, txn: &txn{state: aborted}})
			source.append(entry{marker: true})
		case 1:
			source.append(entry{marker: true})
		case 2:
			source.end += pick[int64](w.rng, 1, 200)
		}
	}
	w.notifyReaders()
	if i < len(w.records) {
		w.after(w.records[i].arrives-w.elapsed, func() { w.produce(i) })
	}
}

// handle returns the outcome of a call that starts now, and how long it takes.
func (w *world) handle(r *record) (core.Outcome, time.Duration) {
	took := w.upTo(w.callTime)
	for _, o := range w.outages {
		if o.from <= w.elapsed && w.elapsed < o.to {
			return core.Outcome{Verdict: o.verdict, Error: "down"}, took
		}
	}
	if len(r.script) == 0 {
		return core.Outcome{Verdict: core.Succeeded}, took
	}
	next := r.script[0]
	r.script = r.script[1:]
	if next.Verdict == core.Deferred {
		next.Until, next.After = w.now().Add(next.After), 0
	}
	return next, took
}
