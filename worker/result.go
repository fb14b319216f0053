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

// A failure is how a call ended, if not in success. It is never changed.
type failure struct {
	core.Outcome
	err   error
	shown string // the error for logs and spans
	stack []byte // of a panic
}

// The results of records that do not reach the handler.
var (
	filtered = &failure{Outcome: core.Outcome{Verdict: core.Skipped}, shown: "the route's filter refuses it"}
	tooOld   = &failure{Outcome: core.Outcome{Verdict: core.Shed}, shown: "it is older than the route's MaxAge"}
)

func (f *failure) isError() bool {
	return f != nil && f.Verdict != core.Skipped && f.Verdict != core.Shed && f.Verdict != core.Deferred
}

// screen returns nil for a record that is to reach the handler.
func (r *route) screen(record *Record, now time.Time) (f *failure) {
	defer catch(&f)
	if r.Filter != nil && !r.Filter(record) {
		return filtered
	}
	since := record.Due
	if since.IsZero() {
		since = record.Timestamp
	}
	if r.MaxAge > 0 && record.Replays == 0 && since.UnixMilli() > 0 && now.Sub(since) > r.MaxAge {
		return tooOld
	}
	return nil
}

// invoke runs the handler, and returns nil for a success.
func invoke(ctx context.Context, record *Record, h Handler) (f *failure) {
	defer catch(&f)
	if err := h.Handle(ctx, record); err != nil {
		return classify(err)
	}
	return nil
}

func catch(f **failure) {
	if v := recover(); v != nil {
		*f = panicked(v)
	}
}

func panicked(v any) *failure {
	cause, ok := v.(error)
	if !ok {
		cause = fmt.Errorf("%v", v)
	}
	f := describe(fmt.Errorf("panic: %w", cause))
	f.stack = debug.Stack()
	return f
}

func describe(err error) *failure {
	text := retrytopics.ErrorText(err.Error())
	f := &failure{Outcome: core.Outcome{Verdict: core.Failed, Error: text}, err: err, shown: text}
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
	if err == nil {
		return nil
	}
	f := describe(err)
	deferral, deferred := errors.AsType[*DeferError](err)
	switch {
	case errors.Is(err, ErrSkipped):
		f.Verdict = core.Skipped
	case errors.Is(err, ErrPermanent):
		f.Verdict = core.Permanent
	case errors.Is(err, ErrUnavailable):
		f.Verdict = core.Unavailable
	case deferred:
		f.Verdict, f.Until = core.Deferred, deferral.Until
	}
	if after, ok := errors.AsType[*RetryAfterError](err); ok {
		f.After = after.Delay
	}
	return f
}

// outcome ends a call, and returns its result as the route takes it.
func (r *route) outcome(record *Record, f *failure, now time.Time) (_ *failure, outcome core.Outcome) {
	if f != nil {
		f = r.checkDeferral(f, now)
		outcome = f.Outcome
	}
	if r.outlets != nil {
		outcome.Outputs = record.emitted.close(record, r.Order, now)
	}
	return f, outcome
}

// finish gives the state the result of a call.
func (t *tenure) finish(c *core.Call, record *Record, f *failure, span *callSpan, now time.Time) {
	r := t.route
	f, outcome := r.outcome(record, f, now)
	// An at-most-once record cannot be left for the next owner.
	if t.phase == gone || f.isError() && t.ctx.Err() != nil && !r.AtMostOnce {
		outcome.Verdict = core.Cancelled
	}
	// In a pause, no other record could show that replays which fail are no outage.
	if outcome.Verdict != core.Failed || c.Replays() == 0 || !t.state.Paused() {
		outcome.Verdict = r.guard.judge(c, &outcome, f, now)
	}

	offset, attempt, started := c.Offset, c.Attempt(), c.Started
	fate, wait := t.state.Finish(c, outcome, now)
	if r.observer != nil {
		r.observer(record, judgement(f, outcome, fate, wait, started))
	}
	span.settle(offset, f, fate, wait)
	if r.fuse != nil {
		r.fuse.count(fate, now)
	}
	if f != nil && f != filtered && outcome.Verdict != core.Cancelled {
		t.logFailure(f, outcome.Verdict, fate, wait, offset, attempt)
	}
	if t.phase != serving && t.state.Running() == 0 {
		close(t.idle)
	}
}

// checkDeferral turns a deferral that the route cannot honour into a failure.
func (r *route) checkDeferral(f *failure, now time.Time) *failure {
	switch {
	case f.Verdict != core.Deferred:
		return f
	case !r.sides.Timers:
		return classify(errors.New("the handler returned Defer on a route with no timer topics: set AllowDefer (--allow-defer) on it"))
	case f.Until.Sub(now) > r.Horizon:
		return classify(Permanent(fmt.Errorf("the handler deferred the record by more than %v: raise the route's Horizon (--horizon)", r.Horizon)))
	}
	return f
}

func (t *tenure) logFailure(f *failure, verdict core.Verdict, fate core.Fate, wait time.Duration, offset int64, attempt int) {
	attrs := append(make([]slog.Attr, 0, 6),
		slog.Int("partition", int(t.partition.number)), slog.Int64("offset", offset), slog.Int("attempt", attempt), slog.String("error", f.shown))
	level, msg := slog.LevelError, "record cannot succeed"
	switch {
	case verdict == core.Skipped:
		level, msg = slog.LevelDebug, "record skipped"
	case verdict == core.Shed:
		level, msg = slog.LevelWarn, "record shed"
	case verdict == core.Deferred:
		level, msg = slog.LevelDebug, "record deferred"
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
