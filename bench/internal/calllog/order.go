// Package calllog draws conclusions from the calls that a contestant made.
package calllog

import (
	"cmp"
	"errors"
	"slices"
	"strconv"

	"github.com/keyrail/keyrail/bench/internal/pass"
	"github.com/keyrail/keyrail/worker/workertest/promises"
)

// Records says where a data set's records lie. Within a partition, their
// numbers rise with their offsets.
type Records interface {
	Key(record int64) int32
	Partition(record int64) int32
}

var errFailed = errors.New("the call failed")

// Violations replays calls into a [promises.Ledger] that has the first
// produced records, and returns how often they break the check.
func Violations(calls []pass.Call, records Records, produced int, check promises.Check) int {
	ledger := promises.NewLedger()
	position := func(record int64) promises.Position {
		return promises.Position{Partition: records.Partition(record), Offset: record}
	}
	for record := range int64(produced) {
		ledger.Produced(position(record), strconv.AppendInt(nil, int64(records.Key(record)), 10))
	}

	open := make([]promises.Call, len(calls))
	for _, e := range events(calls) {
		switch c := calls[e.call]; {
		case e.start:
			open[e.call] = ledger.Start(position(c.Record), c.Attempt)
		case c.Failed:
			open[e.call].End(errFailed)
		default:
			open[e.call].End(nil)
		}
	}

	if v, ok := errors.AsType[*promises.Violation](ledger.Check(check)); ok {
		return v.Count
	}
	return 0
}

type event struct {
	time  int64
	call  int
	start bool
}

// events returns the starts and ends of calls in order of time. A log has calls
// in the order they ended, and that order settles ties.
func events(calls []pass.Call) []event {
	all := make([]event, 0, 2*len(calls))
	for i, c := range calls {
		all = append(all, event{c.Start, i, true}, event{c.End, i, false})
	}
	slices.SortStableFunc(all, func(a, b event) int { return cmp.Compare(a.time, b.time) })
	return all
}
