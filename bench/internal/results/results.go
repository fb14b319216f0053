// Package results keeps the figures of passes in a file, by workload.
package results

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"time"

	"github.com/keyrail/keyrail/bench/internal/contestants"
)

// A Set has the latest run of each workload, by name.
type Set map[string]Run

// A Run is the interleaved passes of one workload. It is replaced as a whole,
// so that its ratios never mix figures from different times.
type Run struct {
	Time     time.Time                     `json:"time"`
	Machine  string                        `json:"machine"`
	Scale    float64                       `json:"scale"`
	Samples  map[contestants.Name][]Sample `json:"samples"`
	Failures map[contestants.Name]string   `json:"failures,omitempty"`
}

// Values returns a metric's value in each of a contestant's passes, sorted.
func (r Run) Values(who contestants.Name, metric Metric) []float64 {
	var values []float64
	for _, sample := range r.Samples[who] {
		if v, ok := sample[metric]; ok {
			values = append(values, v)
		}
	}
	slices.Sort(values)
	return values
}

// Median returns the median of [Run.Values], or NaN if there are none.
func (r Run) Median(who contestants.Name, metric Metric) float64 {
	values := r.Values(who, metric)
	if len(values) == 0 {
		return math.NaN()
	}
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// Load reads a set. A file that does not exist is an empty one.
func Load(path string) (Set, error) {
	set := Set{}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return set, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, &set); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return set, nil
}

// Save replaces the file at path in one step.
func (s Set) Save(path string) error {
	text, err := json.MarshalIndent(s, "", " ")
	if err != nil {
		return fmt.Errorf("encode the results: %w", err)
	}
	if err := os.WriteFile(path+".new", append(text, '\n'), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
