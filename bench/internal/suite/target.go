package suite

import (
	"fmt"

	"github.com/keyrail/keyrail/bench/internal/contestants"
	"github.com/keyrail/keyrail/bench/internal/results"
)

// A Unit is how a figure is written.
type Unit int

// The units.
const (
	Count Unit = iota
	Times
	Share
	Seconds
	Bytes
)

// A Target is a bound on a figure of keyrail's.
type Target struct {
	Figure
	Bound   float64
	AtLeast bool // or else at most
}

// Met reports whether value is within the bound.
func (t Target) Met(value float64) bool {
	if t.AtLeast {
		return value >= t.Bound
	}
	return value <= t.Bound
}

// A Figure is a number that follows from the medians of a workload's run.
type Figure struct {
	About string
	Unit  Unit
	// Value returns NaN if something that it needs was not measured.
	Value func(run results.Run, all results.Set) float64
}

func (f Figure) atMost(bound float64) Target  { return Target{f, bound, false} }
func (f Figure) atLeast(bound float64) Target { return Target{f, bound, true} }

func own(about string, unit Unit, metric results.Metric) Figure {
	return Figure{about, unit, func(run results.Run, _ results.Set) float64 {
		return run.Median(contestants.Keyrail, metric)
	}}
}

func ratioTo(peer contestants.Name, about string, metric results.Metric) Figure {
	return Figure{fmt.Sprintf("%s, against %s", about, peer), Times, func(run results.Run, _ results.Set) float64 {
		return run.Median(contestants.Keyrail, metric) / run.Median(peer, metric)
	}}
}

// against divides f by what it is in another workload.
func (f Figure) against(workload string) Figure {
	return Figure{fmt.Sprintf("%s, over the same in `%s`", f.About, workload), Times, func(run results.Run, all results.Set) float64 {
		return f.Value(run, all) / f.Value(all[workload], all)
	}}
}

var (
	costOverFloor = ratioTo(contestants.Bare, "CPU per record", results.CPU)
	idealShare    = own("share of the ideal rate", Share, results.IdealShare)

	latencyOverFloor = Figure{"p99 latency, less that of bare", Seconds, func(run results.Run, _ results.Set) float64 {
		return run.Median(contestants.Keyrail, results.LatencyP99) - run.Median(contestants.Bare, results.LatencyP99)
	}}
	brokenPromises = Figure{"calls out of order, overlapping or repeated", Count, func(run results.Run, _ results.Set) float64 {
		return worst(run, results.OutOfOrder) + worst(run, results.Overlapping) + worst(run, results.Repeated)
	}}
)

// worst is for promises, which one bad pass breaks whatever the median is.
func worst(run results.Run, metric results.Metric) float64 {
	if values := run.Values(contestants.Keyrail, metric); len(values) > 0 {
		return values[len(values)-1]
	}
	return run.Median(contestants.Keyrail, metric)
}

// andBeatsTheJVM adds the targets against each JVM peer.
func andBeatsTheJVM(targets ...Target) []Target {
	for _, peer := range []contestants.Name{contestants.ParallelConsumer, contestants.Spring} {
		targets = append(targets,
			ratioTo(peer, "CPU per record", results.CPU).atMost(0.5),
			ratioTo(peer, "peak memory", results.PeakRSS).atMost(0.5),
			ratioTo(peer, "rate", results.Rate).atLeast(1),
		)
	}
	return targets
}
