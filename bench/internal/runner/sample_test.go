package runner

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/keyrail/keyrail/bench/internal/load"
	"github.com/keyrail/keyrail/bench/internal/pass"
	"github.com/keyrail/keyrail/bench/internal/results"
)

func TestIdealShare(t *testing.T) {
	for name, test := range map[string]struct {
		keys      int
		failShare float64
		want      float64
	}{
		"the pool is the limit":        {1000, 0, 0.1},
		"the hottest key is the limit": {20, 0, 0.5},
		"failed calls take time too":   {1000, 0.5, 0.15},
	} {
		// 500 records a second, with calls of 20 ms.
		e := evidence{
			data: load.Generate(load.Shape{Records: 1000, Partitions: 1, Keys: test.keys, Spread: load.RoundRobin}),
			spec: pass.Spec{Handling: pass.Handling{Concurrency: 100, Sleep: time.Millisecond, FailShare: test.failShare}},
			Result: pass.Result{
				Open:  pass.Reading{Time: 1e9, Finished: 10, Sleeps: 10, Slept: time.Minute},
				Close: pass.Reading{Time: 2e9, Finished: 510, Sleeps: 510, Slept: time.Minute + 10*time.Second},
			},
		}
		if got := e.value(results.IdealShare); math.Abs(got-test.want) > 1e-9 {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}

func TestAnEmptyWindowGivesNoSample(t *testing.T) {
	e := evidence{Result: pass.Result{Close: pass.Reading{Time: 1e9, CPU: time.Second}}}
	if _, err := e.sample([]results.Metric{results.CPU}); !errors.Is(err, errNoEvidence) {
		t.Errorf("got %v, want %v", err, errNoEvidence)
	}
}
