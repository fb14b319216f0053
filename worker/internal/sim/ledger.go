package sim

import (
	"slices"
	"strconv"
	"time"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

// A state is what an owner ought to know of one record.
type state struct {
	finished, succeeded, parked bool
	deaths, replayed            int           // its dead letters, and its replays that are finished
	scheduled                   time.Duration // when its header or its last deferral has it due, or zero

	last progress // after its last failure
	kept progress // after its last failure that called for a tier
}

type progress struct {
	attempts    int
	failed, due time.Duration // zero if it has not failed
}

// A ledger checks what reaches Kafka, and knows what has become durable there.
type ledger struct {
	w        *world
	byOffset map[int64]*record
	lastOf   map[string]int // each key's last record so far
	visible  int            // records in the source
	junk     bool           // a stranger has written to a side log

	durable     []state // at the snapshot of the last checkpoint that committed
	checkpoints int
	offsets     map[core.Log]int64 // committed, markers or not
	copied      []bool             // a checkpoint has put it in a tier or the hold log
	letters     []int
	outputs     []int
	covered     []bool // by the source's last commit
	called      []bool

	history []attempt
}

// An attempt is one call, as the dependency saw it.
type attempt struct {
	record *record
	at     time.Duration
	number int
}

func (l *ledger) init(w *world) {
	n := len(w.records)
	*l = ledger{
		w: w, byOffset: make(map[int64]*record, n), lastOf: map[string]int{}, offsets: map[core.Log]int64{},
		durable: make([]state, n), copied: make([]bool, n), letters: make([]int, n),
		outputs: make([]int, n), covered: make([]bool, n), called: make([]bool, n),
	}
	for i := range w.records {
		l.durable[i].scheduled = w.records[i].due
	}
}

func (l *ledger) produced(r *record) {
	r.index, r.previous = l.visible, -1
	if r.Key != nil {
		if i, ok := l.lastOf[string(r.Key)]; ok {
			r.previous = i
		}
		l.lastOf[string(r.Key)] = r.index
	}
	l.byOffset[r.Offset] = r
	l.visible++
}

// original returns the source record that a write is a copy or the output of,
// or nil for a marker.
func (l *ledger) original(w core.Write) *record {
	if w.Log == core.Output {
		offset, _ := strconv.ParseInt(string(w.Value), 10, 64)
		return l.byOffset[offset]
	}
	own, block, err := retrytopics.Split(w.Headers)
	if err == nil && !block.IsCopy() {
		return nil
	}
	r := l.byOffset[block.Origin.Offset]
	got := core.Record{Offset: block.Origin.Offset, Timestamp: block.Origin.Timestamp, Key: w.Key, Value: w.Value, Headers: own}
	if err != nil || r == nil || !same(&r.Record, &got) {
		l.w.fail(Faithful, "a write to %s is no true copy (%v): %+v", w.Log.Topic(names), err, got)
	}
	return r
}

// committed follows the instant at which a checkpoint becomes certain.
func (l *ledger) committed(cp *checkpoint, commits []core.Commit) {
	l.durable = cp.states
	l.checkpoints++
	for _, c := range commits {
		if l.offsets[c.Log] = c.Offset; c.Log == core.Control {
			l.w.operator.committed(c)
		}
	}
	for i, offset := range cp.written {
		id := cp.Writes[i].Log
		switch r := l.w.broker.log(id).from(offset)[0].copyOf; {
		case r == nil:
		case id == core.Output:
			if l.outputs[r.index]++; l.outputs[r.index] > 1 {
				l.w.fail(WrittenOnce, "%v has its output twice", r)
			}
		case id != core.DLQ:
			l.copied[r.index] = true
		default:
			if l.letters[r.index]++; l.letters[r.index] > l.durable[r.index].deaths {
				l.w.fail(WrittenOnce, "%v is dead-lettered twice", r)
			}
			l.w.operator.resolve(r, cp.Writes[i].Record)
		}
	}
	l.checkCovered(commits[0])
}

// checkCovered checks that each record which the source's commit passes over
// is finished, or has a copy that its own log's commit does not pass.
func (l *ledger) checkCovered(source core.Commit) {
	c, err := offsets.Parse(source.Offset, source.Metadata)
	if err != nil || source.Log != core.Source {
		l.w.fail(NoLoss, "the first commit is not one of the source (%v): %+v", err, source)
	}
	pending := make([]bool, l.visible)
	for _, side := range l.w.broker.logs {
		if side.id != core.Source && side.id != core.DLQ && side.id != core.Output {
			entries := side.from(l.offsets[side.id])
			for i := range entries {
				if e := &entries[i]; e.copyOf != nil && e.committed() {
					pending[e.copyOf.index] = true
				}
			}
		}
	}
	for i := range l.visible {
		r := &l.w.records[i]
		l.covered[i] = r.Offset < c.Next && !slices.Contains(c.Holes, r.Offset)
		if l.covered[i] && !l.durable[i].finished && !pending[i] && !l.w.config.AtMostOnce {
			l.w.fail(NoLoss, "a commit covers %v, which is neither finished nor copied", r)
		}
	}
}

func (l *ledger) firstUnfinished() *record {
	if i := slices.IndexFunc(l.durable, func(s state) bool { return !s.finished }); i >= 0 {
		return &l.w.records[i]
	}
	return nil
}

// checkLetters checks, at the end, that the DLQ has just the records given up,
// and the output just that of the successes.
func (l *ledger) checkLetters() {
	for i, s := range l.durable {
		if s.deaths != l.letters[i] {
			l.w.fail(WrittenOnce, "%v has %d dead letters, and was given up %d times", &l.w.records[i], l.letters[i], s.deaths)
		}
		if r := &l.w.records[i]; (s.succeeded && r.emits) != (l.outputs[i] > 0) {
			l.w.fail(WrittenOnce, "%v has %d outputs, and success is %t", r, l.outputs[i], s.succeeded)
		}
	}
}

func same(a, b *core.Record) bool {
	return a.Offset == b.Offset && a.Timestamp == b.Timestamp && sameBytes(a.Key, b.Key) && sameBytes(a.Value, b.Value) &&
		slices.EqualFunc(a.Headers, b.Headers, func(g, h retrytopics.Header) bool { return g.Key == h.Key && sameBytes(g.Value, h.Value) })
}

// sameBytes tells null from empty.
func sameBytes(a, b []byte) bool { return (a == nil) == (b == nil) && string(a) == string(b) }
