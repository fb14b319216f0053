// Package report renders results as Markdown and SVG.
package report

import (
	"math"
	"strconv"

	"github.com/keyrail/keyrail/bench/internal/results"
	"github.com/keyrail/keyrail/bench/internal/suite"
)

type column struct {
	heading string
	unit    suite.Unit
}

var columns = map[results.Metric]column{
	results.Rate:           {"records/s", suite.Count},
	results.CPU:            {"CPU per record", suite.Seconds},
	results.Allocs:         {"allocations per record", suite.Count},
	results.PeakRSS:        {"peak RSS", suite.Bytes},
	results.Cores:          {"share of a core", suite.Share},
	results.Sleep:          {"measured sleep", suite.Seconds},
	results.IdealShare:     {"share of the ideal rate", suite.Share},
	results.Starvation:     {"longest passed over", suite.Seconds},
	results.LatencyP50:     {"p50 latency", suite.Seconds},
	results.LatencyP99:     {"p99 latency", suite.Seconds},
	results.LatenessMin:    {"least lateness", suite.Seconds},
	results.LatenessP99:    {"p99 lateness", suite.Seconds},
	results.DueLatenessMin: {"least lateness", suite.Seconds},
	results.DueLatenessP50: {"p50 lateness", suite.Seconds},
	results.UrgentWait:     {"p50 wait of an urgent record", suite.Seconds},
	results.MostPending:    {"pending at once", suite.Count},
	results.JoinPause:      {"pause at the join", suite.Seconds},
	results.LeavePause:     {"pause at the stop", suite.Seconds},
	results.FailedCalls:    {"failed calls", suite.Count},
	results.Lost:           {"lost", suite.Count},
	results.OutOfOrder:     {"out of order", suite.Count},
	results.Overlapping:    {"overlapping", suite.Count},
	results.Repeated:       {"repeated", suite.Count},
}

func format(v float64, unit suite.Unit) string {
	switch size := math.Abs(v); {
	case math.IsNaN(v):
		return "-"
	case unit == suite.Times:
		return number(v) + "x"
	case unit == suite.Share:
		return number(100*v) + "%"
	case unit == suite.Bytes:
		return number(v/(1<<20)) + " MiB"
	case unit == suite.Count:
		return number(v)
	case size >= 1:
		return number(v) + " s"
	case size >= 1e-3:
		return number(v*1e3) + " ms"
	case size >= 1e-6:
		return number(v*1e6) + " µs"
	default:
		return number(v*1e9) + " ns"
	}
}

// number writes three significant digits, or all that stand before the point.
func number(v float64) string {
	if math.Abs(v) < 999.5 {
		return strconv.FormatFloat(v, 'g', 3, 64)
	}
	text := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}
