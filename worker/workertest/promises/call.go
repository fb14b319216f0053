package promises

import (
	"context"
	"errors"
	"time"

	"github.com/keyrail/keyrail/worker"
)

type outcome uint8

const (
	running   outcome = iota
	done              // succeeded or skipped
	cancelled         // by the worker, which spends no attempt
	failed            // with attempts left
	exhausted         // failed on the schedule's last attempt
	permanent
)

type call struct {
	record, attempt int32
	start, end      step
	startedAt       time.Duration // since the ledger was opened
	due             time.Duration // the earliest start of the next attempt, likewise
	outcome         outcome
}

func (c *call) gaveUp() bool { return c.outcome == exhausted || c.outcome == permanent }

// A Call is a call that has started.
type Call struct {
	ledger *Ledger
	id     int
}

// Start notes that an attempt at a record begins. With [Call.End] it serves a
// receiver that watches a worker in another process; [Ledger.Watch] does both
// for a handler.
func (l *Ledger) Start(at Position, attempt int) Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, call{
		record:    l.recordAt(at),
		attempt:   int32(attempt),
		start:     l.tick(),
		end:       never,
		startedAt: time.Since(l.opened),
	})
	l.totals.Calls++
	l.totals.Running++
	return Call{l, len(l.calls) - 1}
}

// End notes the call's outcome, as the error that a [worker.Handler] would
// return for it. A receiver must call End before it replies. Only the first
// End of a call counts.
func (c Call) End(err error) { c.end(err, false) }

func (c Call) end(err error, wasCancelled bool) {
	l := c.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	entry := &l.calls[c.id]
	if entry.outcome != running {
		return
	}
	entry.end = l.tick()
	l.totals.Running--
	if err == nil || errors.Is(err, worker.ErrSkipped) {
		entry.outcome = done
		l.finish(entry.record)
		return
	}

	l.totals.Failures++
	l.outage = l.outage || errors.Is(err, worker.ErrUnavailable)
	route := l.route(entry.record)
	delay, again := route.Retry.Delay(int(entry.attempt))
	if after, ok := errors.AsType[*worker.RetryAfterError](err); ok {
		delay = max(delay, after.Delay)
	}
	switch {
	case wasCancelled:
		entry.outcome = cancelled
	case errors.Is(err, worker.ErrPermanent):
		entry.outcome = permanent
	case !again:
		entry.outcome = exhausted
	default:
		entry.outcome = failed
		entry.due = time.Since(l.opened) + delay
	}
	if entry.gaveUp() && route.SkipFailed {
		l.finish(entry.record)
	}
}

var errPanicked = errors.New("the handler panicked")

// Watch returns a handler that calls next and notes each call. A panic counts
// as a failure and goes on to the worker.
func (l *Ledger) Watch(next worker.Handler) worker.Handler {
	return worker.HandlerFunc(func(ctx context.Context, r *worker.Record) (err error) {
		c := l.Start(Position{r.Topic, r.Partition, r.Offset}, r.Attempt)
		defer func() { c.end(err, err != nil && errors.Is(ctx.Err(), context.Canceled)) }()
		err = errPanicked // stays if next does not return
		return next.Handle(ctx, r)
	})
}
