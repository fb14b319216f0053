package worker

import (
	"context"
	"fmt"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// Batch makes a route call its handler with many records at once.
//
// A batch has records of one partition. A key is in at most one running batch,
// with its records in order. [Route.Concurrency] counts batches, and
// [Route.Timeout] is for a whole batch.
type Batch struct {
	Handler BatchHandler
	// Size is the most records in a batch: 100 by default, and at most 2,000.
	Size int
	// Wait is the longest that a record which could run waits for its batch to
	// fill. By default a batch takes what is there.
	Wait time.Duration
}

// A BatchHandler does the work for several records. See [Handler].
//
// nil finishes them all, [BatchErrors] gives each its own outcome, and any other
// error, even one that wraps those, is the outcome of each.
//
// Once a record has failed or been deferred, the
// later records of its key count as not run, whatever their outcomes, and come
// again after it: leave them alone. A record's last retry gets a batch of its
// own, so that one bad record does not take others to the dead-letter topic.
type BatchHandler interface {
	HandleBatch(ctx context.Context, records []*Record) error
}

// BatchHandlerFunc makes a function a [BatchHandler].
type BatchHandlerFunc func(ctx context.Context, records []*Record) error

// HandleBatch calls f.
func (f BatchHandlerFunc) HandleBatch(ctx context.Context, records []*Record) error {
	return f(ctx, records)
}

// BatchErrors has the outcome of each record of a batch, by its index. If it
// is nil, all have succeeded.
type BatchErrors []error

func (b BatchErrors) Error() string {
	failed := 0
	for _, err := range b {
		failed += one(err != nil)
	}
	return fmt.Sprintf("%d of %d records did not succeed", failed, len(b))
}

// An entry is one record of a batch.
type entry struct {
	call    *core.Call
	record  *Record
	follows bool // the entry before it, in its key's order
	failure *failure
	passed  bool // over, and so not given to the handler
}

// callBatch is callOne for the batch that starts with first.
func (t *tenure) callBatch(first *core.Call, now time.Time, clock *clock) time.Time {
	entries := t.gather(first, now)
	t.allowance.turns -= len(entries) - 1
	if r := t.route; !t.state.Ready() {
		t.gathering = time.Time{}
	} else {
		if len(entries) == r.Batch.Size { // what is left over has not waited for want of records
			t.gathering = now
		}
		if !r.pool.unused() {
			r.pool.offer(t)
		}
	}
	ctx := t.context(now)
	t.mu.Unlock()
	called, span := t.route.runBatch(ctx, entries, now)
	end := clock.at(time.Since(clock.base))
	t.mu.Lock()

	if t.allowance.giveBack(len(entries)-called, end); called > 0 {
		t.durations.observe(&durationBounds, end.Sub(now))
	}
	for i := 0; i < len(entries); i++ {
		e := &entries[i]
		if !t.lets(e.failure) {
			for ; i+1 < len(entries) && entries[i+1].follows; i++ {
				t.state.Withdraw(entries[i+1].call)
			}
		}
		if e.failure == nil && t.route.measured {
			t.succeeded(e.call, end.UnixMilli())
		}
		t.finish(e.call, e.record, e.failure, span, end)
	}
	span.end()
	return end
}

// lets reports whether a result surely lets its key go on.
func (t *tenure) lets(f *failure) bool {
	return t.phase != gone && (f == nil || f.Verdict == core.Skipped || f.Verdict == core.Shed)
}

// gather starts the calls of a batch. It takes all that it can of one key before
// it takes the next, which leaves the most keys for other batches.
func (t *tenure) gather(c *core.Call, now time.Time) []entry {
	size := t.route.Batch.Size
	if t.route.limiter != nil {
		size = min(size, 1+t.allowance.turns)
	}
	if t.route.guard.isDown() || t.state.LastChance(c) {
		size = 1
	}
	entries := make([]entry, 0, min(size-1, t.state.Gathered())+1)
	for follows := false; ; {
		entries = append(entries, entry{call: c, record: t.record(c), follows: follows})
		if len(entries) == size {
			return entries
		}
		c = t.state.Follow(c)
		if follows = c != nil; follows {
			continue
		}
		if c = t.state.Next(now, core.AllKinds); c == nil {
			return entries
		}
		if t.state.LastChance(c) {
			t.state.Withdraw(c)
			return entries
		}
	}
}

// runBatch sets the entries' results, and returns how many the handler got and
// the call's span, if it is traced.
func (r *route) runBatch(ctx context.Context, entries []entry, now time.Time) (int, *callSpan) {
	records := make([]*Record, 0, len(entries))
	for i := range entries {
		e := &entries[i]
		if e.failure = r.screen(e.record, now); e.failure != nil {
			e.passed = true
		} else {
			records = append(records, e.record)
		}
	}
	if len(records) == 0 {
		return 0, nil
	}

	ctx, span := r.tracer.startBatch(ctx, entries, len(records))
	each, all := invokeBatch(ctx, records, r.Batch.Handler)
	for i := range entries {
		e := &entries[i]
		if e.passed {
			continue
		}
		if e.failure = all; each != nil {
			e.failure, each = each[0], each[1:]
		}
	}
	return len(records), span
}

// invokeBatch returns a result for each record, or else one for all.
func invokeBatch(ctx context.Context, records []*Record, h BatchHandler) (each []*failure, all *failure) {
	defer func() {
		if v := recover(); v != nil {
			each, all = nil, panicked(v)
		}
	}()
	err := h.HandleBatch(ctx, records)
	errs, perRecord := err.(BatchErrors) //nolint:errorlint // what wraps it may be a failure of all
	switch {
	case !perRecord:
		return nil, classify(err)
	case errs == nil:
		return nil, nil
	case len(errs) != len(records):
		return nil, classify(fmt.Errorf("the handler returned %d BatchErrors for %d records: return one for each", len(errs), len(records)))
	}
	each = make([]*failure, len(errs))
	for i, err := range errs {
		each[i] = classify(err)
	}
	return each, nil
}
