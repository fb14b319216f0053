package e2e

import (
	"testing"
	"time"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

func TestBacklogStaysInKafkaWhileCallsAreStuck(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		const budget, size = 128 << 10, 1000
		stuck := newGate(t)
		g := c.Group(1, worker.Route{Concurrency: concurrency, Handler: stuck.Before(everyRecord)})
		g.Config.MaxBufferedBytes = budget
		g.Produce(distinctKeys(30*budget/size, padded("ok", size))...)
		w := g.Start()
		full := budget * 7 / 16
		if concurrency == 0 { // which admits one record at a time
			full = size
		}
		g.Await("the buffer to fill", func() bool { return w.Load().BufferedBytes > full })
		stuck.Open()
		g.Finish()
		expectBetween(t, "peak of buffered bytes", w.Peak().BufferedBytes, full, budget*5/4)
	})
}

func TestCapOnWaitingKeysPausesTheSourceButNotTheRetries(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		const keyCap, budget, size = 20, 16 << 10, 1000
		g := c.Group(1, worker.Route{Concurrency: concurrency, Retry: retrytopics.List(time.Second), DisableOutageGuard: true})
		g.Config.MaxWaitingKeys, g.Config.MaxBufferedBytes = keyCap, budget
		g.Produce(distinctKeys(120, padded("fail ok", size))...)
		w := g.Start()
		g.Finish()
		// Records that were admitted before the cap was reached may still fail.
		expectBetween(t, "peak of waiting keys", w.Peak().WaitingKeys, 1, keyCap+budget/size+1)
	})
}

func TestSmallestBudgetsStillMakeProgress(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		g := c.Group(2, worker.Route{Concurrency: concurrency, Retry: retrytopics.List(10*time.Millisecond, 20*time.Millisecond)})
		g.Config.MaxWaitingKeys, g.Config.MaxBufferedBytes = 1, 1
		g.Produce(event("key-1", "fail fail ok"), event("key-1", "fail"), event("key-1", "ok"))
		events := traffic(t, 100, 5)
		g.Produce(events...)
		g.Start()
		expectEqual(t, "dead letters", len(g.Finish()), doomed(events)+1)
	})
}
