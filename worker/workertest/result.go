package workertest

import (
	"fmt"
	"strings"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/internal/core"
	"github.com/keyrail/keyrail/worker/internal/testhook"
)

var hooks = testhook.Worker.(testhook.Hooks[worker.Worker, worker.Route, worker.Record])

// An Outcome is what the worker makes of a record's turn.
type Outcome string

const (
	// Done is a success.
	Done Outcome = "done"
	// Retry is a failure with attempts left.
	Retry Outcome = "retry"
	// Exhausted is a failure of the schedule's last attempt.
	Exhausted Outcome = "exhausted"
	// Permanent is a failure that no retry can cure.
	Permanent Outcome = "permanent"
	// Unavailable is a failure that is put down to an outage, and so spends no
	// attempt.
	Unavailable Outcome = "unavailable"
	// Skipped is a skip by the handler, or by the route's Filter or MaxAge.
	Skipped Outcome = "skipped"
	// Deferred sets the record aside until [Result.Until].
	Deferred Outcome = "deferred"
	// Panicked is a panic, which the worker treats like any other error. It is
	// told apart so that it cannot pass for a failure that the test expects.
	Panicked Outcome = "panicked"
	// Again leaves the record to run again under the same attempt number: it
	// followed a failed or deferred record of its key in [CallBatch], or a stop
	// or a crash cancelled its call.
	Again Outcome = "again"
)

// A Result is one turn of one record, as the worker judged it.
type Result struct {
	Record  *worker.Record
	Started time.Time
	Outcome Outcome
	// Err is the handler's error, or the worker's own reason. For a panic it wraps
	// the value, if that is an error.
	Err error
	// After is the wait before the next attempt. A [Worker]'s includes jitter.
	After time.Duration
	// Until is when a deferred record comes due.
	Until time.Time
	// Emitted is what the call writes, which is nothing unless it is Done.
	Emitted []worker.Output

	finished bool // the record has no further turn
	stack    []byte
}

func newResult(record *worker.Record, j testhook.Judgement) Result {
	r := Result{Record: record, Started: j.Started, Err: j.Err, After: j.Wait, Until: j.Until, stack: j.Stack}
	switch {
	case j.Withdrawn || j.Verdict == core.Cancelled:
		r.Outcome, r.After = Again, 0
	case j.Stack != nil:
		r.Outcome = Panicked
	case j.Verdict == core.Succeeded:
		r.Outcome = Done
		for _, w := range j.Outputs {
			r.Emitted = append(r.Emitted, worker.Output{Topic: w.Topic, Key: w.Key, Value: w.Value, Headers: w.Headers})
		}
	case j.Verdict == core.Skipped || j.Verdict == core.Shed:
		r.Outcome = Skipped
	case j.Verdict == core.Deferred:
		r.Outcome = Deferred
	case j.Verdict == core.Permanent:
		r.Outcome = Permanent
	case j.Verdict == core.Excused:
		r.Outcome = Unavailable
	case j.Fate == core.Retrying:
		r.Outcome = Retry
	default:
		r.Outcome = Exhausted
	}
	r.finished = r.Outcome != Again && r.Outcome != Deferred && j.Fate != core.Retrying && j.Fate != core.Unfinished
	return r
}

// String tells what happened, as in "retry after 30s: bank is busy". A panic's
// stack follows on further lines.
func (r Result) String() string {
	if r.stack == nil {
		return r.summary()
	}
	return r.summary() + "\n" + string(r.stack)
}

func (r Result) summary() string {
	var b strings.Builder
	b.WriteString(string(r.Outcome))
	switch {
	case r.Outcome == Deferred:
		return r.Err.Error()
	case r.Outcome == Retry && r.After == 0:
		b.WriteString(" at once")
	case r.Outcome == Retry:
		fmt.Fprintf(&b, " after %v", r.After.Round(time.Millisecond))
	case r.After > 0:
		fmt.Fprintf(&b, ", retry after %v", r.After.Round(time.Millisecond))
	}
	if r.Err != nil {
		fmt.Fprintf(&b, ": %s", retrytopics.ErrorText(r.Err.Error()))
	}
	return b.String()
}
