package worker

import (
	"math"
	"sync"
	"time"
)

// limiterSlack is how much unused time a rate limit makes up for. Without any,
// each late timer would lower the rate.
const limiterSlack = 20 * time.Millisecond

// A limiter spaces a route's calls evenly, and gives out turns in the order
// asked. A nil limiter lets all go at once.
type limiter struct {
	RateLimit

	mu    sync.Mutex
	share float64 // of the limit that is this worker's
	next  time.Time
}

// reserve takes turns for n records, and returns when the first may start.
func (l *limiter) reserve(now time.Time, n int) time.Time {
	if l == nil {
		return now
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	at := now.Add(-limiterSlack)
	if l.next.After(at) {
		at = l.next
	}
	l.next = at.Add(time.Duration(float64(n) * float64(time.Second) / (l.PerSecond * l.share)))
	return at
}

// largestBatch keeps a batch within a second's worth of the limit.
func (l *limiter) largestBatch() int {
	if l == nil {
		return math.MaxInt
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return int(max(l.PerSecond*l.share, 1))
}

// own says how many of the topic's partitions this worker has.
func (l *limiter) own(mine, all int) {
	if l != nil && l.WholeGroup && mine > 0 {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.share = float64(mine) / float64(max(all, mine))
	}
}
