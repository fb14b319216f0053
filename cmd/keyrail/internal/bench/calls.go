package bench

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/keyrail/keyrail/worker"
)

// A call's times count from the start of its log.
type call struct {
	start, end time.Duration
	failed     bool
}

// A callLog is a handler that times another. It hides failures from the worker,
// whose retries and outage guard would change the load.
type callLog struct {
	next   worker.Handler
	opened time.Time

	mu      sync.Mutex
	calls   []call
	lastErr error
}

func (l *callLog) Handle(ctx context.Context, r *worker.Record) error {
	start := l.now()
	err := l.next.Handle(ctx, r)
	c := call{start, l.now(), err != nil}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, c)
	if err != nil {
		l.lastErr = err
	}
	return nil
}

func (l *callLog) now() time.Duration { return time.Since(l.opened) }

func (l *callLog) ended() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.calls)
}

// lastEnd must not be called before a call has ended.
func (l *callLog) lastEnd() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.calls[len(l.calls)-1].end
}

// summarize describes the calls that ran between from and to. A call adds to the
// rate by the part of it that lies inside, so the rate is right even if calls
// end in waves or outlast the window.
func (l *callLog) summarize(from, to time.Duration) point {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := point{lastErr: l.lastErr}
	var times []time.Duration
	for _, c := range l.calls {
		if c.end <= from || c.start >= to {
			continue
		}
		took := c.end - c.start
		times = append(times, took)
		p.mean += took
		switch {
		case c.failed:
			p.failures++
		case took == 0:
			p.rate++
		default:
			p.rate += float64(min(c.end, to)-max(c.start, from)) / float64(took)
		}
	}
	if p.calls = len(times); p.calls > 0 {
		slices.Sort(times)
		p.rate /= (to - from).Seconds()
		p.mean /= time.Duration(p.calls)
		p.p99 = times[(99*p.calls+99)/100-1]
	}
	return p
}
