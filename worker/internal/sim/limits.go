package sim

import (
	"slices"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
)

const (
	// What the core counts for the smallest and the largest record of any
	// scenario, and the most that a block and a release marker add to one.
	leastRecordBytes = 256
	mostRecordBytes  = leastRecordBytes + maxValueBytes + 170
	growthBytes      = 900

	// The longest that the hold log's scanner rests between two passes.
	scannerRest = 10 * ms
	// How much later than its due time a header may say a record is due.
	rounding = ms
)

// An allowance is the most memory that an owner has had a right to.
type allowance struct {
	core.Limits
	recoveredKeys, lookahead int
	nowInPlace, everInPlace  int
}

func (a *allowance) allow(l core.Limits) {
	a.Bytes, a.WaitingKeys = max(a.Bytes, l.Bytes), max(a.WaitingKeys, l.WaitingKeys)
}

func (v *view) setInPlace(r *record, inPlace bool) {
	if v.inPlace[r.index] == inPlace {
		return
	}
	if v.inPlace[r.index] = inPlace; inPlace {
		v.nowInPlace++
	} else {
		v.nowInPlace--
	}
	v.everInPlace = max(v.everInPlace, v.nowInPlace)
}

// checkMemory checks bounds that do not depend on the backlog. Limits stop only
// admission: each reserve can take one record too many, and each record that
// was admitted can still fail, grow by its headers and make its key wait.
func (v *view) checkMemory() {
	w, status := v.w, v.o.p.Status()

	reserves := len(w.broker.logs) + 1
	calls := v.Bytes*3/4/leastRecordBytes + reserves
	if most := v.Bytes*9/8 + reserves*mostRecordBytes + calls*growthBytes; status.BufferedBytes > most {
		w.fail(BoundedMemory, "owner %d buffers %d bytes on a budget of %d, which allows %d", v.o.id, status.BufferedBytes, v.Bytes, most)
	}

	if !slices.Contains(v.tried, true) {
		v.recoveredKeys = max(v.recoveredKeys, status.WaitingKeys)
	}
	admitted := v.lookahead + w.concurrency + v.everInPlace
	if w.config.Timers { // all that their reserve holds may come due together
		admitted += v.Bytes/8/leastRecordBytes + 1
	}
	if w.operated { // and so may replays
		admitted += v.Bytes/16/leastRecordBytes + 1
	}
	if most := max(v.WaitingKeys, v.recoveredKeys) + admitted; status.WaitingKeys > most {
		w.fail(BoundedMemory, "owner %d has %d keys waiting under a cap of %d, which allows %d", v.o.id, status.WaitingKeys, v.WaitingKeys, most)
	}
}

// checkIsolation checks that an owner which is waiting only for time to pass
// has nothing that it could run.
func (v *view) checkIsolation() {
	w, o := v.w, v.o
	if o.phase != working || len(o.calls) > 0 || o.awaitsRecords() || o.pending != nil || o.p.Pressing() || o.guard.Down() || w.mixedOrders {
		return
	}
	if !w.operator.quiet() {
		return
	}
	if wake := o.p.WakeAt(); !wake.IsZero() && wake.Sub(w.now()) <= scannerRest {
		return
	}
	if w.config.Delay > 0 && !o.p.WakeAt().IsZero() {
		return
	}
	// Records that wait in memory may fill a small budget for all.
	if w.tight() && v.nowInPlace > 0 {
		return
	}
	capped := o.p.Status().WaitingKeys >= w.limits.WaitingKeys
	for i := range w.ledger.visible {
		r, s := &w.records[i], &v.states[i]
		due := s.last.due
		if due != 0 { // a retry is put off for as long as a replay ahead of it
			due = max(due, w.operator.retried[string(r.Key)])
		}
		if s.finished || s.scheduled != 0 || v.blocker(r) != nil || v.detourOf(r) != nil || capped && !w.ledger.copied[i] && !v.tried[i] || v.mayWait(due) {
			continue
		}
		w.fail(Isolation, "owner %d is idle, and %v could run; %+v", o.id, r, o.p.Status())
	}
}

// mayWait reports whether a record has cause not to run yet. On a small budget
// a retry can be late, behind the one that fills its tier's reserve.
func (v *view) mayWait(due time.Duration) bool {
	return due != 0 && !v.o.p.WakeAt().IsZero() && (v.w.elapsed < due+rounding || v.w.tight())
}
