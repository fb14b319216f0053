package worker

import (
	"math/bits"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// While other partitions wait, a goroutine stays with one for this long.
	turnTime = time.Millisecond
	// It stays for up to this many more calls if they are urgent.
	urgentCalls = 8

	highestPriority = 9
	// One turn in this many goes to the offer that has waited longest, whatever
	// its priority.
	agedTurn = 16
)

// A pool shares concurrency among partitions, which take turns by priority. It
// starts a goroutine when there is a call to make and room for it, and the
// goroutine ends when there is none.
type pool struct {
	// These are changed under mu.
	limit, workers, waiting atomic.Int64
	levels                  atomic.Uint32 // a bit for each that has offers

	mu      sync.Mutex
	offers  [highestPriority + 1][]offer
	offered uint64
	turns   uint64
}

type offer struct {
	tenure *tenure
	number uint64
}

// unused reports whether each partition's goroutine makes its own calls.
func (p *pool) unused() bool { return p.limit.Load() == 0 }

func (p *pool) setLimit(n int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.limit.Store(int64(n))
	for range p.waiting.Load() {
		p.grow()
	}
}

func (p *pool) grow() {
	if p.workers.Load() < p.limit.Load() {
		p.workers.Add(1)
		go p.work()
	}
}

// offer asks for one goroutine to work on t, whose lock must be held. That one
// asks for the next if there is more to do.
func (p *pool) offer(t *tenure) {
	if t.offered {
		return
	}
	t.offered = true
	level := t.route.Priority
	p.mu.Lock()
	defer p.mu.Unlock()
	p.offered++
	p.offers[level] = append(p.offers[level], offer{t, p.offered})
	p.levels.Or(1 << level)
	p.waiting.Add(1)
	p.grow()
}

func (p *pool) work() {
	for t := p.take(); t != nil; t = p.take() {
		t.mu.Lock()
		t.offered = false
		t.work(true)
		t.mu.Unlock()
	}
}

// take returns the tenure whose turn it is, or nil to end a goroutine.
func (p *pool) take() *tenure {
	p.mu.Lock()
	defer p.mu.Unlock()
	level := p.highest()
	if level < 0 || p.workers.Load() > p.limit.Load() {
		p.workers.Add(-1)
		return nil
	}
	if p.turns++; p.turns%agedTurn == 0 {
		for l, offers := range p.offers {
			if len(offers) > 0 && offers[0].number < p.offers[level][0].number {
				level = l
			}
		}
	}
	offers := p.offers[level]
	t := offers[0].tenure
	if offers[0], p.offers[level] = (offer{}), offers[1:]; len(offers) == 1 {
		p.levels.And(^uint32(1 << level))
	}
	p.waiting.Add(-1)
	return t
}

// highest returns the highest level that has an offer, or -1.
func (p *pool) highest() int { return bits.Len32(p.levels.Load()) - 1 }

// A turn is one goroutine's stay with one tenure.
type turn struct {
	began time.Time
	extra int
}

// over reports whether the goroutine should leave the tenure.
func (u *turn) over(t *tenure, now time.Time) bool {
	p := t.route.pool
	if p.workers.Load() > p.limit.Load() || p.highest() > t.route.Priority {
		return true
	}
	if p.waiting.Load() <= int64(one(t.offered)) || now.Sub(u.began) < turnTime {
		return false
	}
	u.extra++
	return u.extra > urgentCalls || !t.state.Urgent()
}
