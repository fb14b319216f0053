package e2e

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

func TestUnfinishedRecordThatIsCompactedAwayBlocksNothing(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Concurrency: 4, Timeout: time.Hour, Retry: quick})
		g.Config.DrainTimeout = 100 * time.Millisecond
		// Stamps a minute apart give each record a segment of its own. The last
		// is there because a broker leaves its newest segment out of compaction.
		g.Set(g.Names.Source, "segment.ms=1000", "min.cleanable.dirty.ratio=0.001")
		events := []*kgo.Record{
			event("x", "hang"), event("b", "ok"), event("c", "ok"), event("x", "ok"),
			event("x", "fail ok"), event("y", "ok"), event("y", "ok"), event("z", "ok"),
		}
		for i, e := range events {
			e.Timestamp = time.Now().Add(time.Duration(i-len(events)) * time.Minute)
		}
		g.Expect(g.ProduceTo(g.Names.Source, 0, events[:5]...)...)
		first := g.Start()
		g.AwaitFinished(2)
		first.Stop()
		g.AwaitCommitted(0)

		g.ProduceTo(g.Names.Source, 0, events[5:]...)
		g.Set(g.Names.Source, "cleanup.policy=compact")
		if c.Fake != nil {
			c.Fake.Compact()
		}
		g.Await("the log to hold offsets 1, 2, 4, 6 and 7", func() bool {
			return slices.EqualFunc(g.Read(g.Names.Source), []int64{1, 2, 4, 6, 7}, func(r *kgo.Record, offset int64) bool { return r.Offset == offset })
		})
		g.NewLedger(events[4], events[6], events[7])
		w := g.Start()
		g.AwaitCommitted(8)
		g.Finish()
		if c.Fake == nil { // kfake's compaction also moves the log's start, as only retention does
			expectEqual(t, "offsets counted as expired", w.Stats().Expired, 0)
		}
	})
}

func TestAbortedRecordsNeverArriveAndMarkersLeaveNoLag(t *testing.T) {
	t.Parallel()
	for name, ends := range map[string][]kgo.TransactionEndTry{
		"ending on a commit": {kgo.TryAbort, kgo.TryCommit, kgo.TryAbort, kgo.TryAbort, kgo.TryCommit},
		"ending on an abort": {kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryCommit, kgo.TryAbort},
		"only aborts":        {kgo.TryAbort, kgo.TryAbort},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) {
				g := c.Group(1, worker.Route{Retry: quick})
				// Each transaction overlaps the next, which the other producer makes.
				var producers [2]*kgo.Client
				for i := range producers {
					producers[i] = c.NewClient(kgo.TransactionalID(unique("shop")), kgo.DefaultProduceTopic(g.Names.Source))
				}
				committed := 0
				for i := range len(ends) + 1 {
					if i < len(ends) {
						events := []*kgo.Record{event("a", "fail ok"), event("a", "ok"), event("b", "permanent")}
						g.must("begin", producers[i%2].BeginTransaction())
						g.must("produce", producers[i%2].ProduceSync(g.Context(), events...).FirstErr())
						if ends[i] == kgo.TryCommit {
							g.Expect(events...)
							committed++
						}
					}
					if i == 1 {
						g.Start()
					}
					if i > 0 {
						g.must("end", producers[(i-1)%2].EndTransaction(g.Context(), ends[i-1]))
					}
				}
				g.AwaitCommitted(int64(4 * len(ends)))
				expectEqual(t, "dead letters", len(g.Finish()), committed)
				expectEqual(t, "calls", len(g.Calls()), 4*committed)
			})
		})
	}
}

func TestRecordsDeletedPastTheCommitAreCountedAndWorkGoesOn(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: quick})
		gather := g.Metered()
		g.Produce(distinctKeys(3, "ok")...)
		first := g.Start()
		g.AwaitCommitted(3)
		first.Stop()

		events := g.ProduceTo(g.Names.Source, 0, distinctKeys(20, "ok")...)
		var upTo kadm.Offsets
		upTo.AddOffset(g.Names.Source, 0, 20, -1)
		deleted, err := g.Admin.DeleteRecords(g.Context(), upTo)
		g.must("delete records", err)
		g.must("delete records", deleted.Error())
		g.Expect(events[17:]...)

		w := g.Start()
		g.AwaitCommitted(23)
		g.AwaitLogged("level=ERROR", "17 offsets", g.Names.Source)
		expectEqual(t, "Stats.Expired", w.Stats().Expired, 17)
		expectEqual(t, "the metric", sumOf(gather(), "expired"), 17)
		g.Finish()
	})
}

func TestDeadLetterAtTheEndOfAQuietPartitionSurvivesRestartsOnce(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: quick.WithLimit(1)})
		g.Produce(event("a", "ok"), event("a", "fail"))
		w := g.Start()
		g.AwaitCalls(3)
		for range 3 {
			w.Stop()
			w = g.Start()
			g.AwaitSettled(w)
		}
		expectEqual(t, "dead letters", len(g.Finish()), 1)
		expectEqual(t, "calls", g.Story(), "0#1 1#1 1#2")
	})
}

func TestPartitionsThatNeverHeldARecordGetACommit(t *testing.T) {
	t.Parallel()
	for name, side := range map[string]worker.SideTopics{"side topics": worker.AllSideTopics, "no side topics": worker.NoSideTopics} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(_ *testing.T, c *cluster) {
				g := c.Group(3, worker.Route{Retry: quick, SideTopics: side})
				g.Start()
				g.Await("a commit at 0 for each partition of each topic", func() bool {
					commits, _ := g.Admin.FetchOffsets(g.Context(), g.Config.Group) // polled
					for _, topic := range g.consumed() {
						for partition := range g.partitions {
							if commit, ok := commits.Lookup(topic, partition); !ok || commit.Err != nil || commit.At != 0 {
								return false
							}
						}
					}
					return true
				})
			})
		})
	}
}

func TestHealthyKeysFlowPastKeysThatAlwaysFail(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		const budget, size, keys = 256 << 10, 1000, 1000
		g := c.Group(1, worker.Route{Concurrency: concurrency, Retry: retrytopics.List(time.Hour)})
		g.Config.MaxBufferedBytes = budget
		events, healthy := make([]*kgo.Record, 20*budget/size), 0
		for i := range events {
			plan := "fail"
			if i%20 != 0 {
				plan, healthy = "ok", healthy+1
			}
			events[i] = event("key-"+strconv.Itoa(i%keys), padded(plan, size))
		}
		g.Produce(events...)
		w := g.Start()
		g.AwaitCommitted(int64(len(events)))

		expectEqual(t, "records finished", g.Ledger.Totals().Finished, healthy)
		expectEqual(t, "waiting keys and held records", fmt.Sprint(w.Load().WaitingKeys, w.Load().HeldRecords), fmt.Sprint(keys/20, len(events)-healthy-keys/20))
		expectBetween(t, "peak of buffered bytes", w.Peak().BufferedBytes, 1, budget*5/4)
	})
}
