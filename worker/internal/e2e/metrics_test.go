package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/worker"
)

func TestBacklogThatCouldRunIsToldFromWhatIsNotDue(t *testing.T) {
	atEachConcurrency(t, func(t *testing.T, c *cluster, concurrency int) {
		g := c.Group(1, worker.Route{Concurrency: concurrency, Retry: retrytopics.List(time.Hour)})
		gather := g.Metered()
		failing, unread := time.Now().Add(-time.Hour).Truncate(time.Second), time.Now().Add(-time.Minute).Truncate(time.Second)
		first := event("a", "fail")
		first.Timestamp = failing
		g.Produce(first, event("a", "ok"), event("a", "ok"))
		w := g.Start()
		g.AwaitCommitted(3)
		g.Await("the retry to be read back", func() bool { return !w.Partitions()[0].OldestUnfinished.IsZero() })
		series := gather()
		expectEqual(t, "runnable", sumOf(series, "runnable_records"), 0)
		expectEqual(t, "the oldest runnable", sumOf(series, "oldest_runnable"), 0)

		g.must("pause", w.Pause(g.Names.Source))
		events := distinctKeys(40, "ok")
		events[0].Timestamp = unread
		g.Produce(events...)
		g.Await("the lag", func() bool { p := w.Partitions()[0]; return p.Lag == 40 && !p.OldestRunnable.IsZero() })
		series = gather()
		for name, want := range map[string]int64{
			"lag_offsets": 40, "runnable_records": 40, "not_due_records": 1, "held_records": 2, "waiting_keys": 1,
			"oldest_unfinished": failing.Unix(), "oldest_runnable": unread.Unix(),
		} {
			expectEqual(t, name, sumOf(series, name), float64(want))
		}
	})
}

func TestLatencyRunsFromTheOriginalTimestampThroughRetries(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(1, worker.Route{Retry: retrytopics.List(30 * time.Second).WithJitter(0)})
		registry := prometheus.NewPedanticRegistry()
		g.Config.Registerer = registry
		g.Start()
		g.AwaitCommitted(0)
		g.Produce(event("a", "fail ok"), event("a", "ok"), event("b", "ok"), event("c", "permanent"))
		g.AwaitNoLag()
		families, err := registry.Gather()
		g.must("gather metrics", err)
		var count uint64
		var sum float64
		for _, f := range families {
			if h := f.GetMetric()[0].GetHistogram(); f.GetName() == "keyrail_record_latency_seconds" {
				count, sum = h.GetSampleCount(), h.GetSampleSum()
			}
		}
		expectEqual(t, "successes measured", count, 3)
		expectBetween(t, "their seconds", sum, 60, 63)
	})
}

func TestRevokedPartitionsLoseTheirSeries(t *testing.T) {
	scenario(t, func(t *testing.T, c *cluster) {
		g := c.Group(2, worker.Route{Retry: quick})
		gather := g.Metered()
		lags := func() (n int) {
			for name := range gather() {
				if strings.HasPrefix(name, "keyrail_partition_lag") {
					n++
				}
			}
			return n
		}
		w := g.Start()
		g.Await("the series of two partitions", func() bool { return lags() == 2 })
		g.Config.Registerer = nil
		g.Start()
		g.Await("the series of one", func() bool { return lags() == 1 })
		expectEqual(t, "revocations", sumOf(gather(), "revoked"), 1)
		expectEqual(t, "alive", w.Alive(), true)
	})
}

func TestWorkerIsAliveWithoutItsBrokerAndWithAStuckHandler(t *testing.T) {
	fakeTimeScenario(t, func(t *testing.T, c *cluster) {
		stuck := newGate(t)
		g := c.Group(1, worker.Route{Handler: stuck.Before(everyRecord)})
		g.Produce(event("a", "ok"))
		w := g.Start()
		w.AwaitWorking()
		w.Cut()
		time.Sleep(5 * time.Minute)
		expectEqual(t, "alive", w.Alive(), true)
		stuck.Open()
	})
}
