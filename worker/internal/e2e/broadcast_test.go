package e2e

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/worker"
)

func TestBroadcastGivesEachWorkerEveryRecordAndLeavesNothing(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(3, worker.Route{Retry: quick, Concurrency: 4, SideTopics: worker.NoSideTopics})
		g.Config.Broadcast = true
		start := func() (*member, *account) {
			seen := new(account)
			g.Config.Routes[0].Handler = seen
			w := g.Start()
			g.Await("the worker to listen", func() bool { return w.Stats().Joined })
			return w, seen
		}
		g.Produce(event("a", "ok"))
		early, seenEarly := start()
		g.Produce(event("a", "ok"))
		late, seenLate := start()
		g.Produce(event("a", "fail fail ok"), event("a", "ok"))
		g.Produce(distinctKeys(30, "ok")...)
		g.Await("all records", func() bool { return early.Stats().Succeeded == 33 && late.Stats().Succeeded == 32 })
		early.Stop()
		late.Stop()
		expectOffsets(t, "the early worker's records", seenEarly.Successes("a"), 1, 2, 3)
		expectOffsets(t, "the late worker's records", seenLate.Successes("a"), 2, 3)

		for _, topic := range g.Topics("").Names() {
			if topic != g.Names.Source && strings.Contains(topic, g.Names.Source) {
				t.Errorf("topic %s was left behind", topic)
			}
		}
		groups, err := g.Admin.ListGroups(g.Context())
		g.must("list groups", err)
		for _, name := range groups.Groups() {
			if g.Fake != nil || strings.Contains(name, g.Config.Group) { // a real broker is shared
				t.Errorf("group %s was left behind", name)
			}
		}
	})
}

func TestBroadcastNeedsNoGroupAndReadsNewPartitions(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{})
		g.Config.Broadcast, g.Config.Group = true, ""
		g.AwaitSettled(g.Start())
		_, err := g.Admin.UpdatePartitions(g.Context(), 2, g.Names.Source)
		g.must("add a partition", err)
		g.ProduceTo(g.Names.Source, 1, &kgo.Record{Value: []byte("ok")})
		g.AwaitCalls(1)
		expectEqual(t, "the call's partition", g.Calls()[0].Partition, 1)
	})
}

func TestBroadcastNeedsOnlyTheRightToReadItsTopic(t *testing.T) {
	kfakeScenario(t, guarded, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{SideTopics: worker.NoSideTopics})
		g.Config.Broadcast = true
		g.Grant(func(right string) bool { return right == "read source" })
		g.AwaitSettled(g.Start())
		g.Produce(event("a", "ok"))
		g.AwaitFinished(1)
		expectEqual(t, "calls", g.Story(), "0#1")
	})
}
