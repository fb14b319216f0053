package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

func TestDeadLetterOnlyRetriesInPlace(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		g := c.Group(2, worker.Route{SideTopics: worker.DeadLetterOnly, Concurrency: concurrency, Retry: quick})
		events := traffic(t, 1000, 50)
		g.Produce(events...)
		w := g.Start()
		expectEqual(t, "dead letters", len(g.Finish()), doomed(events))
		expectEqual(t, "records held", w.Stats().Held, 0)
		expectEqual(t, "side topics", strings.Join(g.Topics(g.Config.Group).Names(), " "), g.Names.Control()+" "+g.Names.DLQ())
	})
}

func TestRetryInPlaceHoldsTheCommitAndRepeatsNoOtherKey(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{SideTopics: worker.NoSideTopics, Retry: retrytopics.List(time.Hour)})
		g.Produce(event("b", "ok"), event("a", "fail"), event("a", "ok"), event("b", "ok"))
		first := g.Start()
		g.AwaitFinished(2)
		first.Stop()
		g.AwaitCommitted(1)

		g.Config.Routes[0].Handler = alwaysSucceed
		g.Start()
		g.Finish()
		expectEqual(t, "calls", g.Story(), "0#1 1#1 3#1 1#1 2#1")
		expectEqual(t, "side topics", len(g.Topics(g.Config.Group)), 0)
	})
}

func TestRecordWithNowhereToGoHaltsOnlyItsPartition(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		g := c.Group(2, worker.Route{SideTopics: worker.NoSideTopics, Concurrency: concurrency, Retry: quick})
		halting, healthy := event("d", "fail"), event("a", "ok")
		g.Produce(event("d", "ok"), halting, event("d", "ok"))
		w := g.Start()
		expectMentions(t, "the reason for the halt", w.AwaitHalted(), "offset 1", "SkipFailed")
		g.Produce(healthy)
		expectEqual(t, "partitions of the two keys", [2]int32{halting.Partition, healthy.Partition}, [2]int32{0, 1})
		g.AwaitFinished(2)
		w.Stop()

		g.AwaitCommitted(1)
		expectEqual(t, "calls", g.Story(), "0#1 1#1 1#2 1#3 1#4 0#1")
		expectMentions(t, "the log", g.Log.String(), "level=ERROR", "SkipFailed")
	})
}

func TestSkipFailedCountsAndGoesOn(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{SideTopics: worker.NoSideTopics, SkipFailed: true, Retry: quick.WithLimit(1)})
		g.Produce(event("a", "fail"), event("a", "permanent"), event("a", "ok"))
		w := g.Start()
		g.Finish()
		expectEqual(t, "calls", g.Story(), "0#1 0#2 1#1 2#1")
		expectEqual(t, "counts", w.Stats().Counts, worker.Counts{Succeeded: 1, Skipped: 2, Retried: 1})
	})
}
