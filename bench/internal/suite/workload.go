// Package suite defines the workloads and keyrail's targets on them.
package suite

import (
	"fmt"
	"math"
	"path"
	"slices"
	"time"

	"github.com/keyrail/keyrail/bench/internal/contestants"
	"github.com/keyrail/keyrail/bench/internal/load"
	"github.com/keyrail/keyrail/bench/internal/pass"
	"github.com/keyrail/keyrail/bench/internal/results"
)

// A Kind is the way a workload's passes are staged.
type Kind int

const (
	// Backlog has its records in the topic before the pass starts.
	Backlog Kind = iota
	// Webhook is a backlog whose handler posts to a server.
	Webhook
	// Check is a backlog that is judged and not timed, so one pass will do.
	Check
	// Stream has its records produced during the pass.
	Stream
	// Deploy is a stream during which a second worker replaces the first.
	Deploy
)

// A Workload is one row of the suite.
type Workload struct {
	Name  string
	About string
	Kind  Kind
	Data  load.Shape
	// Rate is the records produced each second, in a stream or a deploy.
	Rate int
	pass.Handling
	// Window is what is measured. A zero Limit waits for the last record.
	pass.Window

	Contestants []contestants.Name
	// Metrics are measured and shown. If Charted is set, the first is drawn.
	Metrics []results.Metric
	Charted bool
	Targets []Target
}

// Live reports whether records are produced during a pass.
func (w Workload) Live() bool { return w.Kind == Stream || w.Kind == Deploy }

// byTime is a Window's WarmRecords when only its WarmTime counts.
const byTime = math.MaxInt64

// patience ends a pass that is waiting for its last record.
const patience = 30 * time.Second

// Scaled returns w with factor times the records and times. Streams keep their
// rate, and a deploy or an idle worker keeps the times that it needs to settle.
func (w Workload) Scaled(factor float64) Workload {
	if w.Kind == Deploy || w.Idle {
		return w
	}
	w.Window = scaled(w.Window, factor)
	if w.Live() {
		factor = max(factor, 1) // its records are only a supply
	}
	w.Data.Records = max(int(float64(w.Data.Records)*factor), 100)
	return w
}

func scaled(w pass.Window, factor float64) pass.Window {
	if w.WarmRecords != byTime {
		w.WarmRecords = int64(float64(w.WarmRecords) * factor)
	}
	w.WarmTime = time.Duration(float64(w.WarmTime) * factor)
	w.Limit = time.Duration(float64(w.Limit) * factor)
	return w
}

// WindowOf returns what is measured of a contestant, in a workload that was
// scaled by factor.
func (w Workload) WindowOf(c contestants.Contestant, factor float64) pass.Window {
	window := w.Window
	switch {
	case c.Serial && w.Sleep > 0 && w.Kind == Backlog:
		// Its rate is steady, and far too low to wait for the last record.
		window = scaled(steady(1500*time.Millisecond, time.Second), factor)
	case window.Limit == 0:
		window.Limit = time.Duration(float64(patience) * max(factor, 1))
	}
	return window
}

// Select returns the workloads that match any of the [path.Match] patterns, in
// the suite's order. With no patterns it returns them all.
func Select(patterns []string) ([]Workload, error) {
	all := All()
	if len(patterns) == 0 {
		return all, nil
	}
	matches := func(pattern string, w Workload) bool {
		ok, err := path.Match(pattern, w.Name)
		return ok && err == nil
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(all, func(w Workload) bool { return matches(pattern, w) }) {
			return nil, fmt.Errorf("no workload matches %q: -list shows them", pattern)
		}
	}
	return slices.DeleteFunc(all, func(w Workload) bool {
		return !slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, w) })
	}), nil
}
