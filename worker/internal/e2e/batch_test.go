package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// A sink is a batch handler with an overhead for each call. It passes each
// record to the group's ledger and on to a handler, leaves alone those behind a
// failed one, and checks that no key is in two running batches.
type sink struct {
	group    *group
	overhead time.Duration
	each     worker.Handler
	running  crowd

	mu      sync.Mutex
	busy    map[string]bool
	batches [][]int64 // of offsets
}

// BatchGroup is [cluster.Group] for one route, whose Handler gets the records
// of its batches.
func (c *cluster) BatchGroup(partitions int32, overhead time.Duration, route worker.Route) (*group, *sink) {
	s := &sink{overhead: overhead, each: route.Handler, busy: map[string]bool{}}
	if s.each == nil {
		s.each = worker.HandlerFunc(obey)
	}
	route.Handler, route.Batch.Handler = nil, s
	s.group = c.Group(partitions, route)
	return s.group, s
}

func (s *sink) lane(r *worker.Record) string {
	switch order := s.group.Config.Routes[0].Order; {
	case order == worker.OrderPartition:
		return fmt.Sprint(r.Partition)
	case order == worker.OrderNone || r.Key == nil:
		return r.ID()
	}
	return string(r.Key)
}

func (s *sink) HandleBatch(ctx context.Context, records []*worker.Record) error {
	defer s.running.Enter()()
	defer s.occupy(records)()
	time.Sleep(s.overhead)
	errs, stopped := make(worker.BatchErrors, len(records)), map[string]bool{}
	for i, r := range records {
		if lane := s.lane(r); !stopped[lane] {
			errs[i] = s.group.watch(s.each).Handle(ctx, r)
			stopped[lane] = errs[i] != nil
		}
	}
	return errs
}

func (s *sink) occupy(records []*worker.Record) (vacate func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var offsets []int64
	for _, r := range records {
		offsets = append(offsets, r.Offset)
		if s.busy[s.lane(r)] || r.Partition != records[0].Partition {
			s.group.t.Errorf("%s is beside another batch of its key, or in another partition's", r.ID())
		}
	}
	s.batches = append(s.batches, offsets)
	for _, r := range records {
		s.busy[s.lane(r)] = true
	}
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, r := range records {
			delete(s.busy, s.lane(r))
		}
	}
}

func (s *sink) Batches() [][]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.batches)
}

func (s *sink) Largest() (most int) {
	for _, b := range s.Batches() {
		most = max(most, len(b))
	}
	return most
}

func TestBatchesKeepThePromisesThroughFailuresAndRestarts(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		route worker.Route
		keys  int
		play  func(*testing.T, func(*testing.T, *cluster))
	}{
		"key order":       {worker.Route{Concurrency: 4}, 60, scenario},
		"few keys":        {worker.Route{Concurrency: 4}, 4, fakeTimeScenario},
		"inline":          {worker.Route{}, 60, fakeTimeScenario},
		"in place":        {worker.Route{Concurrency: 4, SideTopics: worker.DeadLetterOnly}, 20, fakeTimeScenario},
		"partition order": {worker.Route{Concurrency: 4, Order: worker.OrderPartition}, 60, fakeTimeScenario},
		"no order":        {worker.Route{Concurrency: 4, Order: worker.OrderNone}, 4, fakeTimeScenario},
	} {
		t.Run(name, func(t *testing.T) {
			c.play(t, func(t *testing.T, cluster *cluster) {
				c.route.Retry, c.route.Batch = quick, worker.Batch{Size: 16, Wait: 5 * time.Millisecond}
				g, s := cluster.BatchGroup(2, 20*time.Millisecond, c.route)
				events := traffic(t, 800, c.keys)
				g.Produce(events...)
				for _, finished := range []int{100, 400} {
					w := g.Start()
					g.AwaitFinished(finished)
					w.Stop()
				}
				g.Start()
				expectEqual(t, "dead letters", len(g.Finish()), doomed(events))
				expectEqual(t, "the largest batch", s.Largest(), 16)
				expectBetween(t, "most batches at once", s.running.Peak(), 1, max(c.route.Concurrency, 2))
			})
		})
	}
}

func TestBatchesOnlyRewindAfterACrash(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		g, _ := c.BatchGroup(2, 20*time.Millisecond, worker.Route{Concurrency: 4, Retry: quick, Batch: worker.Batch{Size: 16}})
		g.Config.SessionTimeout = shortSession
		events := traffic(t, 800, 20)
		g.Produce(events...)
		victim := g.Start()
		g.AwaitFinished(300)
		g.Ledger.Fault()
		victim.Cut()
		g.Start()
		expectEqual(t, "dead letters", len(g.Finish()), doomed(events))
	})
}

func TestBatchWaitsToFillButNoLonger(t *testing.T) {
	t.Parallel()
	for _, concurrency := range []int{0, 4} {
		t.Run(fmt.Sprint("concurrency ", concurrency), func(t *testing.T) {
			fakeTimeScenario(t, func(t *testing.T, c *cluster) {
				g, s := c.BatchGroup(1, 0, worker.Route{Concurrency: concurrency, Batch: worker.Batch{Size: 4, Wait: 2 * time.Second}})
				g.AwaitSettled(g.Start())
				// One trickles in, one fills, and the record left over waits afresh.
				g.Produce(keyless("ok"))
				time.Sleep(time.Second)
				g.Produce(keyless("ok"))
				g.AwaitFinished(2)
				g.Produce(distinctKeys(5, "ok")...)
				g.Finish()

				expectEqual(t, "batches", fmt.Sprint(s.Batches()), "[[0 1] [2 3 4 5] [6]]")
				for offset, want := range map[int]time.Duration{0: 2 * time.Second, 2: 0, 6: 2 * time.Second} {
					call := g.Calls()[offset]
					expectBetween(t, fmt.Sprint("the wait of offset ", offset), call.At.Sub(call.Timestamp), want, want+50*time.Millisecond)
				}
			})
		})
	}
}

func TestBatchesFillUnderSteadyTraffic(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		g, s := c.BatchGroup(1, 0, worker.Route{Batch: worker.Batch{Size: 50, Wait: 400 * time.Millisecond}})
		g.AwaitSettled(g.Start())
		g.Stream(distinctKeys(600, "ok")) // 20 each 100 ms
		g.AwaitFinished(600)
		g.Finish()
		expectEqual(t, "batches", len(s.Batches()), 12)
	})
}

func TestBatchesAreTwentyTimesAsFastAgainstACostlySink(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		const overhead = 2 * time.Millisecond
		rate := func(g *group, records int) float64 {
			events := distinctKeys(records, "ok")
			for i, e := range events {
				e.Key = events[i%200].Key
			}
			g.Produce(events...)
			g.Start()
			g.Finish()
			return perSecond(g.Calls())
		}
		single := rate(c.Group(1, worker.Route{Concurrency: 4, Handler: taking(overhead)}), 400)
		g, s := c.BatchGroup(1, overhead, worker.Route{Concurrency: 4})
		expectBetween(t, "the gain", rate(g, 4000)/single, 20, 120)
		expectEqual(t, "most batches at once", s.running.Peak(), 4)
	})
}

func TestBatchOutcomes(t *testing.T) {
	t.Parallel()
	// Each case fails the batches that have offset 0. Offsets 0 and 1 share a key.
	for name, c := range map[string]struct {
		fail    func(n int) error
		batches string
		reason  string
	}{
		"one error for all": {func(int) error { return errDeclined }, "[[0 1 2] [0] [2] [1]]", "card declined"},
		"a panic":           {func(int) error { panic("out of cheese") }, "[[0 1 2] [0] [2] [1]]", "out of cheese"},
		"too many results":  {func(n int) error { return make(worker.BatchErrors, n+1) }, "[[0 1 2] [0] [2] [1]]", "return one for each"},
		"a result each, of which a follower's is void": {func(n int) error {
			return worker.BatchErrors{errDeclined, nil, worker.Skip("not for us")}[:n]
		}, "[[0 1 2] [0] [1]]", "card declined"},
	} {
		t.Run(name, func(t *testing.T) {
			fakeTimeScenario(t, func(t *testing.T, cluster *cluster) {
				var batches [][]int64
				g := cluster.Group(1, worker.Route{Retry: retrytopics.List(time.Second).WithJitter(0), Batch: worker.Batch{
					Handler: worker.BatchHandlerFunc(func(_ context.Context, records []*worker.Record) error {
						var offsets []int64
						for _, r := range records {
							offsets = append(offsets, r.Offset)
						}
						if batches = append(batches, offsets); slices.Contains(offsets, 0) {
							return c.fail(len(records))
						}
						return nil
					}),
				}})
				g.Produce(event("a", "ok"), event("a", "ok"), event("b", "ok"))
				g.Start()
				expectMentions(t, "the reason", header(only(t, "dead letters", g.Rest()), "keyrail-error"), c.reason)
				expectEqual(t, "batches, with each last attempt alone", fmt.Sprint(batches), c.batches)
			})
		})
	}
}

func TestBatchLeavesOutFilteredRecordsAndTakesDeferredOnesBack(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		g, s := c.BatchGroup(1, 0, worker.Route{
			AllowDefer: true,
			Filter:     func(r *worker.Record) bool { return r.Offset != 1 },
			Handler: worker.HandlerFunc(func(_ context.Context, r *worker.Record) error {
				if r.Offset == 2 && r.Due.IsZero() {
					return worker.Defer(time.Now().Add(5 * time.Second))
				}
				return nil
			}),
		})
		g.Produce(event("a", "ok"), event("a", "ok"), event("a", "ok"), event("a", "ok"))
		w := g.Start()
		g.Rest()
		expectEqual(t, "batches", fmt.Sprint(s.Batches()), "[[0 2 3] [3] [2]]")
		expectEqual(t, "counts", w.Stats().Counts, worker.Counts{Succeeded: 3, Skipped: 1, Scheduled: 1})
	})
}

func TestRateLimitCountsEachRecordOfABatch(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		g, _ := c.BatchGroup(6, 500*time.Millisecond, worker.Route{
			Concurrency: 16, RateLimit: worker.RateLimit{PerSecond: 100}, Batch: worker.Batch{Size: 10},
		})
		g.Produce(distinctKeys(600, "ok")...)
		g.Start()
		g.Finish()
		expectBetween(t, "records a second", perSecond(g.Calls()), 97, 103)
		expectBetween(t, "records in the busiest second", busiestSecond(g.Calls()), 100, 110)
	})
}
