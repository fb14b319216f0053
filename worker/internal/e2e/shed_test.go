package e2e

import (
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

func TestSheddingByAgeAndByPredicateIsCounted(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		g := c.Group(1, worker.Route{
			Concurrency: concurrency, MaxAge: 30 * time.Minute,
			Filter: func(r *worker.Record) bool { return string(r.Key) != "noise" },
		})
		gather := g.Metered()
		stale := distinctKeys(3, "ok")
		for _, e := range stale {
			e.Timestamp = time.Now().Add(-31 * time.Minute)
		}
		g.Produce(stale...)
		g.Produce(event("noise", "ok"), event("noise", "ok"), event("key-0", "ok"))
		w := g.Start()
		g.AwaitNoLag()
		expectEqual(t, "the metric of shed records", sumOf(gather(), " shed"), 3)
		expectEqual(t, "dead letters", len(g.Rest()), 0)
		expectEqual(t, "calls", g.Story(), "5#1")
		expectEqual(t, "counts", w.Stats().Counts, worker.Counts{Succeeded: 1, Skipped: 2, Shed: 3})
	})
}

func TestAgeRunsFromTheDueTime(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		const age = 5 * time.Second
		retry := retrytopics.List(2*time.Second, 10*time.Second)
		g := c.Group(1, worker.Route{MaxAge: age, Retry: retry, Scheduled: true}, worker.Route{MaxAge: age, Retry: retry, Delay: 20 * time.Second})
		g.Produce(dueAt(event("a", "fail"), time.Now().Add(20*time.Second)))
		g.Produce(boundFor(g.Config.Routes[1], distinctKeys(1, "fail"))...)
		w := g.Start()
		g.Await("both to be shed", func() bool { return w.Stats().Shed == 2 })
		g.Rest()
		for i, r := range w.Stats().Routes {
			expectEqual(t, "calls before the record is too old", len(g.CallsOf(g.Config.Routes[i])), 2)
			expectEqual(t, "records shed", r.Shed, 1)
		}
	})
}

func TestFilterThatPanicsIsAFailure(t *testing.T) {
	kfakeScenario(t, setup{}, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: quick, Filter: func(r *worker.Record) bool { return r.Key[0] == 'a' }})
		g.Produce(keyless("ok"), event("a", "ok"))
		g.Start()
		expectMentions(t, "the reason", header(only(t, "dead letters", g.Rest()), "keyrail-error"), "panic")
		expectEqual(t, "calls", g.Story(), "1#1")
	})
}
