package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
	"github.com/keyrail/keyrail/worker/workertest/promises"
)

// At-most-once gives up "no loss" in a crash, so those runs check only for repeats.
func expectNoRecordTwice(t *testing.T, calls []call) {
	t.Helper()
	seen := map[string]bool{}
	for _, c := range calls {
		if seen[c.ID()] {
			t.Errorf("%s was called twice", c.ID())
		}
		seen[c.ID()] = true
	}
}

func TestAtMostOnceRepeatsNothingAfterACrash(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		crashed := newGate(t)
		g := c.Group(1, worker.Route{
			AtMostOnce: true, Concurrency: 4,
			Handler: crashed.Before(func(r *worker.Record) bool { return r.Offset >= 20 }),
		})
		g.Config.SessionTimeout, g.Config.CheckpointInterval = shortSession, time.Hour
		g.Produce(distinctKeys(100, "ok")...)
		victim := g.Start()
		g.AwaitCalls(24)
		victim.Cut()
		crashed.Open()

		g.Config.CheckpointInterval = 200 * time.Millisecond
		last := event("a", "ok")
		g.Produce(last)
		g.Start().AwaitWorking()
		g.AwaitNoLag()
		victim.Mend()
		g.Rest()
		expectNoRecordTwice(t, g.Calls())
		expectEqual(t, "the last call", g.Calls()[len(g.Calls())-1].Offset, last.Offset)
	})
}

func TestAtMostOnceLosesNothingOnCleanStops(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		g := c.Group(2, worker.Route{AtMostOnce: true, Concurrency: concurrency, Handler: taking(10 * time.Millisecond)})
		g.Ledger = promises.NewLedger(worker.Route{Topic: g.Names.Source, Retry: retrytopics.List()})
		events := traffic(t, 400, 10)
		g.Produce(events...)
		for range 3 {
			w := g.Start()
			w.AwaitWorking()
			w.Stop()
		}
		g.Start()
		g.AwaitCalls(len(events)) // the lag is 0 before that, since commits run ahead
		expectEqual(t, "dead letters, one for each failure", len(g.Finish()), g.Ledger.Totals().Failures)
		expectEqual(t, "calls", len(g.Calls()), len(events))
	})
}

func TestAtMostOnceDeadLettersACallThatIsCancelled(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{AtMostOnce: true, Timeout: time.Hour})
		g.Config.DrainTimeout = time.Second
		g.Produce(event("a", "hang"), event("a", "ok"))
		w := g.Start()
		w.AwaitWorking()
		w.Stop()
		g.Start().AwaitWorking()
		expectEqual(t, "dead letters", len(g.Rest()), 1)
		expectEqual(t, "calls", g.Story(), "0#1 1#1")
	})
}

func TestAtMostOnceGivesNoRecordToTwoBatches(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		var g *group
		g = c.Group(1, worker.Route{AtMostOnce: true, Batch: worker.Batch{
			Handler: worker.BatchHandlerFunc(func(ctx context.Context, records []*worker.Record) error {
				for _, r := range records {
					_ = g.watch(alwaysSucceed).Handle(ctx, r)
				}
				return errDeclined
			}),
		}})
		g.Produce(event("a", "ok"), event("b", "ok"), event("a", "ok"), event("a", "ok"))
		g.Start()
		g.AwaitCalls(4)
		expectEqual(t, "dead letters", len(g.Rest()), 4)
		expectNoRecordTwice(t, g.Calls())
	})
}
