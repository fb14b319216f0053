package worker

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
	"github.com/keyrail/keyrail/worker/internal/core"
	"github.com/keyrail/keyrail/worker/internal/kafka"
)

const (
	// maxLookahead bounds the runnable records that a partition keeps ready. It
	// is enough to find the deep queues, and leaves a commit room for holes.
	maxLookahead = 256
	// batchFraming is the most that Kafka puts around one record.
	batchFraming = 256
	// failuresPerSecond is how many failed calls a route logs.
	failuresPerSecond = 10
)

// A route is a [Route] at work: what its partitions share.
type route struct {
	Route
	sides    admin.Plan
	failures *kafka.Throttled
	pool     *pool
	paused   atomic.Bool
	measured bool // metrics are wanted

	// These are nil when not in use.
	tracer  *tracer
	limiter *limiter
	outlets *outlets // set before the group is joined
	guard   *guard
	fuse    *fuse

	observer observer // only under workertest

	preparing       chan struct{} // a lock, held across requests
	prepared        time.Time     // when the last preparation that succeeded began
	maxMessageBytes atomic.Int32

	mu        sync.Mutex
	assigned  []*partition              // in order; replaced, never changed
	left      map[int32]<-chan struct{} // closed once a partition's past calls have returned
	totals    tally
	lingering []*kafka.Seat
}

// A tally is what became of calls and records.
type tally struct {
	Counts
	durations, latencies histogram
}

func newRoute(cfg *Config, settings Route, shared *pool) *route {
	log := cfg.Logger.With("topic", settings.Topic)
	r := &route{
		Route:     settings,
		sides:     settings.plan(cfg),
		failures:  kafka.Throttle(log, failuresPerSecond),
		measured:  cfg.Registerer != nil,
		preparing: make(chan struct{}, 1),
		left:      map[int32]<-chan struct{}{},
	}
	if cfg.TracerProvider != nil {
		r.tracer = newTracer(cfg, r.Topic)
	}
	if r.pool = shared; !r.shares(cfg) {
		r.pool = new(pool)
		r.pool.setLimit(r.Concurrency)
	}
	if r.RateLimit.PerSecond > 0 {
		r.limiter = &limiter{RateLimit: r.RateLimit, share: 1}
	}
	if r.AtMostOnce {
		r.Retry = retrytopics.List()
	} else if !r.DisableOutageGuard {
		r.guard = &guard{log: log, changed: r.wake}
	}
	if r.Fuse.DeadLetters > 0 {
		r.fuse = &fuse{Fuse: r.Fuse, log: log, epoch: time.Now()}
	}
	return r
}

// shares reports whether r is in the pool of [Config.SharedConcurrency].
func (r Route) shares(cfg *Config) bool { return cfg.SharedConcurrency != 0 && r.Concurrency == 0 }

// plan returns the side topics that r needs.
func (r Route) plan(cfg *Config) admin.Plan {
	p := admin.Plan{
		Names:        retrytopics.Names{Group: cfg.Group, Source: r.Topic, Template: cfg.SideTopicTemplate},
		Hold:         r.SideTopics == AllSideTopics && r.Order != OrderPartition,
		DLQ:          r.SideTopics != NoSideTopics,
		Timers:       r.Scheduled || r.AllowDefer,
		DLQRetention: r.DeadLetterRetention,

		MaxRecordBytes: cfg.MaxRecordBytes,
	}
	if cfg.Broadcast {
		p.Names.Group = ""
	}
	if p.Hold {
		p.Tiers = r.Retry.Tiers()
	}
	return p
}

// needs reports whether a log is any but a tier that only an earlier schedule had.
func (r *route) needs(log core.Log) bool {
	return log <= core.Source || slices.Contains(r.sides.Tiers, time.Duration(log))
}

// prepare creates, grows and checks the side topics, unless that has been
// done since the given time.
func (r *route) prepare(ctx context.Context, cluster *kafka.Cluster, since time.Time) error {
	select {
	case r.preparing <- struct{}{}:
		defer func() { <-r.preparing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if r.prepared.After(since) {
		return nil
	}
	began := time.Now()
	limit, err := admin.Prepare(ctx, cluster.Client(), r.sides)
	if err == nil {
		r.prepared = began
		r.maxMessageBytes.Store(int32(min(limit, 2*largestRecord)))
	}
	return err
}

func (r *route) coreConfig(partition int32) core.Config {
	return core.Config{
		Names:        r.sides.Names,
		Partition:    partition,
		Order:        [...]core.Order{OrderKey: core.OrderKey, OrderPartition: core.OrderPartition, OrderNone: core.OrderNone}[r.Order],
		Schedule:     r.Retry,
		Tiers:        r.sides.Hold,
		DLQ:          r.sides.DLQ,
		SkipFailed:   r.SkipFailed,
		Park:         r.Park,
		AtMostOnce:   r.AtMostOnce,
		Delay:        r.Delay,
		Timers:       r.sides.Timers,
		Scheduled:    r.Scheduled,
		Horizon:      r.Horizon,
		Lookahead:    r.lookahead(),
		MaxCopyBytes: min(r.sides.MaxRecordBytes, int(r.maxMessageBytes.Load())-retrytopics.MaxBlockBytes-batchFraming),
		Seed:         rand.Uint64(),
	}
}

func (r *route) lookahead() int {
	switch {
	case r.Batch.Handler != nil:
		return max(maxLookahead, r.Batch.Size)
	case r.Order == OrderPartition:
		return 0
	}
	return 2 * int(min(r.pool.limit.Load(), maxLookahead/2))
}

// add returns a new partition of the route, which is yet to be run.
func (r *route) add(m *member, number int32) *partition {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := newPartition(m, r, number, r.left[number])
	r.left[number] = p.done
	at, _ := r.search(number)
	r.assigned = slices.Insert(slices.Clone(r.assigned), at, p)
	return p
}

func (r *route) remove(p *partition) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.assigned = slices.DeleteFunc(slices.Clone(r.assigned), func(q *partition) bool { return q == p })
}

func (r *route) find(number int32) *partition {
	r.mu.Lock()
	defer r.mu.Unlock()
	if at, ok := r.search(number); ok {
		return r.assigned[at]
	}
	return nil
}

func (r *route) search(number int32) (int, bool) {
	return slices.BinarySearchFunc(r.assigned, number, func(p *partition, n int32) int { return cmp.Compare(p.number, n) })
}

func (r *route) partitions() []*partition {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.assigned
}

// wake makes every partition look for calls to start. It does not block.
func (r *route) wake() {
	for _, p := range r.partitions() {
		if t := p.tenure.Load(); t != nil {
			kafka.Signal(t.wake)
		}
	}
}

func (r *route) count(news *tally) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.totals.add(news.Counts, 1)
	r.totals.durations.merge(&news.durations)
	r.totals.latencies.merge(&news.latencies)
}

// tally returns the totals as of the last call of stats.
func (r *route) tally() tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.totals
}

func (r *route) stats() RouteStats {
	s := RouteStats{Topic: r.Topic, Paused: r.paused.Load(), Outage: r.guard.isDown(), FuseBlown: r.fuse.isBlown()}
	if r.guard != nil {
		s.Outages = r.guard.outages.Load()
	}
	for _, p := range r.partitions() {
		s.Partitions = append(s.Partitions, p.stats())
	}
	s.Counts = r.tally().Counts
	return s
}
