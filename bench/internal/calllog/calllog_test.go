package calllog

import (
	"slices"
	"testing"
	"time"

	"github.com/keyrail/keyrail/bench/internal/pass"
	"github.com/keyrail/keyrail/worker/workertest/promises"
)

// keyed has one letter for each record, its key. Capitals lie in partition 1.
type keyed string

func (k keyed) Key(record int64) int32 { return int32(k[record]) }

func (k keyed) Partition(record int64) int32 {
	if k[record] < 'a' {
		return 1
	}
	return 0
}

func first(record, start, end int64) pass.Call {
	return pass.Call{Record: record, Attempt: 1, Start: start, End: end}
}

func failure(record, start, end int64) pass.Call {
	return pass.Call{Record: record, Attempt: 1, Start: start, End: end, Failed: true}
}

func retry(record, start, end int64) pass.Call {
	return pass.Call{Record: record, Attempt: 2, Start: start, End: end}
}

func TestViolations(t *testing.T) {
	checks := []promises.Check{promises.NothingLost, promises.KeyOrder, promises.NoOverlap, promises.NoRepeats}
	for name, test := range map[string]struct {
		calls []pass.Call
		want  []int
	}{
		"the key waits":       {[]pass.Call{failure(0, 1, 2), retry(0, 5, 6), first(1, 6, 6)}, []int{0, 0, 0, 0}},
		"a record is lost":    {[]pass.Call{first(0, 1, 2)}, []int{1, 0, 0, 0}},
		"the key goes on":     {[]pass.Call{failure(0, 1, 2), first(1, 3, 4), retry(0, 5, 6)}, []int{0, 1, 0, 0}},
		"two calls at once":   {[]pass.Call{first(1, 2, 3), first(0, 1, 4)}, []int{0, 1, 1, 0}},
		"a record runs twice": {[]pass.Call{first(0, 1, 2), first(1, 3, 4), first(1, 5, 6)}, []int{0, 0, 0, 1}},
	} {
		for i, check := range checks {
			if got := Violations(test.calls, keyed("aa"), 2, check); got != test.want[i] {
				t.Errorf("%s: %v is broken %d times, want %d", name, check, got, test.want[i])
			}
		}
	}
}

func TestLatenciesLeaveOutWarmUpAndWaitingKeys(t *testing.T) {
	sent := []int64{5, 10, 20, 30, 200}
	calls := []pass.Call{first(0, 6, 7), failure(1, 13, 14), first(3, 34, 35), retry(1, 100, 101), first(2, 102, 103), first(4, 205, 206)}
	if got, want := Latencies(calls, keyed("abbcb"), sent, 10), []time.Duration{3, 4, 5}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestLateness(t *testing.T) {
	calls := []pass.Call{failure(0, 1, 2), failure(1, 3, 4), retry(1, 13, 14), retry(0, 17, 18), failure(2, 20, 21)}
	got, pending := Lateness(calls, 10)
	if want := []time.Duration{-1, 5}; !slices.Equal(got, want) || pending != 2 {
		t.Errorf("got %v with %d pending, want %v with 2", got, pending, want)
	}
}

func TestStarvationCountsFromBeingReadyAndPassedOver(t *testing.T) {
	// Record 1 waits for its key until 50, and is then passed over for 10.
	// Record 3 starts last, but nothing in its partition overtook it.
	calls := []pass.Call{first(2, 2, 3), first(0, 1, 50), first(1, 60, 61), first(3, 500, 501)}
	if got := LongestStarvation(calls, keyed("aabC")); got != 10 {
		t.Errorf("got %v, want 10ns", got)
	}
}

func TestMoves(t *testing.T) {
	old := []pass.Call{first(0, 1, 2), first(1, 3, 4), first(2, 5, 6)}
	next := []pass.Call{first(4, 12, 13), first(3, 11, 14)}
	if got, want := Moves(old, next, keyed("abCab")), []Move{{Resumed: 11, Pause: 7}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestQuantile(t *testing.T) {
	for q, want := range map[float64]time.Duration{0: 1, 0.5: 2, 0.99: 4, 1: 4} {
		if got := Quantile([]time.Duration{4, 1, 3, 2}, q); got != want {
			t.Errorf("quantile %v is %v, want %v", q, got, want)
		}
	}
}
