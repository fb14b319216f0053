package e2e

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/worker"
)

// ExpectOnlyFirstPartitionHalted checks that Stats, the log and the metric
// report partition 0 of two as halted, for a reason that mentions the parts,
// and that partition 1 still retries, holds and commits.
func (g *group) ExpectOnlyFirstPartitionHalted(w *member, gather func() map[string]float64, parts ...string) {
	g.t.Helper()
	expectMentions(g.t, "the halt", w.AwaitHalted(), parts...)
	g.AwaitLogged(append([]string{"level=ERROR", "halted", "partition=0"}, parts...)...)

	before := w.Stats().Succeeded
	g.Expect(g.ProduceTo(g.Names.Source, 1, event("a", "fail ok"), event("a", "ok"))...)
	g.Await("the other partition to go on", func() bool {
		return w.Stats().Succeeded == before+2 && w.Partitions()[1].Committed == 2
	})
	expectMentions(g.t, "the halt of partition 0", w.Partitions()[0].Halted, parts...)
	expectEqual(g.t, "the halt of partition 1", w.Partitions()[1].Halted, "")
	var halted []string
	for series, value := range gather() {
		if strings.HasPrefix(series, "keyrail_partition_halted ") && value == 1 {
			halted = append(halted, series+" ")
		}
	}
	expectMentions(g.t, "the labels of the metric", only(g.t, "series that report a halt", halted), " 0 ", g.Names.Source)
}

// noise returns n bytes that no codec can shrink.
func noise(n int) []byte {
	b := make([]byte, n)
	rand.Read(b)
	return b
}

func TestRecordTooLargeToCopyHaltsOnlyItsPartition(t *testing.T) {
	atEachConcurrency(t, func(_ *testing.T, c *cluster, concurrency int) {
		const limit = 100_000
		g := c.Group(2, worker.Route{Concurrency: concurrency, Retry: quick})
		g.Config.MaxRecordBytes = limit
		gather := g.Metered()
		g.Expect(g.ProduceTo(g.Names.Source, 0, event("a", "ok"), event("a", padded("fail ok", 2*limit)), event("a", "ok"))...)
		w := g.Start()
		g.ExpectOnlyFirstPartitionHalted(w, gather, "offset 1", "MaxRecordBytes")
		w.Stop()
		g.AwaitCommitted(1)

		g.Config.MaxRecordBytes = 0
		for _, topic := range g.Topics(g.Config.Group).Names() {
			g.Set(topic, "max.message.bytes=1000000")
		}
		g.Ledger.Fault() // the failure that halted the partition was not recorded
		g.Start()
		g.Finish()
	})
}

func TestBatchThatDecompressesPastTheLimitHaltsOnlyItsPartition(t *testing.T) {
	scenario(t, func(_ *testing.T, c *cluster) {
		const limit = 100_000
		g := c.Group(2, worker.Route{Retry: quick})
		g.Config.MaxRecordBytes = limit
		gather := g.Metered()
		g.Expect(g.ProduceTo(g.Names.Source, 0, event("a", "ok"), event("a", padded("ok", 5*limit)))...)
		w := g.Start()
		g.ExpectOnlyFirstPartitionHalted(w, gather, "offset 1", "MaxRecordBytes")
		w.Stop()

		g.Config.MaxRecordBytes = 2 * limit
		g.Start()
		g.Finish()
	})
}

func TestCopyThatTheBrokerRefusesHaltsOnlyItsPartitionUntilCured(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(2, worker.Route{Retry: quick})
		gather := g.Metered()
		w := g.Start()
		g.AwaitSettled(w)
		g.AwaitCommitted(0)
		g.Set(g.Names.DLQ(), "max.message.bytes=10000")
		g.Expect(g.ProduceTo(g.Names.Source, 0, event("a", "permanent|"+string(noise(20_000))), event("a", "ok"))...)
		g.ExpectOnlyFirstPartitionHalted(w, gather, g.Names.DLQ(), "max.message.bytes")
		expectEqual(t, "the commit of the halted partition", g.Committed(g.Names.Source), 0)

		g.Set(g.Names.DLQ(), "max.message.bytes=100000")
		g.Await("the halt to end", func() bool { return sumOf(gather(), "keyrail_partition_halted") == 0 })
		expectEqual(t, "dead letters", len(g.Finish()), 1)
	})
}

func TestCommitNeverPassesARecordWhoseCopyIsRefused(t *testing.T) {
	t.Parallel()
	for _, refusal := range []*kerr.Error{kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend, kerr.TopicAuthorizationFailed, kerr.UnknownServerError} {
		for _, plan := range []string{"fail ok", "permanent"} {
			t.Run(refusal.Message+" "+plan, func(t *testing.T) {
				fakeTimeScenario(t, func(t *testing.T, c *cluster) {
					g := c.Group(1, worker.Route{Retry: quick})
					g.Config.DrainTimeout = time.Second
					g.Produce(event("a", "ok"))
					w := g.Start()
					g.AwaitCommitted(1)
					refusals := c.Fake.Fault(
						kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: g.Names.Tier(quick.Tiers()[0]), Err: refusal, Count: -1},
						kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: g.Names.DLQ(), Err: refusal, Count: -1},
					)
					events := []*kgo.Record{event("a", plan), event("a", "ok"), event("b", "ok")}
					g.Produce(events...)
					for range 2 {
						hits := refusals.Hits()
						time.Sleep(30 * time.Second)
						expectBetween(t, "writes refused", refusals.Hits()-hits, 1, 1000)
						g.Ledger.Fault()
						w.cancel()
						_ = w.Wait() // it may report its last checkpoint
						expectEqual(t, "the commit", g.Committed(g.Names.Source), 1)
						w = g.Start()
					}
					refusals.Remove()
					expectEqual(t, "dead letters", len(g.Finish()), strings.Count(plan, "permanent"))
				})
			})
		}
	}
}
