package worker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker/internal/core"
)

const (
	// Calls that start within this fraction of the timeout share one context.
	deadlineSlices = 50

	// Records are allocated this many at a time while calls follow each other.
	slabRecords = 64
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
}

// work makes calls one after another for as long as there is one to start and,
// in a pool, it is the tenure's turn. It holds the lock except during a call.
func (t *tenure) work() {
	clock := startClock()
	pool, now := t.route.pool, clock.base
	turn := turn{began: now}
	for {
		c := t.step(now, true)
		if c == nil {
			if t.state.Running() == 0 {
				t.slab, t.slabSize = nil, 0
			}
			return
		}
		if pool != nil && t.state.Ready() {
			pool.offer(t)
		}
		ctx, record := t.context(now), t.record(c)
		t.mu.Unlock()
		result := t.route.call(ctx, record)
		now = clock.now()
		t.mu.Lock()
		t.finish(c, result, now)
		if pool != nil && turn.over(t, now) {
			t.offer(now)
			return
		}
	}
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
	t.slab = t.slab[1:]
	if t.slabBytes += len(c.Value); t.slabBytes > slabBytes {
		t.slab, t.slabSize = nil, (t.slabSize-len(t.slab))/2
	}
	return r
}

// A failure is how a call ended, if not in success.
type failure struct {
	core.Outcome
	shown string // the error for logs and spans
	stack []byte // of a panic
}

// call runs the handler, and returns nil for a success.
func (r *route) call(ctx context.Context, record *Record) *failure {
	if r.tracer != nil {
		return r.tracer.trace(ctx, record, r.Handler)
	}
	return invoke(ctx, record, r.Handler)
}

func invoke(ctx context.Context, record *Record, h Handler) (f *failure) {
	defer func() {
		if v := recover(); v != nil {
			cause, ok := v.(error)
			if !ok {
				cause = fmt.Errorf("%v", v)
			}
			f = describe(fmt.Errorf("panic: %w", cause))
			f.stack = debug.Stack()
		}
	}()
	if err := h.Handle(ctx, record); err != nil {
		return classify(err)
	}
	return nil
}

func describe(err error) *failure {
	text := retrytopics.ErrorText(err.Error())
	f := &failure{Outcome: core.Outcome{Verdict: core.Failed, Error: text}, shown: text}
	if private, ok := errors.AsType[privateError](err); ok {
		f.shown = retrytopics.ErrorText(slog.AnyValue(private).Resolve().String())
	}
	return f
}

type privateError interface {
	error
	slog.LogValuer
}

func classify(err error) *failure {
	f := describe(err)
	switch {
	case errors.Is(err, ErrSkipped):
		f.Verdict = core.Skipped
	case errors.Is(err, ErrPermanent):
		f.Verdict = core.Permanent
	case errors.Is(err, ErrUnavailable):
		f.Verdict = core.Unavailable
	}
	if after, ok := errors.AsType[*RetryAfterError](err); ok {
		f.After = after.Delay
	}
	return f
}

// finish gives the state the result of a call.
func (t *tenure) finish(c *core.Call, f *failure, now time.Time) {
	var outcome core.Outcome
	switch {
	case t.phase == gone, f != nil && t.ctx.Err() != nil:
		outcome.Verdict = core.Cancelled
	case f != nil:
		outcome = f.Outcome
	}
	t.durations.observe(now.Sub(c.Started))
	outcome.Verdict = t.route.guard.judge(c, outcome, f, now)

	offset, attempt := c.Offset, c.Attempt()
	fate, wait := t.state.Finish(c, outcome, now)
	if t.route.fuse != nil {
		t.route.fuse.count(fate, now)
	}
	if f != nil && outcome.Verdict != core.Cancelled {
		t.logFailure(f, outcome.Verdict, fate, wait, slog.Int64("offset", offset), slog.Int("attempt", attempt))
	}
	if t.phase != serving && t.state.Running() == 0 {
		close(t.idle)
	}
}

func (t *tenure) logFailure(f *failure, verdict core.Verdict, fate core.Fate, wait time.Duration, offset, attempt slog.Attr) {
	attrs := append(make([]slog.Attr, 0, 6), slog.Int("partition", int(t.partition.number)), offset, attempt, slog.String("error", f.shown))
	level, msg := slog.LevelError, "record cannot succeed"
	switch {
	case verdict == core.Skipped:
		level, msg = slog.LevelDebug, "record skipped"
	case verdict == core.Excused:
		level, msg = slog.LevelDebug, "call failed in an outage"
	case fate == core.Retrying:
		level, msg = slog.LevelWarn, "call failed; retrying"
		attrs = append(attrs, slog.Duration("in", wait.Round(time.Millisecond)))
	case fate == core.DeadLettered:
		msg = "record dead-lettered"
	case fate == core.GivenUp:
		msg = "record cannot succeed; skipping it"
	}
	if f.stack != nil {
		level = slog.LevelError
		attrs = append(attrs, slog.String("stack", string(f.stack)))
	}
	t.route.failures.Log(level, msg, attrs...)
}

// A clock tells the time with one reading of the monotonic clock, where
// time.Now makes two readings.
type clock struct{ base time.Time }

func startClock() clock { return clock{time.Now()} }

func (c *clock) now() time.Time {
	// Due times are wall times, so a step of the wall clock must soon show.
	if d := time.Since(c.base); d < time.Second {
		return c.base.Add(d)
	}
	c.base = time.Now()
	return c.base
}
