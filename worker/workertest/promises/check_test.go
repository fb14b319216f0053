package promises_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	. "github.com/keyrail/keyrail/worker/workertest/promises" //nolint:revive // the table reads better with bare check names
)

// The partition that the histories run on. A record is named for its key: n is
// the null key and e the empty one. Offsets have gaps, as after compaction.
var log = []string{"a1", "b1", "a2", "a3", "n1", "n2", "e1", "e2"}

var errBusy = errors.New("busy")

var outcomes = map[string]error{
	"ok":    nil,
	"fail":  errBusy,
	"perm":  worker.Permanent(errBusy),
	"skip":  worker.Skip("stale"),
	"down":  worker.Unavailable(errBusy),
	"later": worker.RetryAfter(time.Hour, errBusy),
}

// play runs a history on fake time. Its steps, parted by commas, are
//
//	a1 ok        a whole call, with one of the outcomes
//	a1#2 ok      the same, as attempt 2
//	a1 start     a call's start; "a1 end" is its success
//	a1 dead      a dead letter is read
//	a1 produced  a record that need have no call
//	wait 1s, fault, outage
//
// Each record of the log that it names counts as produced, once it is over.
func play(t *testing.T, route worker.Route, history string) *Ledger {
	t.Helper()
	route.Topic, route.Retry = "orders", retrytopics.List(time.Second, time.Minute)
	l := NewLedger(route)
	position := func(name string) Position {
		return Position{Topic: "orders", Offset: int64(2*slices.Index(log, name) + 2)}
	}
	open := make(map[string]Call)
	var named []string
	for step := range strings.SplitSeq(history, ", ") {
		subject, verb, _ := strings.Cut(step, " ")
		name, number, _ := strings.Cut(subject, "#")
		attempt, _ := strconv.Atoi(number)
		attempt = max(attempt, 1)
		named = append(named, name)
		outcome, whole := outcomes[verb]
		switch {
		case whole:
			l.Start(position(name), attempt).End(outcome)
		case verb == "start":
			open[name] = l.Start(position(name), attempt)
		case verb == "end":
			open[name].End(nil)
		case verb == "dead":
			l.DeadLettered(position(name))
		case subject == "fault":
			l.Fault()
		case subject == "outage":
			l.Outage()
		case subject == "wait":
			d, err := time.ParseDuration(verb)
			if err != nil {
				t.Fatal(err)
			}
			time.Sleep(d)
		case verb != "produced":
			t.Fatalf("unknown step %q", step)
		}
	}
	keys := map[byte][]byte{'a': []byte("a"), 'b': []byte("b"), 'n': nil, 'e': {}}
	for _, name := range slices.Backward(named) {
		if slices.Contains(log, name) {
			l.Produced(position(name), keys[name[0]])
		}
	}
	return l
}

func TestChecks(t *testing.T) {
	t.Parallel()
	var (
		byKey       worker.Route
		byPartition = worker.Route{Order: worker.OrderPartition}
		unordered   = worker.Route{Order: worker.OrderNone}
		inPlace     = worker.Route{SideTopics: worker.DeadLetterOnly}
		skipFailed  = worker.Route{SideTopics: worker.NoSideTopics, SkipFailed: true}
	)
	tests := []struct {
		name    string
		route   worker.Route
		history string
		broken  []Check
	}{
		{"in order", byKey, "a1 ok, b1 ok, a2 skip, a3 ok", nil},
		{"keys side by side", byKey, "b1 start, a1 ok, a2 ok, b1 end", nil},
		{"null keys side by side", byKey, "n2 start, n1 ok, n2 end", nil},
		{"retries", byKey, "a1 fail, b1 ok, wait 1s, a1#2 fail, wait 1m, a1#3 ok, a2 ok", nil},
		{"dead letter read late", byKey, "a1 perm, a2 ok, a1 dead", nil},
		{"schedule used up", byKey, "a1 fail, wait 1s, a1#2 fail, wait 1m, a1#3 fail, a2 ok, a1 dead", nil},
		{"RetryAfter kept", byKey, "a1 later, wait 1h, a1#2 ok", nil},
		{"rewind", byKey, "a1 ok, a2 ok, a3 ok, fault, a2 ok, a3 ok", nil},
		{"rewind cut short by another", byKey, "a1 ok, a2 ok, fault, a1 ok, fault, a1 ok, a2 ok, a3 ok", nil},
		{"rewind over a dead letter", byKey, "a1 perm, a2 ok, fault, a1 perm, a2 ok, a1 dead", nil},
		{"rewind over a failure", byKey, "a1 fail, fault, a1 fail, wait 1s, a1#2 ok", nil},
		{"call that outlives its worker", byKey, "a1 start, fault, a1 ok, a2 ok, a1 end", nil},
		{"probes", byKey, "a1 down, a1 fail, a1 ok, a2 ok", nil},
		{"outage of plain errors", byKey, "outage, a1 fail, a1 ok", nil},
		{"no order", unordered, "a2 start, a1 ok, a2 end", nil},
		{"new owner of a retry in place", inPlace, "a1 fail, wait 1s, a1#2 fail, a1 ok", nil},
		{"failed record skipped", skipFailed, "a1 perm, a2 ok", nil},

		{"never called", byKey, "a1 ok, a2 produced", []Check{NothingLost}},
		{"never retried", byKey, "a1 fail", []Check{NothingLost}},
		{"dead letter missing", byKey, "a1 perm, a2 ok", []Check{NothingLost, KeyOrder}},
		{"call from nowhere", byKey, "x1 ok", []Check{NothingInvented}},
		{"swapped", byKey, "a2 ok, a1 ok", []Check{KeyOrder}},
		{"empty keys swapped", byKey, "e2 ok, e1 ok", []Check{KeyOrder}},
		{"keys of a partition swapped", byPartition, "b1 ok, a1 ok", []Check{KeyOrder}},
		{"swapped after a fault", byKey, "a1 ok, fault, a3 ok, a2 ok", []Check{KeyOrder}},
		{"retry overtaken", byKey, "a1 fail, a2 ok, wait 1s, a1#2 ok", []Check{KeyOrder, RepeatsAreRewinds}},
		{"future dead letter overtaken", byKey, "a1 fail, a2 ok, wait 1s, a1#2 perm, a1 dead", []Check{KeyOrder, RepeatsAreRewinds}},
		{"last attempt overtaken in an outage", byKey, "a1#3 down, a2 ok, a1#3 ok", []Check{KeyOrder, RepeatsAreRewinds}},
		{"overlap", byKey, "a1 start, a2 ok, a1 end", []Check{KeyOrder, NoOverlap}},
		{"overlap after a fault", byKey, "a1 ok, a2 ok, fault, a1 start, a2 ok, a1 end", []Check{NoOverlap}},
		{"success repeated", byKey, "a1 ok, a1 ok", []Check{NoRepeats, RepeatsAreRewinds}},
		{"attempt repeated", byKey, "a1 fail, wait 1s, a1 ok", []Check{NoRepeats, RepeatsAreRewinds}},
		{"attempt past the schedule", byKey, "a1#3 fail, a1#4 ok", []Check{NoRepeats, RepeatsAreRewinds}},
		{"rewind before the fault", byKey, "a1 ok, a2 ok, a1 ok, a2 ok, fault", []Check{RepeatsAreRewinds}},
		{"two rewinds for one fault", byKey, "a1 ok, fault, a1 ok, a1 ok", []Check{RepeatsAreRewinds}},
		{"lone stale repeat", byKey, "a1 ok, a2 ok, fault, a1 ok", []Check{RepeatsAreRewinds}},
		{"gap after a rewind", byKey, "a1 ok, a2 ok, fault, a1 ok, a3 ok", []Check{RepeatsAreRewinds}},
		{"failure passed over after a rewind", byKey, "a1 ok, a2 ok, fault, a1 fail, a2 ok", []Check{RepeatsAreRewinds}},
		{"dead letter doubled", byKey, "a1 perm, fault, a1 perm, a1 dead, a1 dead", []Check{DeadLettersOnce}},
		{"dead letter with attempts left", byKey, "a1 fail, a1 dead", []Check{DeadLettersOnce}},
		{"dead letter of a success", byKey, "a1 perm, fault, a1 ok, a1 dead", []Check{DeadLettersOnce}},
		{"early retry", byKey, "a1 fail, wait 999ms, a1#2 ok", []Check{NeverEarly}},
		{"early second retry", byKey, "a1 fail, wait 1s, a1#2 fail, wait 59s, a1#3 ok", []Check{NeverEarly}},
		{"early after a fault", byKey, "a1 fail, fault, a1#2 ok", []Check{NeverEarly}},
		{"RetryAfter ignored", byKey, "a1 later, wait 59m, a1#2 ok", []Check{NeverEarly}},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				l := play(t, test.route, test.history)
				var broken []Check
				for _, c := range l.Checks() {
					if v, ok := errors.AsType[*Violation](l.Check(c)); ok {
						broken = append(broken, v.Check)
					}
				}
				if err := l.Check(); !slices.Equal(broken, test.broken) || (err == nil) != (broken == nil) {
					t.Errorf("%s\nbreaks %q, want %q\n%v", test.history, broken, test.broken, err)
				}
			})
		})
	}
}

func TestNoRepeatsCanBeAskedForAfterAFault(t *testing.T) {
	t.Parallel()
	err := play(t, worker.Route{}, "a1 ok, fault, a1 ok").Check(NoRepeats)
	const want = "no repeats: 1 found: orders/0/2 ran again, as attempt 1 after attempt 1"
	if err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}
