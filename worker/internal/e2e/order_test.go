package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

func TestEachOrderUnderFailures(t *testing.T) {
	t.Parallel()
	for name, order := range map[string]worker.Order{"key": worker.OrderKey, "partition": worker.OrderPartition, "none": worker.OrderNone} {
		t.Run(name, func(t *testing.T) {
			atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
				g := c.Group(3, worker.Route{Order: order, Concurrency: concurrency, Retry: quick})
				events := traffic(t, 600, 30)
				g.Produce(events...)
				g.Start()
				expectEqual(t, "dead letters", len(g.Finish()), doomed(events))
			})
		})
	}
}

func TestPartitionOrderHoldsOtherKeysInPlace(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		g := c.Group(1, worker.Route{Order: worker.OrderPartition, Concurrency: concurrency, Retry: quick})
		g.Produce(event("a", "fail fail ok"), event("b", "ok"), keyless("permanent"), event("c", "ok"))
		g.Start()
		g.Finish()
		expectEqual(t, "calls", g.Story(), "0#1 0#2 0#3 1#1 2#1 3#1")
		expectEqual(t, "side topics", fmt.Sprint(g.Topics(g.Config.Group).Names()), fmt.Sprint([]string{g.Names.Control(), g.Names.DLQ()}))
	})
}

func TestNoOrderLetsARecordPassItsKey(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Order: worker.OrderNone, Retry: retrytopics.List(time.Hour)})
		g.Produce(event("a", "fail"), event("a", "ok"))
		w := g.Start()
		g.AwaitCommitted(2)
		expectEqual(t, "calls", g.Story(), "0#1 1#1")
		expectEqual(t, "records held", w.Stats().Held, 0)
	})
}

func TestNullKeysPassEachOtherAndEmptyKeysDoNot(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: retrytopics.List(time.Hour)})
		g.Produce(keyless("fail"), keyless("ok"), event("", "fail"), event("", "ok"), keyless("ok"))
		first := g.Start()
		g.AwaitCommitted(5)
		first.Stop()

		g.Produce(event("", "ok"), keyless("ok"))
		g.Start()
		g.AwaitCommitted(7)
		expectEqual(t, "calls", g.Story(), "0#1 1#1 2#1 4#1 6#1")
	})
}

func TestConcurrencyIsReachedAndNeverPassed(t *testing.T) {
	t.Parallel()
	const partitions = 3
	for concurrency, want := range map[int]int{0: partitions, 2: 2, 16: 16} {
		t.Run(fmt.Sprint("concurrency ", concurrency), func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) {
				calls := newGate(t)
				g := c.Group(partitions, worker.Route{Concurrency: concurrency, Handler: calls.Before(everyRecord)})
				g.Produce(distinctKeys(100, "ok")...)
				w := g.Start()
				g.AwaitCalls(want)
				g.Await("every partition to have records waiting", func() bool {
					for _, p := range w.Partitions() {
						if p.BufferedBytes == 0 {
							return false
						}
					}
					return true
				})
				expectEqual(t, "calls at once", g.Ledger.Totals().Running, want)
				calls.Open()
				g.Finish()
			})
		})
	}
}

func TestRoutesKeepToThemselves(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		stuck := newGate(t)
		g := c.Group(2,
			worker.Route{Retry: quick, Concurrency: 4, Handler: stuck.Before(everyRecord)},
			worker.Route{Retry: quick, Concurrency: 4},
			worker.Route{Retry: quick, Order: worker.OrderPartition},
		)
		for _, r := range g.Config.Routes {
			for _, plan := range []string{"fail ok", "permanent", "skip", "ok"} {
				e := event("shared", plan)
				e.Topic = r.Topic
				g.Produce(e)
			}
		}
		w := g.Start()
		g.AwaitFinished(2 * 3)
		expectEqual(t, "the stuck route's counts", w.Stats().Routes[0].Counts, worker.Counts{})
		stuck.Open()
		expectEqual(t, "dead letters", len(g.Finish()), 3)

		stats := w.Stats()
		expectEqual(t, "successes of all routes", stats.Succeeded, 6)
		for i, r := range stats.Routes {
			r.Held = 0 // differs with the route's order
			expectEqual(t, "topic", r.Topic, g.Config.Routes[i].Topic)
			expectEqual(t, "counts of "+r.Topic, r.Counts, worker.Counts{Succeeded: 2, Skipped: 1, Retried: 1, DeadLettered: 1})
		}
	})
}
