//go:build integration && unix

package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest/promises"
)

// An audit checks a finished history against the promises.
//
// The promises have one limit: a call of a worker that is frozen or cut off can
// finish beside the next attempt. The ledger knows no workers, and excuses any
// call that runs at any fault, so the audit applies the limit itself.
type audit struct {
	*history
	source   map[position]*kgo.Record
	problems []error

	late, overlaps int // calls that the limit excused
}

// audit returns a summary of the run, and the promises that it broke.
func (h *history) audit(t *testing.T, topic string, source, letters []*kgo.Record) (string, error) {
	a := &audit{history: h, source: make(map[position]*kgo.Record, len(source))}
	doomed := 0
	for _, r := range source {
		a.source[position{r.Partition, r.Offset}] = r
		if plan(r.Value[0]).doomed() {
			doomed++
		}
	}
	if len(letters) != doomed {
		a.fail("%d dead letters for %d records that cannot succeed", len(letters), doomed)
	}
	for _, c := range a.calls {
		if r := a.source[c.position]; r == nil || checksum(r.Key, r.Value) != c.checksum {
			return "", fmt.Errorf("a call for %v had bytes that the source does not", c.position)
		}
	}
	slices.SortFunc(a.calls, func(x, y call) int { return cmp.Compare(x.start, y.start) })
	kinds := make(map[faultKind]int)
	for _, f := range a.faults {
		if kinds[f.kind]++; f.kind == frozen {
			a.dropLateCalls(f)
		}
	}
	a.findOverlaps()
	var totals promises.Totals
	synctest.Test(t, func(*testing.T) { totals = a.replay(topic, letters) })

	needed := 0
	for _, r := range source {
		switch p := plan(r.Value[0]); p {
		case permanent, slow:
			needed++
		default:
			needed += min(int(p)+1, int(alwaysFails))
		}
	}
	return fmt.Sprintf("%d records, %d finished, %d dead letters, %d calls of which %d repeats; %d faults %v; excused by the limit: %d overlaps, %d late starts",
		totals.Produced, totals.Finished, totals.DeadLetters, totals.Calls, totals.Calls-needed, len(a.faults), kinds, a.overlaps, a.late), errors.Join(a.problems...)
}

func (a *audit) fail(format string, args ...any) {
	if len(a.problems) < 20 {
		a.problems = append(a.problems, fmt.Errorf(format, args...))
	}
}

// dropLateCalls takes out the calls that a worker had decided on when it froze,
// and whose handler ran only after the thaw: those that precede its next
// recovery. There can be one for each key, within the route's concurrency.
// They finish nothing, so the next owner must have run their records too.
func (a *audit) dropLateCalls(freeze fault) {
	recovered := never
	for _, at := range a.recoveries[freeze.process] {
		if at > freeze.to {
			recovered = min(recovered, at)
		}
	}
	pending := make(map[string]bool)
	a.calls = slices.DeleteFunc(a.calls, func(c call) bool {
		if c.process != freeze.process || c.end < freeze.to || c.start > recovered {
			return false
		}
		key, late := string(a.source[c.position].Key), c.start > freeze.to
		if pending[key] || len(pending) == concurrency {
			a.fail("process %d started %v after a freeze, on a partition that it had lost", c.process, c.position)
		}
		if pending[key] = true; late {
			a.late++
		}
		return late
	})
}

// findOverlaps lets a call start during another of its key only if that one is
// in another process, which was frozen or cut off while it ran, or is dead.
func (a *audit) findOverlaps() {
	running := make(map[string][]call)
	for _, c := range a.calls {
		key := string(a.source[c.position].Key)
		others := slices.DeleteFunc(running[key], func(o call) bool { return o.end < c.start || a.dead(o.process, c.start) })
		for _, o := range others {
			if o.process != c.process && a.outOfReach(o, c.start) {
				a.overlaps++
			} else {
				a.fail("process %d started %v while process %d ran %v", c.process, c.position, o.process, o.position)
			}
		}
		running[key] = append(others, c)
	}
}

func (a *audit) dead(process int, at instant) bool {
	return slices.ContainsFunc(a.faults, func(f fault) bool { return f.kind == killed && f.process == process && f.to < at })
}

// outOfReach reports whether a call's process was frozen or cut off at some
// time between the call's start and an instant.
func (a *audit) outOfReach(c call, until instant) bool {
	return slices.ContainsFunc(a.faults, func(f fault) bool { return f.process == c.process && f.from < until && f.to > c.start })
}

// replay tells a ledger the history, and notes what it finds. It must run on
// fake time, which it moves to each event's instant.
func (a *audit) replay(topic string, letters []*kgo.Record) promises.Totals {
	const isFault = -1
	type step struct {
		at   instant
		call int
		ends bool
	}
	var steps []step
	for i, c := range a.calls {
		if steps = append(steps, step{c.start, i, false}); c.end != never {
			steps = append(steps, step{c.end, i, true})
		}
	}
	for _, f := range a.faults {
		steps = append(steps, step{f.from, isFault, false})
	}
	slices.SortStableFunc(steps, func(x, y step) int { return cmp.Compare(x.at, y.at) })

	ledger := promises.NewLedger(worker.Route{Topic: topic, Retry: schedule})
	for at, r := range a.source {
		ledger.Produced(promises.Position{Topic: topic, Partition: at.partition, Offset: at.offset}, r.Key)
	}
	started := make([]promises.Call, len(a.calls))
	for i, s := range steps {
		time.Sleep(time.Duration(s.at - steps[max(i-1, 0)].at))
		if s.call == isFault {
			ledger.Fault()
			continue
		}
		switch c := a.calls[s.call]; {
		case !s.ends:
			started[s.call] = ledger.Start(promises.Position{Topic: topic, Partition: c.partition, Offset: c.offset}, c.attempt)
		case c.cancelled:
			started[s.call].End(context.Canceled)
		default:
			started[s.call].End(plan(a.source[c.position].Value[0]).outcome(c.attempt))
		}
	}
	for _, letter := range letters {
		at, err := promises.Origin(letter)
		if r := a.source[position{at.Partition, at.Offset}]; err != nil || r == nil || checksum(r.Key, r.Value) != checksum(letter.Key, letter.Value) {
			a.fail("the dead letter at %d/%d is no copy of a source record", letter.Partition, letter.Offset)
			continue
		}
		ledger.DeadLettered(at)
	}
	overlap := func(c promises.Check) bool { return c == promises.NoOverlap }
	if err := ledger.Check(slices.DeleteFunc(ledger.Checks(), overlap)...); err != nil {
		a.problems = append(a.problems, err)
	}
	return ledger.Totals()
}
