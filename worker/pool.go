package worker

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// While other partitions wait, a goroutine stays with one for this long.
	turnTime = time.Millisecond
	// It stays for up to this many more calls if they are urgent.
	urgentCalls = 8
)

// A pool shares a route's concurrency among its partitions, which take turns.
// It starts a goroutine when there is a call to make and room for it, and the
// goroutine ends when there is none.
type pool struct {
	limit   int
	waiting atomic.Int32 // len(offers)

	mu      sync.Mutex
	offers  []*tenure
	workers int
}

// offer asks for one goroutine to work on t, whose lock must be held. That one
// asks for the next if there is more to do.
func (p *pool) offer(t *tenure) {
	if t.offered {
		return
	}
	t.offered = true
	p.mu.Lock()
	defer p.mu.Unlock()
	p.offers = append(p.offers, t)
	p.waiting.Add(1)
	if p.workers < p.limit {
		p.workers++
		go p.work()
	}
}

func (p *pool) work() {
	for t := p.take(); t != nil; t = p.take() {
		t.mu.Lock()
		t.offered = false
		t.work()
		t.mu.Unlock()
	}
}

// take returns the tenure that has waited longest, or nil to end a goroutine.
func (p *pool) take() *tenure {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.offers) == 0 {
		p.workers--
		return nil
	}
	t := p.offers[0]
	p.offers[0], p.offers = nil, p.offers[1:]
	p.waiting.Add(-1)
	return t
}

// A turn is one goroutine's stay with one tenure.
type turn struct {
	began time.Time
	extra int
}

// over reports whether the goroutine should go on to another tenure.
func (u *turn) over(t *tenure, now time.Time) bool {
	others := t.route.pool.waiting.Load()
	if t.offered {
		others--
	}
	if others <= 0 || now.Sub(u.began) < turnTime {
		return false
	}
	u.extra++
	return u.extra > urgentCalls || !t.state.Urgent()
}
