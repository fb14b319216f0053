package sim

import (
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

const horizon = time.Hour

// drawFeatures adds to a scenario what a route has to opt into.
func drawFeatures(rng *rand.Rand, s *scenario) {
	cfg := &s.config
	if cfg.Lookahead > 0 && rng.IntN(3) == 0 {
		s.batch = pick(rng, 2, 5, 100)
	}
	if cfg.DLQ && rng.IntN(4) == 0 {
		for i := range s.records {
			s.records[i].emits = rng.IntN(2) == 0
		}
	}
	switch n := rng.IntN(12); {
	case n == 0:
		cfg.Delay = pick(rng, 5*ms, 300*ms, 4*time.Second)
		for i := range s.records {
			if r := &s.records[i]; rng.IntN(8) > 0 { // the rest have no stamp, or one from the future
				r.Timestamp = epoch.Add(r.arrives).UnixMilli()
			} else {
				r.Timestamp = pick(rng, -1, epoch.Add(time.Hour).UnixMilli())
			}
		}
	case n == 1:
		cfg.Park = false
		cfg.AtMostOnce, cfg.Tiers, cfg.DLQ, cfg.MaxCopyBytes = true, false, true, ample
		s.schedules, s.guarded = []retrytopics.Schedule{retrytopics.List()}, false
	case n < 6 && cfg.Tiers && cfg.DLQ && cfg.Order != core.OrderPartition && cfg.MaxCopyBytes == ample:
		cfg.Timers, cfg.Scheduled, cfg.Horizon = true, true, horizon
		for i := range s.records {
			drawTimes(rng, &s.records[i])
		}
	}
}

func drawWait(rng *rand.Rand) time.Duration {
	return time.Duration(1+rng.IntN(pick(rng, 5, 100, 100, 2000, 20_000, 100_000))) * ms
}

// drawTimes may give a record a due time, or have its handler defer it.
func drawTimes(rng *rand.Rand, r *record) {
	if rng.IntN(4) == 0 {
		r.Timestamp, r.due = epoch.Add(r.arrives).UnixMilli(), r.arrives.Truncate(ms)+drawWait(rng)
		at := strconv.AppendInt(nil, epoch.Add(r.due).UnixMilli(), 10)
		r.Headers = []retrytopics.Header{{Key: retrytopics.DeliverAt, Value: at}}
	}
	if rng.IntN(8) == 0 {
		deferral := core.Outcome{Verdict: core.Deferred, After: drawWait(rng)}
		at := rng.IntN(len(r.script) + 1)
		r.script = append(r.script[:at:at], append([]core.Outcome{deferral}, r.script[at:]...)...)
	}
}

// listEnd answers the partition's request for the end of the source.
func (o *owner) listEnd() {
	w, asked := o.w, o.w.now()
	w.after(w.latency(), func() {
		end := w.broker.log(core.Source).end
		if w.plant == noWaitForSource {
			end = 0
		}
		o.after(w.latency(), func() {
			o.p.SourceEnd(asked, end)
			o.react()
		})
	})
}

// follow adds to a call the later records of its key that fit in a batch.
func (o *owner) follow(c *call) {
	for last := c.Call; len(c.followers) < o.w.batch-1; {
		if last = o.p.Follow(last); last == nil {
			return
		}
		o.view.checkPermitted(last)
		c.followers = append(c.followers, last)
	}
}

// finishBatch ends a call and then its followers, which run as long as each
// one lets the key go on.
func (o *owner) finishBatch(c *call, outcome core.Outcome) {
	for current, r, rest := c.Call, c.record, c.followers; ; rest = rest[1:] {
		if outcome.Verdict != core.Succeeded && outcome.Verdict != core.Skipped {
			for _, follower := range rest {
				o.p.Withdraw(follower)
			}
			rest = nil
		}
		o.finishOne(current, r, outcome)
		if len(rest) == 0 {
			return
		}
		current = rest[0]
		if r = o.view.started(current); r == nil {
			return
		}
		outcome, _ = o.w.handle(r)
	}
}

// chain may go straight on from a success to the next record, and reports
// whether it did.
func (o *owner) chain(c *call, outcome core.Outcome) bool {
	if outcome.Verdict != core.Succeeded || c.record.emits || o.phase != working || o.deposed() || !o.guard.Calm() || o.w.oneIn(4) {
		return false
	}
	o.view.checkIntact(c.record, &c.Record)
	if !o.p.Chain(c.Call) {
		return false
	}
	o.view.ended(c.record, outcome, core.Done, 0)
	o.view.checkPermitted(c.Call)
	o.run(&call{Call: c.Call, record: o.view.started(c.Call)})
	return true
}

// retune changes the concurrency of a live worker.
func (o *owner) retune() {
	if w := o.w; o.p != nil && w.batch == 0 && o.cfg.Order != core.OrderPartition {
		lookahead := pick(w.rng, 0, 1, 32)
		o.after(0, func() {
			o.cfg.Lookahead, o.view.lookahead = lookahead, max(o.view.lookahead, lookahead)
			w.concurrency = max(w.concurrency, 2)
			o.p.SetLookahead(lookahead)
			o.react()
		})
	}
}

// output returns what the handler writes for a record.
func output(r *record) []core.Write {
	if !r.emits {
		return nil
	}
	return []core.Write{{Log: core.Output, Record: core.Record{Value: strconv.AppendInt(nil, r.Offset, 10)}}}
}
