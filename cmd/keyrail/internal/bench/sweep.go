package bench

import (
	"math"
	"time"
)

const (
	// nearBest is the share of the best rate that the knee must reach.
	nearBest = 0.9
	// flatSteps is how many steps past the knee end a sweep.
	flatSteps = 2
	// maxFailureShare is the share of failed calls above which a step is an overload.
	maxFailureShare = 0.05
	// targetLoad is the share of a pod's rate that a plan uses. The rest is for
	// catching up after a deploy or an outage.
	targetLoad = 0.7
)

// A point is what was measured at one concurrency.
type point struct {
	concurrency int
	rate        float64       // successful calls per second
	mean, p99   time.Duration // of a call

	calls, failures int
	lastErr         error
}

func (p point) overloaded() bool { return float64(p.failures) > maxFailureShare*float64(p.calls) }

// A sweep is the points so far, by rising concurrency.
type sweep []point

// next returns the concurrency to measure next, or zero if the sweep is over.
func (s sweep) next(limit int) int {
	if len(s) == 0 {
		return 1
	}
	last := s[len(s)-1]
	if last.overloaded() || last.concurrency >= limit {
		return 0
	}
	if knee, _ := s.knee(); len(s) > flatSteps && s[len(s)-1-flatSteps].concurrency >= knee.concurrency {
		return 0
	}
	return min(2*last.concurrency, limit)
}

// knee returns the first point that comes near the best rate. Overloads do not
// count, and ok is false if there is nothing else.
func (s sweep) knee() (_ point, ok bool) {
	best := 0.0
	for _, p := range s {
		if !p.overloaded() {
			best = max(best, p.rate)
		}
	}
	for _, p := range s {
		if !p.overloaded() && p.rate >= nearBest*best {
			return p, true
		}
	}
	return point{}, false
}

// A plan is a deployment that carries a target rate.
type plan struct {
	pods, concurrency, partitions int
	// busyKeys is how many keys are in a call at once, on average.
	busyKeys int
	// serialPartitions is the partitions needed at one call for each.
	serialPartitions int
}

// planFor returns the fewest pods that carry rate within targetLoad, each with no
// more concurrency than it needs.
func planFor(rate int, knee point) plan {
	need := float64(rate) / targetLoad / knee.rate // in pods at the knee
	busy := float64(rate) * knee.mean.Seconds()
	pods := ceil(need)
	return plan{
		pods:        pods,
		concurrency: ceil(need / float64(pods) * float64(knee.concurrency)),
		// A pod needs a partition. Two each let the pods double with no new ones.
		partitions:       2 * pods,
		busyKeys:         ceil(busy),
		serialPartitions: ceil(busy / targetLoad),
	}
}

// ceil ignores what rounding errors add to a whole number.
func ceil(x float64) int { return max(int(math.Ceil(x-1e-9)), 1) }
