package sim

import "github.com/keyrail/keyrail/worker/internal/core"

// blocker returns the unfinished record that r has to wait for, or nil.
//
// A record that has a due time has left its place in the source. It waits for
// the records of its key that were written before that time, and holds up the
// others only while it runs or waits for a retry.
func (v *view) blocker(r *record) *record {
	switch {
	case v.w.mixedOrders || v.o.cfg.Order == core.OrderNone:
		return nil
	case v.o.cfg.Order == core.OrderPartition:
		if r.index > 0 && !v.states[r.index-1].finished {
			return &v.w.records[r.index-1]
		}
		return nil
	case r.Key == nil:
		return nil
	}
	mine := &v.states[r.index]
	for i := v.w.ledger.lastOf[string(r.Key)]; i >= 0; i = v.w.records[i].previous {
		other, s := &v.w.records[i], &v.states[i]
		switch {
		case i == r.index || s.finished:
		case v.running[i] || s.kept.due != 0 || v.tried[i] && s.last.due != 0:
			return other
		case s.scheduled != 0:
		case mine.scheduled == 0 && i < r.index, mine.scheduled != 0 && other.arrives < mine.scheduled:
			return other
		}
	}
	return nil
}
