package sim

import (
	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

// replayOf returns the replay that a call of r would be, or nil.
func (v *view) replayOf(r *record) *command {
	for c := range v.replays { // for a deposed owner, it may not be the latest
		if c.record == r && c.pending(v.states) {
			return c
		}
	}
	if c := v.w.operator.latest[r.index]; c.pending(v.states) && v.states[r.index].finished {
		return c
	}
	return nil
}

// sameOrder reports whether two records wait for each other.
func (v *view) sameOrder(a, b *record) bool {
	order := v.o.cfg.Order
	return !v.w.mixedOrders && (order == core.OrderPartition || order == core.OrderKey && a.Key != nil && sameBytes(a.Key, b.Key))
}

// startedReplay checks a replay that starts now. It waits only for running calls
// and for earlier replays.
func (v *view) startedReplay(c *core.Call, replay *command) {
	w, r, id := v.w, replay.record, v.o.id
	for i, running := range v.running {
		if other := &w.records[i]; running && (other == r || v.sameOrder(r, other)) {
			w.fail(KeyOrder, "owner %d replays %v while %v is running", id, r, other)
		}
	}
	for _, earlier := range w.operator.commands {
		if earlier.offset < replay.offset && earlier.pending(v.states) && v.sameOrder(r, earlier.record) {
			w.fail(KeyOrder, "owner %d replays %v before %v", id, r, earlier.record)
		}
	}
	switch last := v.replays[replay]; {
	case c.Attempt() != last.attempts+1 || c.Replays() != replay.number:
		w.fail(Faithful, "owner %d has attempt %d of replay %d of %v, not %d of %d", id, c.Attempt(), c.Replays(), r, last.attempts+1, replay.number)
	case w.elapsed < last.due && !w.operator.mayRush(last):
		w.fail(NeverEarly, "owner %d replays %v, which is due at %v", id, r, last.due)
	default:
		v.replays[replay], v.running[r.index] = last, true
	}
}

// endedReplay is ended for a replay.
func (v *view) endedReplay(replay *command, o core.Outcome, fate core.Fate, next progress) {
	r, s := replay.record, &v.states[replay.record.index]
	v.setInPlace(r, fate == core.Retrying)
	v.w.operator.retried[string(r.Key)] = max(v.w.operator.retried[string(r.Key)], next.due)
	if v.replays[replay] = next; fate == core.Retrying || fate == core.Unfinished {
		return
	}
	s.replayed, s.parked = replay.number, s.parked && fate == core.DeadLettered
	s.last = progress{attempts: next.attempts}
	s.kept = s.last
	v.conclude(s, o, fate)
}

// checkPermitted checks that no command forbids a call that the core has just
// handed out. For a follower in a batch, that is well before its turn.
func (v *view) checkPermitted(c *core.Call) {
	switch w, r := v.w, v.w.ledger.byOffset[c.Offset]; {
	case r == nil || v.replayOf(r) != nil:
	case w.operator.holds():
		w.fail(Pauses, "owner %d runs %v during a pause", v.o.id, r)
	case v.detourOf(r) != nil:
		w.fail(KeyOrder, "owner %d runs %v while %v is parked or to be replayed", v.o.id, r, v.detourOf(r))
	}
}

// detourOf returns the record whose replay or parking r has to wait for, or nil.
func (v *view) detourOf(r *record) *record {
	op := &v.w.operator
	for _, c := range op.commands {
		if _, begun := v.replays[c]; c.pending(v.states) && v.sameOrder(r, c.record) && (begun || c.first || c.offset < op.seen.Next) {
			return c.record
		}
	}
	for i, s := range v.states {
		if c := op.latest[i]; s.parked && v.sameOrder(r, &v.w.records[i]) && (c == nil || c.kind != retrytopics.Skip) {
			return &v.w.records[i]
		}
	}
	return nil
}
