package e2e

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

func TestRollingReplacementRepeatsNothing(t *testing.T) {
	t.Parallel()
	for name, balancer := range balancers {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) {
				g := c.Group(6, worker.Route{
					Concurrency: 8,
					Retry:       retrytopics.List(100*time.Millisecond, 400*time.Millisecond),
					Handler:     taking(5 * time.Millisecond),
				})
				g.Config.Balancer, g.Config.SessionTimeout = balancer, shortSession
				stopTraffic := g.Stream(traffic(t, 20_000, 500))
				old := []*member{g.Start(), g.Start(), g.Start()}
				for _, w := range old {
					w.AwaitWorking()
				}
				for _, w := range old {
					w.Stop()
					g.Start().AwaitWorking()
				}
				sent := stopTraffic()

				expectEqual(t, "dead letters", len(g.Finish()), doomed(sent))
				expectBetween(t, "failed calls", g.Ledger.Totals().Failures, 1, len(sent))
			})
		})
	}
}

func TestNextOwnerResumesAWaitingKey(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: retrytopics.List(3 * time.Second)})
		g.Produce(event("a", "fail ok"), event("a", "ok"))
		first := g.Start()
		g.AwaitCommitted(2)
		first.Stop()

		g.Produce(event("a", "ok"))
		g.Start()
		g.Finish()
		expectEqual(t, "calls", g.Story(), "0#1 0#2 1#1 2#1")
	})
}

func TestShutdownLetsRunningCallsFinish(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		stopping := newGate(t)
		g := c.Group(1, worker.Route{
			Concurrency: concurrency,
			Handler: worker.HandlerFunc(func(ctx context.Context, r *worker.Record) error {
				<-stopping.opened
				return taking(time.Second)(ctx, r)
			}),
		})
		g.Produce(event("a", "ok"), event("a", "ok"))
		w := g.Start()
		g.AwaitCalls(1)
		w.cancel()
		stopping.Open()
		w.Stop()

		expectEqual(t, "calls by the time Run returned", g.Story(), "0#1")
		expectEqual(t, "records finished", g.Ledger.Totals().Finished, 1)
		g.AwaitCommitted(1)
		g.Start()
		g.Finish()
	})
}

func TestShutdownCancelsACallAtTheDrainDeadline(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		g := c.Group(1, worker.Route{Concurrency: concurrency, Timeout: time.Hour, Retry: quick})
		g.Config.DrainTimeout = time.Second
		g.Produce(event("a", "ok"), event("a", "hang"))
		w := g.Start()
		g.AwaitCalls(2)
		w.Stop()
		g.Await("the call to end", func() bool { return g.Ledger.Totals().Running == 0 })

		g.Config.Routes[0].Handler = alwaysSucceed
		g.Start()
		g.Finish()
		expectEqual(t, "calls, of which the cancelled one spends no attempt", g.Story(), "0#1 1#1 1#1")
	})
}

func TestShutdownAbandonsACallThatIgnoresItsContext(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		hung := newGate(t)
		g := c.Group(1, worker.Route{
			Concurrency: concurrency,
			Timeout:     time.Hour,
			Handler:     hung.Before(func(r *worker.Record) bool { return r.Offset == 1 }),
		})
		g.Config.DrainTimeout = time.Second
		g.Produce(event("a", "ok"), event("a", "ok"), event("a", "ok"))
		w := g.Start()
		g.AwaitCalls(2)
		g.Ledger.Fault()
		w.Stop()

		g.Config.Routes[0].Handler = worker.HandlerFunc(obey)
		g.Start()
		g.Finish()
		expectEqual(t, "calls", g.Story(), "0#1 1#1 1#1 2#1")
		expectEqual(t, "calls still hung", g.Ledger.Totals().Running, 1)
	})
}

func TestWorkerThatIsCutOffOnlyCausesRewinds(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(4, worker.Route{Concurrency: 8, Retry: quick, Handler: taking(5 * time.Millisecond)})
		g.Config.SessionTimeout = shortSession
		stopTraffic := g.Stream(traffic(t, 20_000, 500))
		victim, survivor := g.Start(), g.Start()
		victim.AwaitWorking()
		survivor.AwaitWorking()

		g.Ledger.Fault()
		victim.Cut()
		g.Await("the survivor to take over", func() bool {
			owned := survivor.Partitions()
			return len(owned) == 4 && !slices.ContainsFunc(owned, func(p worker.PartitionStats) bool { return p.Recovering })
		})
		victim.Mend()
		g.Await("the victim to get partitions back", func() bool { return len(survivor.Partitions()) == 2 && len(victim.Partitions()) == 2 })
		sent := stopTraffic()
		expectEqual(t, "dead letters", len(g.Finish()), doomed(sent))
	})
}
