package worker

import (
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

// reserve takes turns for up to n records, but for no more than a second's worth
// of the limit. It returns how many, and when they may start.
func (l *limiter) reserve(now time.Time, n int) (int, time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	rate := l.PerSecond * l.share
	n = min(n, int(max(rate, 1)))
	at := now.Add(-limiterSlack)
	if l.next.After(at) {
		at = l.next
	}
	l.next = at.Add(time.Duration(float64(n) * float64(time.Second) / rate))
	return n, at
}

// own says how many of the topic's partitions this worker has.
func (l *limiter) own(mine, all int) {
	if l != nil && l.WholeGroup && mine > 0 {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.share = float64(mine) / float64(max(all, mine))
	}
}

// An allowance is the turns that one partition has from its route's limiter. A
// record that does not reach the handler gives its turn back to it.
type allowance struct {
	turns    int // that may be used now; it means nothing without a limiter
	reserved int // that may be used from at on
	at       time.Time
	kept     time.Time // since when it has had its turns
}

// giveBack returns the turns of records that did not reach the handler.
func (a *allowance) giveBack(n int, now time.Time) {
	if n > 0 {
		a.turns, a.kept = a.turns+n, now
	}
}

// ask returns when there is a turn to use, and reserves up to n if there is none.
func (a *allowance) ask(l *limiter, now time.Time, n int) time.Time {
	// Turns that piled up in a pause or an outage would all be used at once.
	if now.Sub(a.kept) > time.Second {
		a.turns = 0
	}
	if now.Sub(a.at) > time.Second {
		a.reserved = 0
	}
	if l == nil || a.turns > 0 {
		return now
	}
	if a.reserved == 0 {
		a.reserved, a.at = l.reserve(now, n)
	}
	if !now.Before(a.at) {
		a.turns, a.reserved, a.kept = a.reserved, 0, a.at
	}
	return a.at
}
