package worker

import (
	"context"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
	"github.com/keyrail/keyrail/worker/internal/kafka"
)

const (
	// Calls that start within this fraction of the timeout share one context.
	deadlineSlices = 50

	// chainTime is how long timers, fetches and the lease may go unheeded.
	chainTime = 200 * time.Microsecond

	// Records are allocated this many at a time while calls follow each other, which
	// just fills one of the allocator's size classes.
	slabRecords = 61
	// A slab keeps all its records' bytes alive, so large ones end it early.
	slabBytes = 256 << 10
)

// caller is the part of a tenure that makes calls without allocating for each.
type caller struct {
	callCtx    context.Context
	callCtxEnd time.Time // a call that starts later needs a new one

	slab      []Record
	slabSize  int
	slabBytes int

	allowance allowance
	gathering time.Time // since when a record has waited for its batch
	resumeAt  time.Time // when a call that is held back may start
}

// work makes calls one after another for as long as there is one to start and
// it is this goroutine's turn. It holds the lock except during a call.
func (t *tenure) work(pooled bool) {
	clock := startClock()
	r, now := t.route, clock.base
	turn := turn{began: now}
	for {
		c := t.step(now, true)
		switch {
		case c == nil:
			if t.state.Running() == 0 {
				t.slab, t.slabSize = nil, 0
			}
			return
		case r.Batch.Handler != nil:
			now = t.callBatch(c, now, &clock)
		default:
			if pooled && t.state.Ready() {
				r.pool.offer(t)
			}
			now = t.callOne(c, now, &clock)
		}
		if pooled == r.pool.unused() { // the concurrency has been changed
			kafka.Signal(t.wake)
			return
		}
		if pooled && turn.over(t, now) {
			t.offer(now)
			return
		}
	}
}

// start returns the call that may start now, if any.
func (t *tenure) start(now time.Time) (c *core.Call) {
	r := t.route
	if r.Batch.Handler != nil || r.limiter != nil {
		t.state.Next(now, 0)
		if !t.state.Ready() {
			return nil
		}
		if t.resumeAt = t.notBefore(now); now.Before(t.resumeAt) {
			return nil
		}
	}
	if c, t.resumeAt = r.guard.next(t.state, t.partition.number, now); c != nil {
		t.allowance.turns--
	}
	return c
}

// notBefore returns when a batch has waited enough, and then when the rate
// limit lets it go.
func (t *tenure) notBefore(now time.Time) time.Time {
	if b := t.route.Batch; b.Wait > 0 {
		if t.gathering.IsZero() {
			t.gathering = now
		}
		if ripe := t.gathering.Add(b.Wait); now.Before(ripe) && t.state.Gathered() < b.Size {
			return ripe
		}
	}
	return t.allowance.ask(t.route.limiter, now, max(min(t.state.Gathered(), t.route.Batch.Size), 1))
}

// callOne makes a call, without the lock, and returns when it ended. While calls
// succeed at once it goes straight on to the next, for up to chainTime.
func (t *tenure) callOne(c *core.Call, now time.Time, clock *clock) time.Time {
	r, ctx := t.route, t.context(now)
	began := now.Sub(clock.base)
	chainEnd, pooled := began, !r.pool.unused()
	if t.brisk {
		t.watch(now)
	}
	if r.limiter == nil && r.fuse == nil && r.outlets == nil && r.observer == nil && (t.brisk || !pooled) {
		chainEnd += min(chainTime, t.callCtxEnd.Sub(now))
	}
	for {
		record := t.record(c)
		t.mu.Unlock()
		f, span, called := r.call(ctx, c, record, now)
		ended := time.Since(clock.base)
		t.mu.Lock()

		if called {
			t.durations.observe(&durationBounds, ended-began)
		} else {
			t.allowance.giveBack(1, now)
		}
		if f == nil && r.measured {
			t.succeeded(c, (clock.base.UnixNano()+int64(ended))/1e6)
		}
		if f != nil || ended >= chainEnd || t.phase != serving || r.paused.Load() || !r.guard.isCalm() || !t.state.Chain(c) {
			now = clock.at(ended)
			t.finish(c, record, f, span, now)
			if span.end(); pooled {
				t.paced(ended-began, now)
			}
			return now
		}
		began = ended
	}
}

// call returns a record's result, the span of a failure if it is traced, and
// whether the result came from the handler.
func (r *route) call(ctx context.Context, c *core.Call, record *Record, now time.Time) (f *failure, span *callSpan, called bool) {
	if r.Filter != nil || r.MaxAge > 0 {
		if f = r.screen(record, now); f != nil {
			return f, nil, false
		}
	}
	if r.tracer == nil {
		return invoke(ctx, record, r.Handler), nil, true
	}
	f, span = r.tracer.invoke(ctx, c, record, r.Handler)
	return f, span, true
}

// context returns the context for a call that starts now.
func (t *tenure) context(now time.Time) context.Context {
	if now.After(t.callCtxEnd) {
		t.callCtxEnd = now.Add(t.route.Timeout / deadlineSlices)
		var release context.CancelFunc
		t.callCtx, release = context.WithDeadline(t.ctx, t.callCtxEnd.Add(t.route.Timeout))
		_ = release // its deadline or the tenure's end releases it
	}
	return t.callCtx
}

// record returns the handler's own view of a call.
func (t *tenure) record(c *core.Call) *Record {
	if len(t.slab) == 0 {
		t.slabSize = min(2*t.slabSize+1, slabRecords)
		t.slab, t.slabBytes = make([]Record, t.slabSize), 0
	}
	r := &t.slab[0]
	r.Topic, r.Partition, r.Offset, r.Timestamp = t.route.Topic, t.partition.number, c.Offset, time.UnixMilli(c.Timestamp)
	r.Key, r.Value, r.Headers, r.Attempt = c.Key, c.Value, c.Headers, c.Attempt()
	r.Replays, r.emitted = c.Replays(), t.route.outlets.emission()
	if c.Due != 0 {
		r.Due = time.UnixMilli(c.Due)
	}
	t.slab = t.slab[1:]
	if t.slabBytes += len(c.Value); t.slabBytes > slabBytes {
		t.slab, t.slabSize = nil, (t.slabSize-len(t.slab))/2
	}
	return r
}

// A clock tells the time with one reading of the monotonic clock, where
// time.Now makes two readings.
type clock struct{ base time.Time }

func startClock() clock { return clock{time.Now()} }

// at returns the time for a reading of time.Since(c.base) that was just made.
func (c *clock) at(d time.Duration) time.Time {
	// Due times are wall times, so a step of the wall clock must soon show.
	if d < time.Second {
		return c.base.Add(d)
	}
	c.base = time.Now()
	return c.base
}
