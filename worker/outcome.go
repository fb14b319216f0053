package worker

import (
	"errors"
	"time"
)

// The outcomes that an error carries, for [errors.Is] in middleware and tests.
// If it carries several, the first of these wins.
var (
	ErrSkipped     = errors.New("skipped")
	ErrPermanent   = errors.New("permanent failure")
	ErrUnavailable = errors.New("dependency unavailable")
)

// Permanent marks err as one that no retry can cure: the record is
// dead-lettered at once. It returns nil if err is nil.
func Permanent(err error) error { return mark(err, ErrPermanent) }

// Unavailable marks err as a fault of the handler's dependency, not of the
// record: the route stops calling and probes until a call succeeds, and the
// record spends no attempt. It returns nil if err is nil.
func Unavailable(err error) error { return mark(err, ErrUnavailable) }

// Skip finishes a record without success or a dead letter, and counts it.
func Skip(reason string) error { return mark(errors.New(reason), ErrSkipped) }

// RetryAfter makes the next attempt wait for d, if that is longer than the
// schedule's delay. It adds no attempt to the schedule, and can be combined
// with [Unavailable]. It returns nil if err is nil.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		return nil
	}
	return &RetryAfterError{Delay: d, Err: err}
}

// RetryAfterError is the error that [RetryAfter] returns.
type RetryAfterError struct {
	Delay time.Duration
	Err   error
}

func (e *RetryAfterError) Error() string { return e.Err.Error() }
func (e *RetryAfterError) Unwrap() error { return e.Err }

// Defer runs the record again at t, and spends no attempt. Meanwhile its key
// goes on without it. The route needs [Route.AllowDefer].
func Defer(t time.Time) error { return &DeferError{Until: t} }

// DeferError is the error that [Defer] returns.
type DeferError struct{ Until time.Time }

func (e *DeferError) Error() string { return "deferred until " + e.Until.UTC().Format(time.RFC3339) }

// A markedError adds an outcome to an error and leaves its text alone.
type markedError struct {
	error
	outcome error
}

func (e *markedError) Unwrap() error        { return e.error }
func (e *markedError) Is(target error) bool { return target == e.outcome }

func mark(err, outcome error) error {
	if err == nil {
		return nil
	}
	return &markedError{err, outcome}
}
