package worker

import (
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// A collector reads a worker's metrics from its Stats when they are scraped.
// Calls pay nothing for it, and a partition's series go with the partition.
type collector struct {
	worker *Worker
	descs  []*prometheus.Desc

	joined, checkpoints, lastCheckpoint, rebalances         *prometheus.Desc
	records, expired, junk, durations, latencies            *prometheus.Desc
	outage, outages, fuse, paused                           *prometheus.Desc
	halted, recovering, groupPaused, running, buffers       *prometheus.Desc
	waiting, parked, held                                   *prometheus.Desc
	lag, runnable, notDue, oldestUnfinished, oldestRunnable *prometheus.Desc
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
	c.lastCheckpoint = desc("last_checkpoint_timestamp_seconds", "When a checkpoint last succeeded; an idle worker makes one an hour.")
	c.rebalances = desc("rebalances_total", "Times that partitions were assigned to, revoked from or lost by the worker.", "event")

	c.records = desc("records_total", "Records by what became of them; one can be retried, held or replayed before it ends.", "topic", "outcome")
	c.expired = desc("expired_offsets_total", "Source offsets that retention deleted before they were handled.", "topic")
	c.junk = desc("junk_records_total", "Records in side topics that keyrail did not write.", "topic")
	c.durations = desc("call_duration_seconds", "How long calls of the handler took.", "topic")
	c.latencies = desc("record_latency_seconds", "From a record's timestamp, or its due time, to its success.", "topic")
	c.paused = desc("paused", "1 while the route is paused on this worker.", "topic")
	c.outage = desc("outage", "1 while the route only probes its dependency.", "topic")
	c.outages = desc("outages_total", "Outages of the route's dependency that lasted long enough to be logged.", "topic")
	c.fuse = desc("fuse_blown", "1 while the route's fuse is blown.", "topic")

	ofPartition := func(name, help string) *prometheus.Desc { return desc("partition_"+name, help, "topic", "partition") }
	c.halted = ofPartition("halted", "1 while the partition is halted; the log has the cause and the cure.")
	c.recovering = ofPartition("recovering", "1 while the partition's state is read from Kafka.")
	c.groupPaused = ofPartition("paused", "1 while an operator has paused the partition.")
	c.running = ofPartition("running_calls", "Calls in progress.")
	c.buffers = ofPartition("buffered_bytes", "Memory counted against the byte budget.")
	c.waiting = ofPartition("waiting_keys", "Keys that wait for a retry, a replay, an operator or their held records.")
	c.parked = ofPartition("parked_keys", "Keys that wait until a dead letter is replayed or skipped.")
	c.held = ofPartition("held_records", "Unfinished records in the hold topic.")
	c.lag = ofPartition("lag_offsets", "The source's end less the group's commit.")
	c.runnable = ofPartition("runnable_records", "Unfinished records that could run now, given the capacity.")
	c.notDue = ofPartition("not_due_records", "Retries and delayed or scheduled records that wait for their time.")
	c.oldestUnfinished = ofPartition("oldest_unfinished_timestamp_seconds", "When the oldest unfinished record was written or came due.")
	c.oldestRunnable = ofPartition("oldest_runnable_timestamp_seconds", "The same, of source records that have not failed.")
	return c
}

func (c *collector) Describe(ch chan<- *prometheus.Desc) {
	for _, d := range c.descs {
		ch <- d
	}
}

// A scrape takes the samples of one collection.
type scrape chan<- prometheus.Metric

func (s scrape) counter(d *prometheus.Desc, n int64, labels ...string) {
	s <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, float64(n), labels...)
}

func (s scrape) gauge(d *prometheus.Desc, n int, labels ...string) {
	s <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(n), labels...)
}

// moment leaves out the zero time.
func (s scrape) moment(d *prometheus.Desc, t time.Time, labels ...string) {
	if !t.IsZero() {
		s <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(t.UnixMilli())/1000, labels...)
	}
}

func (c *collector) Collect(ch chan<- prometheus.Metric) {
	out, s := scrape(ch), c.worker.Stats()
	out.gauge(c.joined, one(s.Joined))
	out.counter(c.checkpoints, s.Checkpoints, "ok")
	out.counter(c.checkpoints, s.FailedCheckpoints, "failed")
	out.moment(c.lastCheckpoint, s.LastCheckpoint)
	out.counter(c.rebalances, s.Assignments, "assigned")
	out.counter(c.rebalances, s.Revocations, "revoked")
	out.counter(c.rebalances, s.Losses, "lost")
	for i, r := range s.Routes {
		for outcome, n := range map[string]int64{
			"succeeded": r.Succeeded, "skipped": r.Skipped, "shed": r.Shed, "scheduled": r.Scheduled,
			"retried": r.Retried, "dead_lettered": r.DeadLettered, "held": r.Held, "replayed": r.Replayed,
		} {
			out.counter(c.records, n, r.Topic, outcome)
		}
		out.counter(c.expired, r.Expired, r.Topic)
		out.counter(c.junk, r.Junk, r.Topic)
		out.counter(c.outages, r.Outages, r.Topic)
		out.gauge(c.paused, one(r.Paused), r.Topic)
		out.gauge(c.outage, one(r.Outage), r.Topic)
		out.gauge(c.fuse, one(r.FuseBlown), r.Topic)
		totals := c.worker.routes[i].tally()
		out <- totals.durations.metric(&durationBounds, c.durations, r.Topic)
		out <- totals.latencies.metric(&latencyBounds, c.latencies, r.Topic)
		for _, p := range r.Partitions {
			c.collectPartition(out, p, r.Topic, strconv.Itoa(int(p.Partition)))
		}
	}
}

func (c *collector) collectPartition(out scrape, p PartitionStats, labels ...string) {
	out.gauge(c.halted, one(p.Halted != ""), labels...)
	out.gauge(c.recovering, one(p.Recovering), labels...)
	out.gauge(c.groupPaused, one(p.Paused), labels...)
	out.gauge(c.running, p.Running, labels...)
	out.gauge(c.buffers, p.BufferedBytes, labels...)
	out.gauge(c.waiting, p.WaitingKeys, labels...)
	out.gauge(c.parked, p.ParkedKeys, labels...)
	out.gauge(c.held, p.HeldRecords, labels...)
	out.gauge(c.lag, int(p.Lag), labels...)
	out.gauge(c.runnable, int(p.Runnable), labels...)
	out.gauge(c.notDue, int(p.NotDue), labels...)
	out.moment(c.oldestUnfinished, p.OldestUnfinished, labels...)
	out.moment(c.oldestRunnable, p.OldestRunnable, labels...)
}

func one(b bool) int {
	if b {
		return 1
	}
	return 0
}
