package core

import "math/bits"

// Kinds is a set of kinds of call.
type Kinds uint8

// The kinds of call.
const (
	Untried Kinds = 1 << iota // of records that have never failed
	Retries

	AllKinds = Untried | Retries
)

const (
	depthLevels = 4 // of keys with 1, 2-3, 4-7 and more records in memory
	retryLevel  = depthLevels
	replayLevel = retryLevel + 1
	// One pick in this many goes to the call that has waited longest.
	agedPick = 4
)

// ready holds the calls that could start now, at most one per key and one of its
// replays. Replays go first, then retries, then the keys with the deepest queues, whose records can only run one
// after another and so decide when a backlog ends.
type ready struct {
	levels  [replayLevel + 1]queue
	untried int
	pushes  uint64
	picks   uint64
}

func (r *ready) push(c *Call, depth int) {
	level := retryLevel + count(c.log == Control)
	if c.failure == nil {
		level = min(bits.Len(uint(depth)), depthLevels) - 1
		r.untried++
	}
	r.pushes++
	c.queued = r.pushes
	r.levels[level].push(c)
}

func (r *ready) retries() int { return r.levels[retryLevel].len + r.levels[replayLevel].len }

func (r *ready) has(kinds Kinds) bool {
	return kinds&Untried != 0 && r.untried > 0 || kinds&Retries != 0 && r.retries() > 0
}

// urgent reports whether any call ranks above a key's only record.
func (r *ready) urgent() bool { return r.untried > r.levels[0].len || r.retries() > 0 }

func (r *ready) pop(kinds Kinds) *Call {
	if !r.has(kinds) {
		return nil
	}
	low, high := 0, replayLevel
	if kinds&Untried == 0 {
		low = retryLevel
	}
	if kinds&Retries == 0 {
		high = retryLevel - 1
	}
	r.picks++
	var best *queue
	for level := high; level >= low; level-- {
		q := &r.levels[level]
		if q.len > 0 && (best == nil || q.head.queued < best.head.queued) {
			best = q
			if r.picks%agedPick != 0 {
				break
			}
		}
	}
	c := best.pop()
	if c.failure == nil {
		r.untried--
	}
	return c
}
