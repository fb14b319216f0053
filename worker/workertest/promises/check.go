package promises

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Check is one promise that a history can break. "Key" stands for the whole
// partition under [worker.OrderPartition], and for a single record under
// [worker.OrderNone] or where the key is null.
type Check int

const (
	// NothingLost says that each produced record succeeded, was skipped or was
	// dead-lettered.
	NothingLost Check = iota
	// NothingInvented says that each call and each dead letter is of a
	// produced record.
	NothingInvented
	// KeyOrder says that no record starts until each earlier one of its key
	// succeeded, was skipped or was dead-lettered.
	KeyOrder
	// NoOverlap says that a key has one call at a time, except for a call that
	// was running at a fault.
	NoOverlap
	// NoRepeats says that no finished record runs again and no spent attempt is
	// made again. It holds only in a run without faults.
	NoRepeats
	// RepeatsAreRewinds says that a key steps back at most once for each fault,
	// and then goes forward with no gap, at least to where it had been.
	RepeatsAreRewinds
	// DeadLettersOnce says that no record has two dead letters, and that a
	// record has one only if its last call failed permanently or used up the
	// schedule.
	DeadLettersOnce
	// NeverEarly says that a retry waits for the schedule's delay, and for
	// that of [worker.RetryAfter].
	NeverEarly
)

var checks = [...]struct {
	name string
	run  func(*Ledger, lane, *Violation)
}{
	NothingLost:       {"nothing lost", (*Ledger).findLosses},
	NothingInvented:   {name: "nothing invented"}, // such records are in no lane
	KeyOrder:          {"key order", (*Ledger).findOvertaking},
	NoOverlap:         {"no overlap within a key", (*Ledger).findOverlaps},
	NoRepeats:         {"no repeats", (*Ledger).findRepeats},
	RepeatsAreRewinds: {"a repeat is a rewind", (*Ledger).findBrokenRewinds},
	DeadLettersOnce:   {"each dead letter once", (*Ledger).findWrongDeadLetters},
	NeverEarly:        {"never early", (*Ledger).findEarlyRetries},
}

// String returns the promise in a few words, such as "nothing lost".
func (c Check) String() string { return checks[c].name }

// A Violation is the ways in which a history breaks one promise.
type Violation struct {
	Check    Check
	Count    int
	Examples []string // the first few, which name positions and never keys
}

func (v *Violation) Error() string {
	return fmt.Sprintf("%v: %d found: %s", v.Check, v.Count, strings.Join(v.Examples, "; "))
}

func (v *Violation) addf(format string, args ...any) {
	const maxExamples = 5
	if v.Count++; v.Count <= maxExamples {
		v.Examples = append(v.Examples, fmt.Sprintf(format, args...))
	}
}

// Checks returns the checks that apply to the run so far: all of them, less
// [NoRepeats] once there has been a fault.
func (l *Ledger) Checks() []Check {
	faulty := l.Totals().Faults > 0
	var all []Check
	for c := range Check(len(checks)) {
		if c != NoRepeats || !faulty {
			all = append(all, c)
		}
	}
	return all
}

// Check runs the given checks, or those of [Ledger.Checks] if there are none.
// It returns a [*Violation] for each that fails, joined. Call it when the
// workers are idle and the dead-letter topics have been read to their ends.
func (l *Ledger) Check(which ...Check) error {
	if len(which) == 0 {
		which = l.Checks()
	}
	found := make([]Violation, len(which))
	for i, c := range which {
		found[i].Check = c
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(which, NothingInvented); i >= 0 {
		l.findInventions(&found[i])
	}
	for ln := range l.lanes() {
		for i, c := range which {
			if run := checks[c].run; run != nil {
				run(l, ln, &found[i])
			}
		}
	}

	var errs []error
	for i := range found {
		if found[i].Count > 0 {
			errs = append(errs, &found[i])
		}
	}
	return errors.Join(errs...)
}
