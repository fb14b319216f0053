package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

// atEachConcurrency plays a scenario with calls on the partitions' own
// goroutines, and again with a pool.
func atEachConcurrency(t *testing.T, play func(t *testing.T, c *cluster, concurrency int)) {
	t.Parallel()
	for _, concurrency := range []int{0, 64} {
		t.Run(fmt.Sprint("concurrency ", concurrency), func(t *testing.T) {
			scenario(t, func(t *testing.T, c *cluster) { play(t, c, concurrency) })
		})
	}
}

func TestHundredThousandRecordsKeepEveryPromise(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		const records, byteBudget, keyCap = 100_000, 2 << 20, 1000
		g := c.Group(4, worker.Route{Concurrency: concurrency, Retry: quick})
		g.Config.MaxBufferedBytes, g.Config.MaxWaitingKeys = byteBudget, keyCap
		events := traffic(t, records, 20_000)
		g.Produce(events...)
		w := g.Start()
		letters := g.Finish()

		stats := w.Stats()
		expectEqual(t, "dead letters", len(letters), doomed(events))
		expectEqual(t, "Stats.DeadLettered", int(stats.DeadLettered), len(letters))
		expectEqual(t, "Stats.Succeeded", int(stats.Succeeded), records-len(letters))
		expectEqual(t, "Stats.Retried", int(stats.Retried), g.Ledger.Totals().Calls-records)
		expectBetween(t, "Stats.Held", stats.Held, 1, records)
		// The limits stop admission, and what was admitted may still fail.
		expectBetween(t, "peak of buffered bytes", w.Peak().BufferedBytes, 1, byteBudget*5/4)
		expectBetween(t, "peak of waiting keys", w.Peak().WaitingKeys, 1, keyCap*3/2)
	})
}

func TestWaitingKeyDelaysOnlyItself(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		// However slow the machine, the key waits until the others are through.
		retry := newGate(t)
		g := c.Group(1, worker.Route{
			Concurrency: concurrency,
			Retry:       retrytopics.List(8 * time.Second),
			Handler:     retry.Before(func(r *worker.Record) bool { return r.Attempt > 1 }),
		})
		events := []*kgo.Record{event("slow", "fail ok"), event("slow", "ok")}
		for i := range 200 {
			events = append(events, event(fmt.Sprint("other-", i%20), "ok"))
		}
		g.Produce(append(events, event("slow", "ok"))...)
		w := g.Start()

		g.AwaitCommitted(203)
		expectEqual(t, "records finished while the key waits", g.Ledger.Totals().Finished, 200)
		g.Await("Stats to show the commit and the waiting key", func() bool {
			p := only(t, "partitions", w.Partitions())
			return p.Committed == 203 && p.WaitingKeys == 1 && p.HeldRecords == 2
		})
		retry.Open()
		g.Finish()
	})
}

func TestBusyKeyGetsOutOfTheHoldTopic(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		g := c.Group(1, worker.Route{Concurrency: concurrency, Retry: quick})
		w := g.Start()
		for round := range 20 {
			burst := make([]*kgo.Record, 100)
			for i := range burst {
				burst[i] = event("busy", "ok")
			}
			if round%5 == 0 {
				burst[50] = event("busy", "fail fail ok")
			}
			g.Produce(burst...)
			g.AwaitFinished(100*round + 25)
		}
		g.AwaitNoLag()

		held := w.Stats().Held
		g.Produce(event("busy", "ok"))
		g.Finish()
		expectBetween(t, "records held", held, 1, 2000)
		expectEqual(t, "records held once the key was free", w.Stats().Held-held, 0)
	})
}
