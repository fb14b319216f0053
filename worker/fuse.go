package worker

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// fuseSlices is the number of steps in which a fuse's window slides.
const fuseSlices = 20

// A fuse is a [Fuse] at work. A nil fuse never blows.
type fuse struct {
	Fuse
	log   *slog.Logger
	epoch time.Time
	blown atomic.Bool

	mu     sync.Mutex
	slices [fuseSlices]fuseSlice
}

type fuseSlice struct {
	number         int64 // since the epoch
	finished, dead int
}

func (f *fuse) isBlown() bool { return f != nil && f.blown.Load() }

// reset mends a blown fuse, and then calls mended.
func (f *fuse) reset(mended func()) {
	if !f.isBlown() {
		return
	}
	f.mu.Lock()
	clear(f.slices[:])
	f.blown.Store(false)
	f.mu.Unlock()
	f.log.Info("an operator has reset the fuse")
	mended()
}

// count takes what became of a call's record.
func (f *fuse) count(fate core.Fate, now time.Time) {
	if fate == core.Retrying || fate == core.Unfinished {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	number := int64(now.Sub(f.epoch) / (f.Window / fuseSlices))
	current := &f.slices[number%fuseSlices]
	if current.number < number {
		*current = fuseSlice{number: number}
	}
	if current.finished++; fate == core.Done {
		return
	}
	current.dead++

	var finished, dead int
	for _, s := range f.slices {
		if s.number > number-fuseSlices {
			finished, dead = finished+s.finished, dead+s.dead
		}
	}
	if dead >= f.DeadLetters && float64(dead) >= f.Ratio*float64(finished) && !f.blown.Swap(true) {
		f.log.Error("the fuse has blown, and the route starts no more calls; fix the handler, and run keyrail resume or restart the worker",
			"dead_letters", dead, "finished", finished, "window", f.Window)
	}
}
