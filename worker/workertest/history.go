package workertest

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/keyrail/keyrail/worker"
)

// keptLogLines is how much of the workers' log a failed test shows.
const keptLogLines = 15

// A position is a record's place in its source topic.
type position struct {
	topic     string
	partition int32
	offset    int64
}

func positionOf(r *worker.Record) position { return position{r.Topic, r.Partition, r.Offset} }

// A history is what the workers of one group have done.
type history struct {
	news chan struct{} // holds a token once something has been added

	// The test's goroutine has these to itself.
	workers []*Worker
	from    map[string][]int64 // by topic and partition, the first offset that may yet run

	mu      sync.Mutex
	results []Result
	running map[*worker.Record]time.Time // since when
	exited  bool                         // a handler has ended its goroutine
	log     []string
}

func newHistory() *history {
	return &history{news: make(chan struct{}, 1), from: map[string][]int64{}, running: map[*worker.Record]time.Time{}}
}

func (h *history) add(r Result) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.results = append(h.results, r)
	select {
	case h.news <- struct{}{}:
	default:
	}
}

// all returns the results so far, which the caller must not change.
func (h *history) all() []Result {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clip(h.results)
}

// during makes a call, and notes that the records are in it until it ends.
func (h *history) during(records []*worker.Record, call func() error) error {
	h.mu.Lock()
	for _, r := range records {
		h.running[r] = time.Now()
	}
	h.mu.Unlock()
	returned := false
	defer func() {
		v := recover()
		h.mu.Lock()
		defer h.mu.Unlock()
		for _, r := range records {
			delete(h.running, r)
		}
		if v != nil {
			panic(v) // for the worker to judge
		}
		h.exited = h.exited || !returned
	}()
	err := call()
	returned = true
	return err
}

func (h *history) hasExited() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.exited
}

// calls returns since when each record that is in a call has been.
func (h *history) calls() map[position]time.Time {
	h.mu.Lock()
	defer h.mu.Unlock()
	calls := make(map[position]time.Time, len(h.running))
	for r, since := range h.running {
		calls[positionOf(r)] = since
	}
	return calls
}

func (h *history) addLog(line string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.log = append(h.log[max(len(h.log)-keptLogLines+1, 0):], line)
}

func (h *history) logTail() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return strings.Join(h.log, "")
}
