package worker

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keyrail/keyrail/worker/internal/core"
)

// A guard shares a [core.Guard] among a route's partitions. While calls
// succeed it takes no lock. A nil guard never sees an outage.
type guard struct {
	log     *slog.Logger
	changed func() // partitions may be allowed more than they were

	down, uneasy atomic.Bool
	outages      atomic.Int64 // announced

	mu        sync.Mutex
	state     core.Guard
	began     time.Time
	announced bool
}

func (g *guard) isDown() bool { return g != nil && g.down.Load() }

// isCalm reports whether a success need not be judged.
func (g *guard) isCalm() bool { return g == nil || !g.uneasy.Load() }

// next returns the call that a partition may start now, if any, and in an
// outage the time at which to ask again.
func (g *guard) next(p *core.Partition, number int32, now time.Time) (*core.Call, time.Time) {
	if !g.isDown() {
		return p.Next(now, core.AllKinds), time.Time{}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.state.Down() {
		return p.Next(now, core.AllKinds), time.Time{}
	}
	first, second, change := g.state.Permits(number, now)
	c := p.Next(now, first)
	if c == nil && second != 0 {
		c = p.Next(now, second)
	}
	if c != nil {
		g.state.Probing(number, now)
		_, _, change = g.state.Permits(number, now)
	}
	return c, change
}

// judge returns the verdict to finish a call with. f is nil for a success.
func (g *guard) judge(c *core.Call, o *core.Outcome, f *failure, now time.Time) core.Verdict {
	if g == nil || f == nil && g.isCalm() {
		return o.Verdict
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	was := g.state.Down()
	verdict := g.state.Judge(c, *o, now)
	down := g.state.Down()
	g.down.Store(down)
	g.uneasy.Store(!g.state.Calm())
	if was || down {
		g.changed()
	}
	// One record that is unavailable by itself stops the route for a moment,
	// which is not worth a line.
	switch {
	case down && !was:
		g.began = now
	case down && !g.announced && f.isError() && (g.state.Confirmed() || now.Sub(g.began) > time.Second):
		g.announced = true
		g.outages.Add(1)
		g.log.Error("the handler's dependency seems to be down: probing once a second, and spending no attempts, until a call succeeds; "+
			"to retry on the schedule instead, set DisableOutageGuard (--disable-outage-guard)", "error", f.shown)
	case !down && g.announced:
		g.announced = false
		g.log.Info("the outage is over", "lasted", now.Sub(g.began).Round(time.Millisecond))
	}
	return verdict
}
