package sim

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/keyrail/keyrail/offsets"
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

// An operator replays and skips dead letters, pauses and resumes the partition,
// and hurries its retries, at random.
type operator struct {
	w        *world
	commands []*command
	latest   map[int]*command         // the last that resolved a letter, by its record's index
	retried  map[string]time.Duration // by key, the latest that a replay has been due
	pause    *command                 // or drain, until the next resume
	rush     *command                 // the last retry-now
	rushedTo time.Duration            // no retry-now can reach a failure after it
	seen     offsets.Commit           // the control log's last commit
}

type command struct {
	kind   retrytopics.Command
	offset int64
	record *record
	number int  // which replay of its record it is, from 1
	first  bool // it was sent during a pause, so nothing may overtake it
}

// drawOperator gives some scenarios an operator, and more for one to do.
func drawOperator(rng *rand.Rand, s *scenario) {
	cfg := &s.config
	if s.operated = cfg.DLQ && rng.IntN(3) == 0; !s.operated {
		return
	}
	cfg.Park = cfg.Tiers && cfg.Order == core.OrderKey && rng.IntN(2) == 0
	for i := range s.records {
		if r := &s.records[i]; rng.IntN(pick(rng, 3, 12)) == 0 {
			r.script = slices.Concat([]core.Outcome{{Verdict: core.Permanent}}, r.script, drawScript(rng))
		}
	}
}

func (op *operator) init(w *world) {
	if op.w, op.latest, op.retried = w, map[int]*command{}, map[string]time.Duration{}; !w.operated {
		return
	}
	for range pick(w.rng, 0, 1, 3) {
		w.after(op.delay(), func() {
			op.pause = op.send(&command{kind: pick(w.rng, retrytopics.Pause, retrytopics.Pause, retrytopics.Drain)}, core.Record{}, retrytopics.Block{})
			w.after(2*op.delay(), func() {
				op.pause = nil
				op.send(&command{kind: retrytopics.Resume}, core.Record{}, retrytopics.Block{})
			})
		})
	}
	for range pick(w.rng, 0, 0, 1, 2) {
		w.after(op.delay(), func() {
			op.rush, op.rushedTo = op.send(&command{kind: retrytopics.RetryNow}, core.Record{}, retrytopics.Block{}), maxDuration
		})
	}
}

const maxDuration = time.Duration(1<<63 - 1)

func (op *operator) delay() time.Duration {
	return op.w.upTo(pick(op.w.rng, 5*ms, time.Second, 5*time.Second))
}

// resolve follows the commit of a dead letter.
func (op *operator) resolve(r *record, letter core.Record) {
	w := op.w
	if !w.operated || !w.config.Park && w.oneIn(4) {
		return
	}
	w.after(op.delay(), func() {
		own, block, _ := retrytopics.Split(letter.Headers)
		c := &command{kind: retrytopics.Replay, record: r, number: block.Failure.Replays + 1, first: op.holds()}
		if letter.Headers = own; w.oneIn(4) {
			c.kind, letter = retrytopics.Skip, core.Record{Key: letter.Key}
		}
		op.latest[r.index] = op.send(c, letter, block)
	})
}

// send writes a command, alone or in a transaction, perhaps after one that is aborted.
func (op *operator) send(c *command, r core.Record, block retrytopics.Block) *command {
	w, l := op.w, op.w.broker.log(core.Control)
	block.Command = c.kind
	r.Timestamp, r.Headers = w.now().UnixMilli(), block.Append(r.Headers)
	if w.oneIn(8) {
		l.append(entry{Record: r, txn: &txn{state: aborted}})
		l.append(entry{marker: true})
	}
	if c.offset = l.append(entry{Record: r}); w.oneIn(2) {
		l.append(entry{marker: true})
	}
	w.logf("the operator sends %s %v at %d", c.kind, c.record, c.offset)
	op.commands = append(op.commands, c)
	w.notifyReaders()
	return c
}

// committed checks a commit of the control log.
func (op *operator) committed(commit core.Commit) {
	w := op.w
	op.seen, _ = offsets.Parse(commit.Offset, commit.Metadata)
	for _, c := range op.commands {
		if op.seen.Finished(c.offset) && c.pending(w.ledger.durable) {
			w.fail(NoLoss, "a commit covers the replay of %v, which is not finished", c.record)
		}
	}
	if op.rush != nil && op.seen.Next > op.rush.offset {
		op.rushedTo = min(op.rushedTo, w.elapsed)
	}
}

// holds reports whether a commit has shown that the pause in force is obeyed.
func (op *operator) holds() bool {
	return op.pause != nil && op.pause.kind == retrytopics.Pause && op.seen.Next > op.pause.offset && op.seen.Still
}

// quiet reports whether the partition is known to have taken up all commands,
// and is not to be paused.
func (op *operator) quiet() bool {
	return op.pause == nil && (len(op.commands) == 0 || op.seen.Next > op.commands[len(op.commands)-1].offset)
}

// mayRush reports whether a retry-now may have made a failure's retry due.
func (op *operator) mayRush(p progress) bool { return op.rush != nil && p.failed <= op.rushedTo }

// pending reports whether c is a replay that states do not have finished.
func (c *command) pending(states []state) bool {
	return c != nil && c.kind == retrytopics.Replay && states[c.record.index].replayed < c.number
}
