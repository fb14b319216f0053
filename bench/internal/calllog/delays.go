package calllog

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/keyrail/keyrail/bench/internal/pass"
)

// Quantile returns the least of the durations that at least the share q of them
// do not exceed. It sorts them, and there must be at least one.
func Quantile(durations []time.Duration, q float64) time.Duration {
	slices.Sort(durations)
	return durations[max(int(math.Ceil(q*float64(len(durations))))-1, 0)]
}

// Latencies returns the time from being sent to the first call, for the records
// sent from since on. It leaves out a record that was sent while an earlier one
// of its key was unfinished, since that wait is the price of key order.
func Latencies(calls []pass.Call, records Records, sent []int64, since int64) []time.Duration {
	var latencies []time.Duration
	free := make(map[int32]int64) // when each key's records so far had all finished
	for _, c := range byRecord(calls) {
		key, sentAt := records.Key(c.Record), sent[c.Record]
		if c.Attempt == 1 && sentAt >= since && free[key] <= sentAt {
			latencies = append(latencies, time.Duration(c.Start-sentAt))
		}
		free[key] = c.End
		if c.Failed {
			free[key] = math.MaxInt64
		}
	}
	return latencies
}

// Lateness returns how long after its due time each retry started, and the most
// retries that were pending at once.
func Lateness(calls []pass.Call, delay time.Duration) (lateness []time.Duration, mostPending int) {
	due := make(map[int64]int64)
	for _, e := range events(calls) {
		c := calls[e.call]
		if at, pending := due[c.Record]; pending && e.start {
			lateness = append(lateness, time.Duration(c.Start-at))
			delete(due, c.Record)
		} else if !e.start && c.Failed {
			due[c.Record] = c.End + int64(delay)
			mostPending = max(mostPending, len(due))
		}
	}
	return lateness, mostPending
}

// LongestStarvation returns the longest that a record was passed over: from when
// its key was free and a later record of its partition had started, which proves
// that it had been fetched, until its own call.
func LongestStarvation(calls []pass.Call, records Records) time.Duration {
	sorted := byRecord(calls)
	overtaken := make([]int64, len(sorted))
	earliest := make(map[int32]int64) // start among each partition's later records
	for i, c := range slices.Backward(sorted) {
		p := records.Partition(c.Record)
		earliest[p] = min(cmp.Or(earliest[p], c.Start), c.Start)
		overtaken[i] = earliest[p]
	}

	var longest int64
	free := make(map[int32]int64)
	for i, c := range sorted {
		key := records.Key(c.Record)
		longest = max(longest, c.Start-max(overtaken[i], free[key]))
		free[key] = c.End
	}
	return time.Duration(longest)
}

// A Move is a partition's passing from one worker to another.
type Move struct {
	Resumed int64         // the start of its first call on the new worker
	Pause   time.Duration // since the end of its last call on the old one
}

// Moves returns the move of each partition that both workers served.
func Moves(old, next []pass.Call, records Records) []Move {
	last, first := make(map[int32]int64), make(map[int32]int64)
	for _, c := range old {
		p := records.Partition(c.Record)
		last[p] = max(last[p], c.End)
	}
	for _, c := range next {
		p := records.Partition(c.Record)
		first[p] = min(cmp.Or(first[p], c.Start), c.Start)
	}
	var moves []Move
	for p, end := range last {
		if start, moved := first[p]; moved {
			moves = append(moves, Move{start, time.Duration(start - end)})
		}
	}
	return moves
}

func byRecord(calls []pass.Call) []pass.Call {
	return slices.SortedFunc(slices.Values(calls), func(a, b pass.Call) int {
		return cmp.Or(cmp.Compare(a.Record, b.Record), cmp.Compare(a.Start, b.Start))
	})
}
