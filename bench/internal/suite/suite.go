package suite

import (
	"fmt"
	"slices"
	"time"

	c "github.com/keyrail/keyrail/bench/internal/contestants"
	"github.com/keyrail/keyrail/bench/internal/load"
	"github.com/keyrail/keyrail/bench/internal/pass"
	r "github.com/keyrail/keyrail/bench/internal/results"
)

const callTime = 10 * time.Millisecond

var (
	costMetrics = []r.Metric{r.CPU, r.Rate, r.Allocs, r.PeakRSS}
	waitMetrics = []r.Metric{r.IdealShare, r.Rate, r.Sleep, r.CPU, r.Allocs, r.PeakRSS}

	keyrailOnly = []c.Name{c.Keyrail}
	withFloor   = []c.Name{c.Keyrail, c.Bare}
	withPools   = []c.Name{c.Keyrail, c.Lanes, c.ParallelConsumer, c.Spring}
	consumers   = []c.Name{c.Keyrail, c.Bare, c.Lanes, c.Sarama, c.KafkaGo, c.ParallelConsumer, c.Spring}
)

// All returns the whole suite. Workloads that share a data set stand together.
func All() []Workload {
	return slices.Concat(emptyHandler(), waitingHandler(), sinks(), timings(), flow(), scaling(), []Workload{orderCheck()})
}

// events is the usual data set, after any changes.
func events(records int, changes ...func(*load.Shape)) load.Shape {
	shape := load.Shape{Records: records, Partitions: 12, Keys: 10_000, Spread: load.Uniform, ValueBytes: 100}
	for _, change := range changes {
		change(&shape)
	}
	return shape
}

func partitions(n int) func(*load.Shape) { return func(s *load.Shape) { s.Partitions = n } }
func valueBytes(n int) func(*load.Shape) { return func(s *load.Shape) { s.ValueBytes = n } }
func zstd(s *load.Shape)                 { s.Zstd = true }

func keys(n int, spread load.Spread) func(*load.Shape) {
	return func(s *load.Shape) { s.Keys, s.Spread = n, spread }
}

// steady measures a stretch of a backlog that outlasts it.
func steady(warmUp, length time.Duration) pass.Window {
	return pass.Window{WarmRecords: byTime, WarmTime: warmUp, Limit: length}
}

// cost is a workload whose handler does nothing.
func cost(name, about string, data load.Shape, concurrency int, who []c.Name, targets ...Target) Workload {
	return Workload{
		Name: name, About: "The handler does nothing; " + about, Data: data,
		Handling:    pass.Handling{Concurrency: concurrency},
		Window:      pass.Window{WarmRecords: int64(data.Records / 20), WarmTime: 500 * time.Millisecond, Limit: 2 * time.Second},
		Contestants: who, Metrics: costMetrics, Targets: targets,
	}
}

func emptyHandler() []Workload {
	empty := cost("empty", "default concurrency", events(4_000_000), 0,
		[]c.Name{c.Keyrail, c.Bare, c.Sarama, c.KafkaGo, c.ParallelConsumer, c.Spring},
		andBeatsTheJVM(costOverFloor.atMost(1.2), own("allocations per record", Count, r.Allocs).atMost(0.1))...)
	empty.Charted = true
	pool := cost("pool-8", "100 keys, concurrency 8", events(500_000, keys(100, load.Uniform)), 8,
		[]c.Name{c.Keyrail, c.Lanes}, own("records per second", Count, r.Rate).atLeast(8000))
	pool.Limit = 0
	return []Workload{
		empty,
		cost("empty-1000", "concurrency 1,000", empty.Data, 1000, []c.Name{c.Keyrail, c.Bare, c.Lanes}, costOverFloor.atMost(2)),
		pool,
	}
}

func waitingHandler() []Workload {
	zipf := func(concurrency int) Workload {
		return Workload{
			Name:     fmt.Sprintf("zipf-%d", concurrency),
			About:    fmt.Sprintf("10 ms handler, Zipf(0.7) keys, concurrency %d", concurrency),
			Data:     events(20_000, keys(100_000, load.Zipf)),
			Handling: pass.Handling{Concurrency: concurrency, Sleep: callTime, LogCalls: true},
			// The zero window is the whole backlog: a stretch would hide the hottest key's tail.
			Contestants: withPools, Metrics: append(slices.Clip(waitMetrics), r.Starvation), Charted: true,
			Targets: andBeatsTheJVM(idealShare.atLeast(0.9), own("longest that a ready key is passed over", Seconds, r.Starvation).atMost(1)),
		}
	}
	uniform := Workload{
		Name: "uniform", About: "10 ms handler, uniform keys, concurrency 1,000", Data: events(1_000_000),
		Handling: pass.Handling{Concurrency: 1000, Sleep: callTime}, Window: steady(time.Second, 2*time.Second),
		Contestants: append(slices.Clip(withPools), c.Sarama, c.KafkaGo), Metrics: waitMetrics, Charted: true,
		Targets: andBeatsTheJVM(idealShare.atLeast(0.95)),
	}
	single := uniform
	single.Name, single.About, single.Data = "uniform-1p", uniform.About+", one partition", events(500_000, partitions(1))
	single.Contestants, single.Charted, single.Targets = []c.Name{c.Keyrail, c.Lanes}, false, []Target{idealShare.atLeast(0.95)}
	failing := func(percent int, target float64) Workload {
		w := uniform
		w.Name, w.About = fmt.Sprintf("failing-%d", percent), fmt.Sprintf("%s, %d%% of calls fail", uniform.About, percent)
		w.FailShare = failShare(percent)
		w.Window = steady(2*time.Second, 2*time.Second) // retries are coming back before it opens
		w.Contestants, w.Targets = withPools, andBeatsTheJVM(idealShare.atLeast(target))
		return w
	}
	return []Workload{zipf(100), zipf(256), single, uniform, failing(1, 0.85), failing(10, 0.6)}
}

// failShare returns the share of records that must fail once for percent of all
// calls to fail.
func failShare(percent int) float64 { return float64(percent) / float64(100-percent) }

func sinks() []Workload {
	return []Workload{{
		Name: "webhook", About: "A post to a server that answers at once, concurrency 64", Kind: Webhook, Data: events(1_000_000),
		Handling: pass.Handling{Concurrency: 64}, Window: steady(500*time.Millisecond, 1500*time.Millisecond),
		Contestants: []c.Name{c.Keyrail, c.HTTPLoop}, Metrics: costMetrics,
		Targets: []Target{ratioTo(c.HTTPLoop, "rate", r.Rate).atLeast(0.8)},
	}, {
		Name: "batch", About: "A sink with 2 ms of overhead per call, concurrency 8, batches of up to 100", Data: events(1_000_000),
		Handling: pass.Handling{Concurrency: 8, Sleep: 2 * time.Millisecond, BatchSize: 100}, Window: steady(300*time.Millisecond, 1500*time.Millisecond),
		Contestants: []c.Name{c.Keyrail, c.OneByOne}, Metrics: []r.Metric{r.Rate, r.Sleep, r.CPU, r.Allocs, r.PeakRSS},
		Targets: []Target{ratioTo(c.OneByOne, "rate", r.Rate).atLeast(20)},
	}}
}

func timings() []Workload {
	const supply = 500_000
	latency := Workload{
		Name: "latency", About: "5,000 records/s, half of what a 10 ms handler at concurrency 100 can take; the handler of bare does nothing",
		Kind: Stream, Data: events(supply), Rate: 5000,
		Handling: pass.Handling{Concurrency: 100, Sleep: callTime, LogCalls: true}, Window: steady(1500*time.Millisecond, 2*time.Second),
		Contestants: withFloor, Metrics: []r.Metric{r.LatencyP50, r.LatencyP99, r.Rate, r.Cores},
		Targets: []Target{latencyOverFloor.atMost(0.001)},
	}
	failing := latency
	failing.Name, failing.About = "latency-failing", "As `latency`, for healthy keys while 1% of calls fail"
	failing.FailShare, failing.Contestants = failShare(1), keyrailOnly
	failing.Targets = []Target{own("p99 latency", Seconds, r.LatencyP99).against(latency.Name).atMost(1.2)}

	return []Workload{latency, failing, {
		// Only half fail, since a run of failures would be an outage.
		Name: "lateness", About: "Half of the records, each with a key of its own, fail and are due 2 s later, with no jitter",
		Data:        events(20_400, keys(1_000_000, load.RoundRobin)),
		Handling:    pass.Handling{Concurrency: 1000, FailShare: 0.5, RetryDelay: 2 * time.Second, LogCalls: true},
		Contestants: keyrailOnly, Metrics: []r.Metric{r.LatenessP99, r.LatenessMin, r.MostPending},
		Targets: []Target{
			own("p99 lateness of a retry", Seconds, r.LatenessP99).atMost(0.25),
			own("retries pending at once", Count, r.MostPending).atLeast(10_000),
		},
	}, {
		Name: "deploy", About: "Under 2,000 records/s and a 10 ms handler, a second worker joins and then the first stops",
		Kind: Deploy, Data: events(supply), Rate: 2000,
		Handling: pass.Handling{Concurrency: 100, Sleep: callTime, LogCalls: true}, Window: steady(0, 4*time.Second),
		Contestants: keyrailOnly, Metrics: []r.Metric{r.JoinPause, r.LeavePause, r.OutOfOrder, r.Overlapping, r.Repeated},
		Targets: []Target{
			own("longest pause of a partition, at the join", Seconds, r.JoinPause).atMost(2),
			own("longest pause of a partition, at the stop", Seconds, r.LeavePause).atMost(2),
			brokenPromises.atMost(0),
		},
	}}
}

func flow() []Workload {
	data := events(100_000, keys(1_000_000, load.RoundRobin))
	delay := Workload{
		Name: "delay", About: "2,000 records/s on a route with a delay of 1 s", Kind: Stream, Data: data, Rate: 2000,
		Handling: pass.Handling{Concurrency: 100, Delay: time.Second, LogCalls: true}, Window: steady(500*time.Millisecond, 2*time.Second),
		Contestants: keyrailOnly, Metrics: []r.Metric{r.DueLatenessP50, r.DueLatenessMin, r.Cores},
		Targets: []Target{own("p50 lateness", Seconds, r.DueLatenessP50).atMost(0.25), own("least lateness", Seconds, r.DueLatenessMin).atLeast(0)},
	}
	scheduled := delay
	scheduled.Name, scheduled.About, scheduled.Scheduled = "scheduled", "2,000 records/s, each with a header that has it due 1 s later", true
	return []Workload{delay, scheduled, {
		Name: "priority", About: "1,500 records/s into a pool that can take 1,000, of which one in 25 is urgent", Kind: Stream, Data: data, Rate: 1500,
		Handling: pass.Handling{Concurrency: 10, Sleep: callTime, UrgentEvery: 25, LogCalls: true}, Window: steady(500*time.Millisecond, 2500*time.Millisecond),
		Contestants: []c.Name{c.Keyrail, c.OneTopic}, Metrics: []r.Metric{r.UrgentWait, r.Rate},
		Targets: []Target{ratioTo(c.OneTopic, "wait of an urgent record", r.UrgentWait).atMost(0.05)},
	}}
}

func scaling() []Workload {
	const records = 2_000_000
	inline := func(name, about string, data load.Shape) Workload {
		return cost("scale-"+name, about, data, 0, withFloor, costOverFloor.against("empty").atMost(1))
	}
	// Only a pool keeps state for each key.
	pooled := func(name, about string, n int) Workload {
		return cost("scale-"+name, about+", concurrency 1,000", events(records, keys(n, load.Uniform)), 1000, withFloor,
			costOverFloor.against("empty-1000").atMost(1))
	}
	idle := func(n int) Workload {
		return Workload{
			Name: fmt.Sprintf("idle-%dp", n), About: fmt.Sprintf("A worker that has caught up with %d partitions", n),
			Data:        events(10_000, partitions(n)),
			Window:      pass.Window{Idle: true, WarmTime: 1500 * time.Millisecond, Limit: 3 * time.Second},
			Contestants: keyrailOnly, Metrics: []r.Metric{r.Cores, r.PeakRSS},
			Targets: []Target{own("share of a core", Share, r.Cores).atMost(0.01)},
		}
	}
	return []Workload{
		inline("1p", "one partition", events(records, partitions(1))),
		pooled("10keys", "10 keys", 10),
		pooled("1Mkeys", "1,000,000 keys", 1_000_000),
		inline("10kB", "10 kB values", events(80_000, valueBytes(10_000))),
		inline("1MB", "1 MB values", events(800, valueBytes(1_000_000))),
		inline("zstd", "zstd batches", events(2*records, zstd)),
		idle(12),
		// These come last, since the broker removes their many files a minute later.
		inline("512p", "512 partitions", events(2*records, partitions(512))),
		idle(512),
	}
}

func orderCheck() Workload {
	return Workload{
		Name: "order", About: "5% of calls fail and are retried after 50 ms; 1 ms handler, 100 keys, concurrency 16",
		Kind: Check, Data: events(1200, keys(100, load.Uniform)),
		Handling: pass.Handling{
			Concurrency: 16, Sleep: time.Millisecond, FailShare: failShare(5), RetryDelay: 50 * time.Millisecond, LogCalls: true,
		},
		Contestants: consumers, Metrics: []r.Metric{r.FailedCalls, r.OutOfOrder, r.Overlapping, r.Repeated, r.Lost},
		Targets: []Target{brokenPromises.atMost(0), own("records lost", Count, r.Lost).atMost(0)},
	}
}
