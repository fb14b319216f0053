package workertest

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/keyrail/keyrail/worker"
)

// Wait returns once every record of the worker's topics is finished and
// committed, through all its retries and delays, or waits behind a parked key.
//
// It ends the test, saying where each unfinished record stands, if the group
// cannot go on or if no record finishes in time: see [Cluster.SetPatience].
func (w *Worker) Wait() {
	w.cluster.t.Helper()
	w.await("all records to finish", w.settled, func() string { return cmp.Or(w.absence(), w.standstill()) })
}

// WaitResults returns as soon as there are at least n results. It is for acting
// in the middle of things, such as between two attempts, and fails like
// [Worker.Wait].
func (w *Worker) WaitResults(n int) []Result {
	w.cluster.t.Helper()
	w.await(fmt.Sprint("result ", n), func() bool { return len(w.history.all()) >= n }, w.absence)
	return w.Results()
}

// await polls until happened is true, or obstacle says why it never will be.
func (w *Worker) await(what string, happened func() bool, obstacle func() string) {
	c := w.cluster
	c.t.Helper()
	c.enter()
	defer c.idle.restart()
	for pause, news := time.Millisecond, w.history.news; ; pause = min(2*pause, c.clock.longestPoll) {
		cause := obstacle()
		if happened() {
			return
		}
		if lasted, patience := c.idle.state(); cause == "" && lasted > patience {
			cause = w.timeout(patience)
		}
		if cause != "" {
			c.t.Fatalf("workertest: gave up waiting for %s: %s\n%s", what, cause, w.pendingReport())
		}
		select {
		case <-news:
		case <-time.After(pause):
		}
	}
}

// settled reports whether the group has nothing left to do.
func (w *Worker) settled() bool {
	if !w.cfg.Broadcast && w.lags() {
		return false
	}
	// A broadcast commits nothing, and an at-most-once route commits ahead.
	if !w.cfg.Broadcast && !slices.ContainsFunc(w.cfg.Routes, func(r worker.Route) bool { return r.AtMostOnce }) {
		return true
	}
	return !w.busy() && len(w.pending()) == 0 && !w.busy() && (w.cfg.Broadcast || !w.lags())
}

// busy reports whether a worker has a record in memory, or one to write.
func (w *Worker) busy() bool {
	return slices.ContainsFunc(w.routeStats(), func(r worker.RouteStats) bool {
		return slices.ContainsFunc(r.Partitions, func(p worker.PartitionStats) bool { return p.BufferedBytes > 0 })
	})
}

// lags reports whether a topic that the group reads goes on past its commit.
func (w *Worker) lags() bool {
	// Commits first: a checkpoint in between then adds lag, and never hides it.
	commits := w.commits()
	for _, plan := range w.Plans() {
		for _, topic := range append(plan.Topics(), plan.Names.Source) {
			if topic == plan.Names.DLQ() {
				continue
			}
			for partition, end := range w.cluster.ends(topic) {
				if commits[topic][int32(partition)].Offset < end && (topic != plan.Names.Hold() || !w.onlyParked(plan.Names.Source, partition)) {
					return true
				}
			}
		}
	}
	return false
}

// onlyParked reports whether all that a partition holds waits for an operator.
func (w *Worker) onlyParked(topic string, partition int) bool {
	return slices.ContainsFunc(w.routeStats(), func(r worker.RouteStats) bool {
		return r.Topic == topic && slices.ContainsFunc(r.Partitions, func(p worker.PartitionStats) bool {
			return int(p.Partition) == partition && !p.Recovering && p.ParkedKeys > 0 && p.ParkedKeys == p.WaitingKeys && p.BufferedBytes == 0
		})
	})
}

// commits returns the group's commits at this moment, by topic and partition.
func (w *Worker) commits() map[string]map[int32]kfake.GroupCommit {
	return cmp.Or(w.cluster.broker.GroupInfo(w.cfg.Group), new(kfake.GroupInfo)).Commits
}

// ends returns the next offset of each of a topic's partitions.
func (c *Cluster) ends(topic string) (ends []int64) {
	for _, p := range c.broker.PartitionInfos(topic) {
		ends = append(ends, p.HighWatermark)
	}
	return ends
}

// routeStats returns the routes of the group's running workers.
func (w *Worker) routeStats() (routes []worker.RouteStats) {
	for _, member := range w.history.workers {
		if member.process != nil {
			routes = append(routes, member.Stats().Routes...)
		}
	}
	return routes
}

// failure says why one of the group's workers is broken, if one is.
func (w *Worker) failure() string {
	if w.history.hasExited() {
		return exitedHandler
	}
	for _, member := range w.history.workers {
		if p := member.process; p != nil {
			select {
			case <-p.done:
				return fmt.Sprintf("the worker's Run returned: %v", p.err)
			default:
			}
		}
	}
	return ""
}

// absence says why the group has no sound worker, if it has none.
func (w *Worker) absence() string {
	if len(w.routeStats()) == 0 {
		return "the worker is stopped: call Restart"
	}
	return w.failure()
}

// standstill says why some records will never finish, if that is so.
func (w *Worker) standstill() string {
	for _, r := range w.routeStats() {
		var pending []*worker.Record
		if r.FuseBlown || r.Paused {
			pending = w.pending()
		}
		for _, p := range r.Partitions {
			stranded := p.Running == 0 && slices.ContainsFunc(pending, func(record *worker.Record) bool {
				return record.Topic == r.Topic && record.Partition == p.Partition
			})
			switch {
			case p.Halted != "":
				return fmt.Sprintf("partition %d of %s has halted: %s", p.Partition, r.Topic, p.Halted)
			case stranded && r.FuseBlown:
				return fmt.Sprintf("the fuse of %s has blown: call Restart", r.Topic)
			case stranded:
				return fmt.Sprintf("%s is paused: call Resume", r.Topic)
			}
		}
	}
	return ""
}

// timeout says why no record may have finished for so long.
func (w *Worker) timeout(patience time.Duration) string {
	advice := "if that is as it should be, call Cluster.SetPatience"
	for _, r := range w.routeStats() {
		if r.Outage {
			advice = r.Topic + " is in an outage, which lasts until a call succeeds"
		}
	}
	return fmt.Sprintf("no record has finished for %v; %s", patience, cmp.Or(w.standstill(), advice))
}
