package runner

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/keyrail/keyrail/bench/internal/calllog"
	"github.com/keyrail/keyrail/bench/internal/load"
	"github.com/keyrail/keyrail/bench/internal/pass"
	"github.com/keyrail/keyrail/bench/internal/results"
	"github.com/keyrail/keyrail/worker/workertest/promises"
)

// evidence is all that is known of a pass.
type evidence struct {
	data *load.Set
	spec pass.Spec
	pass.Result

	sent      []int64     // when each record of a stream was
	successor pass.Result // of a deploy's second worker
}

var checks = map[results.Metric]promises.Check{
	results.Lost:        promises.NothingLost,
	results.OutOfOrder:  promises.KeyOrder,
	results.Overlapping: promises.NoOverlap,
	results.Repeated:    promises.NoRepeats,
}

var errNoEvidence = errors.New("the window holds nothing to measure it by; is the scale too small?")

// sample fails if the pass cannot give one of the metrics.
func (e evidence) sample(metrics []results.Metric) (results.Sample, error) {
	sample := results.Sample{}
	for _, metric := range metrics {
		if metric == results.Allocs && e.Close.Allocs == 0 {
			continue // the JVM does not count them
		}
		v := e.value(metric)
		if math.IsNaN(v) || math.IsInf(v, 0) {
			return nil, fmt.Errorf("measure %s: %w", metric, errNoEvidence)
		}
		sample[metric] = v
	}
	return sample, nil
}

func (e evidence) value(metric results.Metric) float64 {
	records := float64(e.Close.Finished - e.Open.Finished)
	elapsed := time.Duration(e.Close.Time - e.Open.Time).Seconds()
	cpu := (e.Close.CPU - e.Open.CPU).Seconds()

	switch metric {
	case results.Rate:
		return records / elapsed
	case results.CPU:
		return cpu / records
	case results.Allocs:
		return float64(e.Close.Allocs-e.Open.Allocs) / records
	case results.PeakRSS:
		return float64(e.PeakRSS)
	case results.Cores:
		return cpu / elapsed
	case results.Sleep:
		return (e.Close.Slept - e.Open.Slept).Seconds() / float64(e.Close.Sleeps-e.Open.Sleeps)
	case results.IdealShare:
		return e.value(results.Rate) / e.idealRate()
	case results.Starvation:
		return calllog.LongestStarvation(e.Calls, e.data).Seconds()
	case results.LatencyP50:
		return quantile(e.latencies(), 0.5)
	case results.LatencyP99:
		return quantile(e.latencies(), 0.99)
	case results.DueLatenessMin:
		return quantile(e.latencies(), 0) - e.spec.Delay.Seconds()
	case results.DueLatenessP50:
		return quantile(e.latencies(), 0.5) - e.spec.Delay.Seconds()
	case results.UrgentWait:
		urgent := slices.DeleteFunc(slices.Clone(e.Calls), func(c pass.Call) bool { return !e.spec.Urgent(c.Record) })
		return quantile(calllog.Latencies(urgent, e.data, e.sent, e.Open.Time), 0.5)
	case results.LatenessMin, results.LatenessP99, results.MostPending:
		lateness, mostPending := calllog.Lateness(e.Calls, e.spec.RetryDelay)
		return results.Sample{
			results.LatenessMin: quantile(lateness, 0),
			results.LatenessP99: quantile(lateness, 0.99),
			results.MostPending: float64(mostPending),
		}[metric]
	case results.JoinPause, results.LeavePause:
		return e.longestPause(metric == results.JoinPause)
	case results.FailedCalls:
		return float64(len(slices.DeleteFunc(slices.Clone(e.Calls), func(c pass.Call) bool { return !c.Failed })))
	}
	produced := e.data.Records
	if e.sent != nil {
		produced = len(e.sent)
	}
	return float64(calllog.Violations(slices.Concat(e.Calls, e.successor.Calls), e.data, produced, checks[metric]))
}

// idealRate has every call take the measured sleep and no time between calls,
// either on the whole pool or on the hottest key. A failed call costs its sleep,
// and the wait for its retry costs nothing.
func (e evidence) idealRate() float64 {
	perRecord := e.value(results.Sleep) * (1 + e.spec.FailShare)
	return 1 / (perRecord * max(1/float64(e.spec.Concurrency), e.data.HottestShare()))
}

func (e evidence) latencies() []time.Duration {
	return calllog.Latencies(e.Calls, e.data, e.sent, e.Open.Time)
}

// longestPause tells the two hand-overs of a deploy apart by when the first
// worker was told to stop. It is NaN unless every partition reached the second.
func (e evidence) longestPause(atJoin bool) float64 {
	moves := calllog.Moves(e.Calls, e.successor.Calls, e.data)
	if len(moves) < e.spec.Partitions {
		return math.NaN()
	}
	var pauses []time.Duration
	for _, m := range moves {
		if (m.Resumed < e.Close.Time) == atJoin {
			pauses = append(pauses, m.Pause)
		}
	}
	return quantile(pauses, 1)
}

func quantile(durations []time.Duration, q float64) float64 {
	if len(durations) == 0 {
		return math.NaN()
	}
	return calllog.Quantile(durations, q).Seconds()
}
