package workertest

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/keyrail/keyrail/worker"
)

// An idleness is how long a test has gone without getting anywhere.
type idleness struct {
	// beats counts signs of life, for a watcher outside the fake clock.
	beats atomic.Int64

	mu       sync.Mutex
	patience time.Duration
	acted    time.Time // when the test last did something
	since    time.Time
}

func (i *idleness) setPatience(d time.Duration) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.patience = d
}

// restart notes that the test has done something.
func (i *idleness) restart() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.acted = time.Now()
	i.since = i.acted
}

// finished notes that a record has finished. One that a handler has written
// since the test last acted does not count, or a loop of them would never fail.
func (i *idleness) finished(r *worker.Record) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if !r.Timestamp.After(i.acted) {
		i.since = time.Now()
		i.beats.Add(1)
	}
}

// state returns how long it has lasted, and how long it may.
func (i *idleness) state() (lasted, patience time.Duration) {
	i.mu.Lock()
	defer i.mu.Unlock()
	return time.Since(i.since), i.patience
}
