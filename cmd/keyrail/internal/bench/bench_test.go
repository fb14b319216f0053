package bench

import (
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"time"
)

// sweepOf sweeps a model of a service whose calls take 10 ms. It has capacity
// calls at once, and fails a tenth of them beyond a concurrency of breaksAt.
func sweepOf(capacity, breaksAt, limit int) sweep {
	var s sweep
	for c := s.next(limit); c > 0; c = s.next(limit) {
		p := point{concurrency: c, rate: 100 * float64(min(c, capacity)), calls: 100}
		p.mean = time.Duration(float64(c) / p.rate * float64(time.Second))
		p.p99 = 2 * p.mean
		if c > breaksAt {
			p.failures, p.lastErr = 10, errors.New("503 \x1b[2Jbusy")
		}
		s = append(s, p)
	}
	return s
}

func TestSweepStopsAndFindsTheKnee(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		sweep sweep
		tried []int
		knee  int
	}{
		"two steps past the knee": {sweepOf(8, 99, 99), []int{1, 2, 4, 8, 16, 32}, 8},
		"near enough to the best": {sweepOf(17, 99, 99), []int{1, 2, 4, 8, 16, 32, 64}, 16},
		"at the limit":            {sweepOf(99, 99, 6), []int{1, 2, 4, 6}, 6},
		"at an overload":          {sweepOf(99, 4, 99), []int{1, 2, 4, 8}, 4},
		"failing from the start":  {sweepOf(99, 0, 99), []int{1}, 0},
	} {
		var tried []int
		for _, p := range test.sweep {
			tried = append(tried, p.concurrency)
		}
		knee, ok := test.sweep.knee()
		if !slices.Equal(tried, test.tried) || knee.concurrency != test.knee || ok != (test.knee > 0) {
			t.Errorf("%s: tried %v with the knee at %d, want %v and %d", name, tried, knee.concurrency, test.tried, test.knee)
		}
	}
}

func TestPlan(t *testing.T) {
	t.Parallel()
	knee := point{concurrency: 100, rate: 10_000, mean: 10 * time.Millisecond}
	for rate, want := range map[int]plan{
		1:      {pods: 1, concurrency: 1, partitions: 2, busyKeys: 1, serialPartitions: 1},
		7000:   {pods: 1, concurrency: 100, partitions: 2, busyKeys: 70, serialPartitions: 100},
		15_750: {pods: 3, concurrency: 75, partitions: 6, busyKeys: 158, serialPartitions: 225},
	} {
		if got := planFor(rate, knee); got != want {
			t.Errorf("for %d records/s got %+v, want %+v", rate, got, want)
		}
	}
}

func TestCallsCountByTheirPartInsideTheWindow(t *testing.T) {
	t.Parallel()
	const s = time.Second
	log := &callLog{calls: []call{{0, s, false}, {s, 3 * s, false}, {2 * s, 3 * s, true}, {3 * s, 9 * s, false}, {6 * s, 7 * s, false}}}
	p := log.summarize(2*s, 6*s)
	if math.Abs(p.rate-0.25) > 1e-9 || p.calls != 3 || p.failures != 1 || p.mean != 3*s || p.p99 != 6*s {
		t.Errorf("got %+v", p)
	}
}

func TestAdvice(t *testing.T) {
	t.Parallel()
	for want, test := range map[string]struct {
		sweep sweep
		cfg   Config
	}{
		"The knee is at concurrency 8: 800 records/s, with a p99 of 20.0ms. Add --target-rate": {sweepOf(8, 99, 99), Config{Keys: 99}},

		"No knee up to concurrency 6":                       {sweepOf(99, 99, 6), Config{Keys: 99}},
		"10 of 100 calls failed, the last with: 503 [2Jbus": {sweepOf(99, 4, 99), Config{Keys: 99}},
		"The keys are the limit":                            {sweepOf(8, 99, 99), Config{Keys: 8}},
		"No number of pods reaches 5,000 records/s":         {sweepOf(8, 99, 99), Config{Keys: 8, TargetRate: 5000}},
		"pods 9, with --concurrency 8 partitions 18":        {sweepOf(8, 99, 99), Config{Keys: 99, TargetRate: 5000}},
		"the service has to grow":                           {sweepOf(8, 99, 99), Config{Keys: 99, TargetRate: 5000, Remote: true}},
	} {
		var out strings.Builder
		knee, _ := test.sweep.knee()
		advise(&out, test.cfg, test.sweep, knee)
		if !strings.Contains(strings.Join(strings.Fields(out.String()), " "), want) {
			t.Errorf("no %q in:%s", want, &out)
		}
	}
}

func TestChart(t *testing.T) {
	t.Parallel()
	s := sweepOf(2, 4, 99)
	var out strings.Builder
	drawChart(&out, s, s[1])
	const want = `
concurrency  records/s                            call p99
          1        100 ############                 20.0ms ####
          2        200 ########################     20.0ms ####           < knee
          4        200 ########################     40.0ms #######
          8        200 ########################     80.0ms ############## fails
`
	if out.String() != want {
		t.Errorf("got:%s", &out)
	}
}
