package worker

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

var durationBounds = [...]time.Duration{
	100 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond,
	10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond,
	250 * time.Millisecond, 500 * time.Millisecond, time.Second, 2500 * time.Millisecond,
	5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute,
}

// A histogram counts durations under a lock that its user holds anyway.
type histogram struct {
	counts  [len(durationBounds) + 1]uint64
	seconds float64
}

func (h *histogram) observe(d time.Duration) {
	i := 0
	for i < len(durationBounds) && d > durationBounds[i] {
		i++
	}
	h.counts[i]++
	h.seconds += float64(d) * 1e-9
}

func (h *histogram) merge(other *histogram) {
	for i, n := range other.counts {
		h.counts[i] += n
	}
	h.seconds += other.seconds
}

func (h *histogram) metric(desc *prometheus.Desc, labels ...string) prometheus.Metric {
	var total uint64
	buckets := make(map[float64]uint64, len(durationBounds))
	for i, bound := range durationBounds {
		total += h.counts[i]
		buckets[bound.Seconds()] = total
	}
	return prometheus.MustNewConstHistogram(desc, total+h.counts[len(durationBounds)], h.seconds, buckets, labels...)
}

// A collector reads a worker's metrics from its Stats when they are scraped.
// Calls pay nothing for it, and a partition's series go with the partition.
type collector struct {
	worker *Worker
	descs  []*prometheus.Desc

	joined, checkpoints                                     *prometheus.Desc
	records, expired, junk, durations, outage, fuse, paused *prometheus.Desc
	halted, recovering, running, waiting, held, buffers     *prometheus.Desc
}

func newCollector(w *Worker) *collector {
	c := &collector{worker: w}
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		d := prometheus.NewDesc("keyrail_"+name, help, labels, prometheus.Labels{"group": w.cfg.Group})
		c.descs = append(c.descs, d)
		return d
	}
	c.joined = desc("joined", "1 while the worker is a member of its group.")
	c.checkpoints = desc("checkpoints_total", "Checkpoints, by result.", "result")

	c.records = desc("records_total", "Records by what became of them; one can be retried or held before it ends.", "topic", "outcome")
	c.expired = desc("expired_offsets_total", "Source offsets that retention deleted before they were handled.", "topic")
	c.junk = desc("junk_records_total", "Records in side topics that keyrail did not write.", "topic")
	c.durations = desc("call_duration_seconds", "How long calls of the handler took.", "topic")
	c.paused = desc("paused", "1 while the route is paused.", "topic")
	c.outage = desc("outage", "1 while the route only probes its dependency.", "topic")
	c.fuse = desc("fuse_blown", "1 once the route's fuse has blown.", "topic")

	ofPartition := func(name, help string) *prometheus.Desc { return desc("partition_"+name, help, "topic", "partition") }
	c.halted = ofPartition("halted", "1 while the partition is halted; the log has the cause and the cure.")
	c.recovering = ofPartition("recovering", "1 while the partition's state is read from Kafka.")
	c.running = ofPartition("running_calls", "Calls in progress.")
	c.waiting = ofPartition("waiting_keys", "Keys with a record in a retry or hold topic.")
	c.held = ofPartition("held_records", "Unfinished records in the hold topic.")
	c.buffers = ofPartition("buffered_bytes", "Memory counted against the byte budget.")
	return c
}

func (c *collector) Describe(ch chan<- *prometheus.Desc) {
	for _, d := range c.descs {
		ch <- d
	}
}

func (c *collector) Collect(ch chan<- prometheus.Metric) {
	counter := func(d *prometheus.Desc, n int64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, float64(n), labels...)
	}
	gauge := func(d *prometheus.Desc, n int, labels ...string) {
		ch <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(n), labels...)
	}
	s := c.worker.Stats()
	gauge(c.joined, one(s.Joined))
	counter(c.checkpoints, s.Checkpoints, "ok")
	counter(c.checkpoints, s.FailedCheckpoints, "failed")
	for i, r := range s.Routes {
		counter(c.records, r.Succeeded, r.Topic, "succeeded")
		counter(c.records, r.Skipped, r.Topic, "skipped")
		counter(c.records, r.Shed, r.Topic, "shed")
		counter(c.records, r.Scheduled, r.Topic, "scheduled")
		counter(c.records, r.Retried, r.Topic, "retried")
		counter(c.records, r.DeadLettered, r.Topic, "dead_lettered")
		counter(c.records, r.Held, r.Topic, "held")
		counter(c.expired, r.Expired, r.Topic)
		counter(c.junk, r.Junk, r.Topic)
		gauge(c.paused, one(r.Paused), r.Topic)
		gauge(c.outage, one(r.Outage), r.Topic)
		gauge(c.fuse, one(r.FuseBlown), r.Topic)
		totals := c.worker.routes[i].tally()
		ch <- totals.durations.metric(c.durations, r.Topic)

		for _, p := range r.Partitions {
			labels := []string{r.Topic, strconv.Itoa(int(p.Partition))}
			gauge(c.halted, one(p.Halted != ""), labels...)
			gauge(c.recovering, one(p.Recovering), labels...)
			gauge(c.running, p.Running, labels...)
			gauge(c.waiting, p.WaitingKeys, labels...)
			gauge(c.held, p.HeldRecords, labels...)
			gauge(c.buffers, p.BufferedBytes, labels...)
		}
	}
}

func one(b bool) int {
	if b {
		return 1
	}
	return 0
}
