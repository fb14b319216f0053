//go:build integration && unix

package chaos

import (
	"math"
	"sync"
)

const never instant = math.MaxInt64

// A history is all that a group's processes have told, and the faults they met.
type history struct {
	mu         sync.Mutex
	calls      []call
	running    map[callID]int // into calls
	faults     []fault
	recoveries map[int][]instant // by process
	latest     [partitions]struct {
		process int
		at      instant
	}
}

type callID struct {
	process int
	number  uint32
}

type position struct {
	partition int32
	offset    int64
}

type call struct {
	position
	process    int
	attempt    int
	replays    int
	checksum   uint32
	cancelled  bool
	start, end instant // end is never if the process was killed first
}

type fault struct {
	kind     faultKind
	process  int // 0 for a fault of the cluster
	from, to instant
}

func (h *history) note(process int, e event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.running == nil {
		h.running, h.recoveries = make(map[callID]int), make(map[int][]instant)
	}
	switch id := (callID{process, e.Call}); e.Kind {
	case recovering:
		h.recoveries[process] = append(h.recoveries[process], e.At)
	case callStarted:
		h.running[id] = len(h.calls)
		h.calls = append(h.calls, call{
			position: position{e.Partition, e.Offset}, process: process, attempt: int(e.Attempt), replays: int(e.Replays),
			checksum: e.Checksum, start: e.At, end: never,
		})
		if latest := &h.latest[e.Partition]; e.At > latest.at {
			latest.process, latest.at = process, e.At
		}
	case callEnded, callCancelled:
		c := &h.calls[h.running[id]]
		c.end, c.cancelled = e.At, e.Kind == callCancelled
		delete(h.running, id)
	}
}

func (h *history) beginFault(kind faultKind, process int) (over func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	i := len(h.faults)
	h.faults = append(h.faults, fault{kind, process, now(), never})
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.faults[i].to = now()
	}
}

func (h *history) faultCount() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.faults)
}

// calledSince reports whether a process made the latest call of some partition,
// after an instant.
func (h *history) calledSince(since instant, process int) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, latest := range h.latest {
		if latest.at > since && latest.process == process {
			return true
		}
	}
	return false
}

// allCalledSince reports whether each partition's latest call came after an
// instant, from any process but one.
func (h *history) allCalledSince(since instant, except int) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, latest := range h.latest {
		if latest.at <= since || latest.process == except {
			return false
		}
	}
	return true
}
