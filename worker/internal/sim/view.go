package sim

import (
	"slices"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// A view checks the calls of one owner. It starts from the last checkpoint, so
// the owner must run just what that left unfinished, in order and on time.
type view struct {
	w       *world
	o       *owner
	resumed bool // from a checkpoint
	tiers   []time.Duration

	states   []state
	running  []bool
	tried    []bool                // by this owner, which then knows its last failure
	inPlace  []bool                // it has failed, and has had to stay in memory
	replays  map[*command]progress // those that it has begun
	hopeless bool                  // a record has failed for good, with nowhere to go

	allowance
}

func (l *ledger) resume(o *owner) *view {
	n := len(l.durable)
	v := &view{
		w: l.w, o: o, resumed: l.checkpoints > 0, states: slices.Clone(l.durable),
		running: make([]bool, n), tried: make([]bool, n), inPlace: make([]bool, n), replays: map[*command]progress{},
	}
	if o.cfg.Tiers && o.cfg.Order != core.OrderPartition {
		v.tiers = o.cfg.Schedule.Tiers()
	}
	for i, covered := range l.covered {
		// What an earlier owner committed and did not get to is lost.
		v.states[i].finished = v.states[i].finished || covered && o.cfg.AtMostOnce
	}
	v.lookahead = o.cfg.Lookahead
	v.allow(l.w.limits)
	return v
}

func (v *view) snapshot() []state { return slices.Clone(v.states) }

// started checks a call that starts now, and returns its record.
func (v *view) started(c *core.Call) *record {
	w, id := v.w, v.o.id
	r := w.ledger.byOffset[c.Offset]
	if r == nil {
		w.fail(Faithful, "owner %d runs offset %d, which is no committed record", id, c.Offset)
		return nil
	}
	w.logf("owner %d starts attempt %d of %v", id, c.Attempt(), r)
	w.ledger.history = append(w.ledger.history, attempt{r, w.elapsed, c.Attempt()})
	v.checkIntact(r, &c.Record)

	if replay := v.replayOf(r); replay != nil {
		v.startedReplay(c, replay)
		return r
	}
	s, spent := &v.states[r.index], c.Attempt()-1
	least := s.kept
	if v.tried[r.index] {
		least = s.last
	}
	if w.operator.mayRush(least) {
		least.due = 0
	}
	due := max(least.due, s.scheduled, r.arrives+w.config.Delay)
	switch {
	case w.config.AtMostOnce && (w.ledger.called[r.index] || !w.ledger.covered[r.index]):
		w.fail(AtMostOnce, "owner %d runs %v, which has run or is not committed", id, r)
	case s.finished && v.tried[r.index]:
		w.fail(NoRepeats, "owner %d runs %v, which it has finished", id, r)
	case s.finished:
		w.fail(Rewind, "owner %d runs %v, which a checkpoint has finished", id, r)
	case v.running[r.index]:
		w.fail(KeyOrder, "owner %d runs %v twice at once", id, r)
	case v.blocker(r) != nil:
		w.fail(KeyOrder, "owner %d runs %v before %v is finished", id, r, v.blocker(r))
	case c.Replays() != s.replayed:
		w.fail(Faithful, "owner %d counts %d replays of %v, not %d", id, c.Replays(), r, s.replayed)
	case w.elapsed < due:
		w.fail(NeverEarly, "owner %d runs %v, which is due at %v", id, r, due)
	case spent < least.attempts || spent > s.last.attempts:
		w.fail(Faithful, "owner %d counts %d spent attempts of %v, not %d to %d", id, spent, r, least.attempts, s.last.attempts)
	}
	s.last.attempts = spent
	v.running[r.index], v.tried[r.index], w.ledger.called[r.index] = true, true, true
	return r
}

func (v *view) checkIntact(r *record, got *core.Record) {
	if !same(&r.Record, got) {
		v.w.fail(Faithful, "the handler sees %+v, not %+v", *got, r.Record)
	}
}

// ended checks what the core made of a call's outcome.
func (v *view) ended(r *record, o core.Outcome, fate core.Fate, wait time.Duration) {
	w, cfg, s := v.w, &v.o.cfg, &v.states[r.index]
	w.logf("owner %d ends %v with verdict %d: fate %d, wait %v", v.o.id, r, o.Verdict, fate, wait)
	v.running[r.index] = false

	replay := v.replayOf(r)
	if replay != nil {
		s = &state{last: v.replays[replay]}
	}
	want, delay := v.fate(s, o.Verdict)
	v.hopeless = v.hopeless || want == core.Unfinished && o.Verdict != core.Cancelled
	tooLarge := fate == core.Unfinished && cfg.MaxCopyBytes == smallCopyBytes && v.o.p.Halted() != nil
	if fate != want && !tooLarge {
		w.fail(Faithful, "%v has fate %d after verdict %d and %d attempts, not %d", r, fate, o.Verdict, s.last.attempts, want)
	}
	least := max(delay, o.After)
	switch most := max(delay+time.Duration(float64(delay)*cfg.Schedule.Jitter()), o.After); {
	case fate != core.Retrying:
	case wait < least:
		w.fail(NeverEarly, "%v waits %v, not at least %v", r, wait, least)
	case wait > most:
		w.fail(Faithful, "%v waits %v, not at most %v", r, wait, most)
	default:
		s.last.failed, s.last.due = w.elapsed, w.elapsed+wait
	}
	switch {
	case replay != nil:
		v.endedReplay(replay, o, fate, s.last)
	case fate != core.Retrying:
		v.conclude(s, o, fate)
		s.parked = fate == core.DeadLettered && w.config.Park && r.Key != nil
		v.setInPlace(r, false)
	default:
		toTier := len(v.tiers) > 0 && least >= v.tiers[0]
		if v.setInPlace(r, !toTier); toTier {
			s.kept = s.last
		}
	}
}

// conclude follows a call that no retry follows.
func (v *view) conclude(s *state, o core.Outcome, fate core.Fate) {
	if o.Verdict == core.Deferred {
		s.finished, s.scheduled, s.last.due = false, o.Until.Sub(epoch), 0
		s.kept = s.last
		return
	}
	s.finished, s.succeeded = fate != core.Unfinished, o.Verdict == core.Succeeded
	if fate == core.DeadLettered {
		s.deaths++
	}
}

// fate spends an attempt if a verdict does, and returns what must follow.
func (v *view) fate(s *state, verdict core.Verdict) (fate core.Fate, delay time.Duration) {
	cfg := &v.o.cfg
	switch verdict {
	case core.Succeeded, core.Skipped, core.Deferred:
		return core.Done, 0
	case core.Cancelled:
		return core.Unfinished, 0
	case core.Excused:
		return core.Retrying, 0
	}
	s.last.attempts++
	switch delay, again := cfg.Schedule.Delay(s.last.attempts); {
	case again && verdict != core.Permanent:
		return core.Retrying, delay
	case cfg.DLQ:
		return core.DeadLettered, 0
	case cfg.SkipFailed:
		return core.GivenUp, 0
	}
	return core.Unfinished, 0
}

// checkHandedOver checks that an owner which stops in good order leaves the
// next one nothing to repeat, and loses nothing.
func (v *view) checkHandedOver() {
	l := &v.w.ledger
	for i, s := range v.states {
		switch r := &v.w.records[i]; {
		case !v.o.cfg.AtMostOnce:
			if s.finished && !l.durable[i].finished || s.replayed > l.durable[i].replayed {
				v.w.fail(NoRepeats, "owner %d has stopped, and no checkpoint covers %v", v.o.id, r)
			}
		case l.covered[i] && !s.finished && !v.o.deposed():
			v.w.fail(NoLoss, "owner %d has stopped, and its commit covers %v, which has not run", v.o.id, r)
		}
	}
}
