package pass

import (
	"encoding/binary"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// PutNumber writes a record's number into the first eight bytes of its value.
func PutNumber(value []byte, record int64) { binary.BigEndian.PutUint64(value, uint64(record)) }

func number(value []byte) int64 { return int64(binary.BigEndian.Uint64(value)) }

var errArranged = errors.New("an arranged failure")

// A Handler is the work that every contestant does, and its counts. It is safe
// for concurrent use.
type Handler struct {
	Handling
	epoch      time.Time
	tallies    []tally
	unfinished atomic.Int64  // partitions
	drained    chan struct{} // closed at the backlog's last record

	mu    sync.Mutex
	calls []Call
}

// A tally has a partition's counts on cache lines of their own. One shared
// counter would cost a contestant with many goroutines more than a single loop.
type tally struct {
	finished, sleeps, slept atomic.Int64
	backlog                 int64
	_                       [96]byte
}

func newHandler(spec Spec) *Handler {
	h := &Handler{Handling: spec.Handling, epoch: time.Now(), tallies: make([]tally, spec.Partitions), drained: make(chan struct{})}
	for p, n := range spec.Backlog {
		h.tallies[p].backlog = n
		if n > 0 {
			h.unfinished.Add(1)
		}
	}
	return h
}

// Handle makes one attempt at a record. Attempts start at 1.
func (h *Handler) Handle(partition int32, value []byte, attempt int) error {
	var start int64
	if h.LogCalls {
		start = h.now()
	}
	if h.Sleep > 0 {
		h.Work(partition)
	}
	failed := h.FailShare > 0 && attempt == 1 && fate(number(value)) < h.FailShare
	if h.LogCalls {
		call := Call{Record: number(value), Attempt: attempt, Start: start, End: h.now(), Failed: failed}
		h.mu.Lock()
		h.calls = append(h.calls, call)
		h.mu.Unlock()
	}
	if failed {
		return errArranged
	}
	h.Finish(partition)
	return nil
}

// Work is the sleep of one call, for a contestant that cannot use Handle.
func (h *Handler) Work(partition int32) {
	start := h.now()
	time.Sleep(h.Sleep)
	t := &h.tallies[partition]
	t.slept.Add(h.now() - start)
	t.sleeps.Add(1)
}

// Finish counts a record as done, for a contestant that cannot use Handle.
func (h *Handler) Finish(partition int32) {
	t := &h.tallies[partition]
	if t.finished.Add(1) == t.backlog && h.unfinished.Add(-1) == 0 {
		close(h.drained)
	}
}

// now is the wall clock, which processes share, made monotonic.
func (h *Handler) now() int64 { return h.epoch.UnixNano() + int64(time.Since(h.epoch)) }

func (h *Handler) counts() Reading {
	r := Reading{Time: h.now()}
	for i := range h.tallies {
		t := &h.tallies[i]
		r.Finished += t.finished.Load()
		r.Sleeps += t.sleeps.Load()
		r.Slept += time.Duration(t.slept.Load())
	}
	return r
}

// fate spreads record numbers evenly over [0, 1) with SplitMix64, so that the
// same records fail for every contestant.
func fate(record int64) float64 {
	z := uint64(record+1) * 0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return float64((z^z>>31)>>11) / (1 << 53)
}
