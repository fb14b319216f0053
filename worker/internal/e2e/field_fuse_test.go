package e2e

import (
	"context"
	"testing"
	"time"

	"github.com/keyrail/keyrail/worker"
)

func TestFuseStopsOnlyItsRouteUntilARestart(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		const limit = 20
		badDeploy := worker.HandlerFunc(func(context.Context, *worker.Record) error { return worker.Permanent(errDeclined) })
		g := c.Group(2,
			worker.Route{Concurrency: concurrency, Retry: quick, Handler: badDeploy, Fuse: worker.Fuse{DeadLetters: limit, Ratio: 0.5, Window: time.Hour}},
			worker.Route{Retry: quick},
		)
		gather := g.Metered()
		g.Produce(distinctKeys(1000, "ok")...)
		w := g.Start()
		g.Await("the fuse to blow", func() bool { return w.route().FuseBlown })
		g.AwaitLogged("level=ERROR", "fuse", g.Names.Source)
		expectEqual(t, "the metric", sumOf(gather(), "fuse"), 1)

		g.Expect(g.ProduceTo(g.Config.Routes[1].Topic, 0, event("a", "fail fail fail ok"))...)
		g.AwaitFinished(1)
		w.Stop()
		blown := int(w.Stats().DeadLettered)
		expectBetween(t, "dead letters when the fuse blew", blown, limit, limit+max(concurrency, 2))

		g.Config.Routes[0].Handler = alwaysSucceed
		g.Start()
		expectEqual(t, "dead letters", len(g.Finish()), blown)
	})
}

func TestFuseHoldsBelowItsRatio(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: quick, Fuse: worker.Fuse{DeadLetters: 5, Ratio: 0.5, Window: time.Hour}})
		for range 20 {
			g.Produce(append(distinctKeys(3, "ok"), event("bad", "permanent"))...)
		}
		w := g.Start()
		expectEqual(t, "dead letters", len(g.Finish()), 20)
		expectEqual(t, "Stats.FuseBlown", w.route().FuseBlown, false)
	})
}

func TestFuseForgetsDeadLettersOutsideItsWindow(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		const limit, window = 5, 10 * time.Second
		g := c.Group(1, worker.Route{Retry: quick, Fuse: worker.Fuse{DeadLetters: limit, Window: window}})
		w := g.Start()
		for range 3 {
			g.Produce(distinctKeys(limit-1, "permanent")...)
			g.AwaitNoLag()
			time.Sleep(2 * window)
		}
		expectEqual(t, "Stats.FuseBlown", w.route().FuseBlown, false)
		g.Produce(distinctKeys(limit, "permanent")...)
		g.Await("the fuse to blow", func() bool { return w.route().FuseBlown })
	})
}
