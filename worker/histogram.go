package worker

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// bounds are the upper ends of a histogram's buckets.
type bounds [16]time.Duration

var (
	durationBounds = bounds{
		100 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
		10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond,
		250 * time.Millisecond, 500 * time.Millisecond, time.Second, 2500 * time.Millisecond,
		5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute,
	}
	latencyBounds = bounds{
		5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
		100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond, time.Second,
		2500 * time.Millisecond, 5 * time.Second, 15 * time.Second, time.Minute,
		5 * time.Minute, 15 * time.Minute, time.Hour, 6 * time.Hour,
	}
)

// A histogram counts durations under a lock that its user holds anyway.
type histogram struct {
	counts  [len(bounds{}) + 1]uint64
	seconds float64
	last    int // the bucket of the last duration, which is likely to be the next's
}

func (h *histogram) observe(b *bounds, d time.Duration) {
	i := h.last
	for i > 0 && d <= b[i-1] {
		i--
	}
	for i < len(b) && d > b[i] {
		i++
	}
	h.last = i
	h.counts[i]++
	h.seconds += float64(d) * 1e-9
}

func (h *histogram) merge(other *histogram) {
	for i, n := range other.counts {
		h.counts[i] += n
	}
	h.seconds += other.seconds
}

func (h *histogram) metric(b *bounds, desc *prometheus.Desc, labels ...string) prometheus.Metric {
	var total uint64
	buckets := make(map[float64]uint64, len(b))
	for i, bound := range b {
		total += h.counts[i]
		buckets[bound.Seconds()] = total
	}
	return prometheus.MustNewConstHistogram(desc, total+h.counts[len(b)], h.seconds, buckets, labels...)
}
