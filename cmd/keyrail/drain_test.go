package main

import (
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/keyrail/keyrail/retrytopics"
	"github.com/keyrail/keyrail/retrytopics/admin"
	"github.com/keyrail/keyrail/worker"
)

func TestDrainWaitsForRetriesAndEndsPaused(t *testing.T) {
	r := newLiveRoute(t, worker.Route{})
	r.send(0, "a:fail", "a:next", "b:dead")
	stop := r.startWorker()
	r.awaitCaughtUp()
	expectText(t, r.run("drain", "--dry-run", "--json"), `"drained":false`, `"held":1`)

	drain := r.start("drain", "--yes")
	drain.stderr.await(t, `draining: 1 retry \(the last due in .*\), 1 held record, and 0 of 2 partitions paused`)
	r.mended.Store(true)
	r.run("retry-now", "--yes")
	drain.expectExit(t, 0)
	expectText(t, drain.stdout.String(), "Drained and paused", "keyrail resume", "will not see the 1 unresolved dead letter")
	r.expectHandled("a:fail", "a:next")
	if s := r.status(); !s.Partitions[0].Still || !s.Partitions[1].Still {
		t.Errorf("partitions %+v", s.Partitions)
	}
	stop()
	expectText(t, r.run("drain"), "Another consumer can take over")
}

func TestDrainWaitsForTheReplayOfAParkedKey(t *testing.T) {
	r := newLiveRoute(t, worker.Route{Park: true, Concurrency: 2})
	r.blockAReplay("a:next")
	r.expectKey("a", keyReplaying, 0, 1)
	drain := r.start("drain", "--yes")
	drain.stderr.await(t, "draining: 1 held record, 1 replay, 1 parked key")
	close(r.unblock)
	drain.expectExit(t, 0)
	r.expectHandled("a:dead", "a:next")
}

// drainARetry returns a drain that has paused partition 1, and waits for a record
// of partition 0 that failed under its pause.
func (r *liveRoute) drainARetry() *invocation {
	r.blockFirst(func(record *worker.Record) bool { return string(record.Value) == "fail" })
	r.send(0, "a:fail", "a:next")
	r.startWorker()
	r.await("the call", func() bool { return r.blocked.Load() == 1 })

	drain := r.start("drain", "--yes")
	r.awaitStatus("the pause", func(s statusJSON) bool { return s.Partitions[0].Paused })
	close(r.unblock)
	r.awaitStatus("partition 0 to go on", func(s statusJSON) bool {
		return s.Total.WaitingKeys == 1 && s.Partitions[0].Draining && s.Partitions[1].Still
	})
	return drain
}

func TestDrainFinishesARecordThatFailedDuringThePauseAndReadsNoFurther(t *testing.T) {
	r := newLiveRoute(t, worker.Route{Concurrency: 2})
	drain := r.drainARetry()
	r.send(0, "b:late")
	r.mended.Store(true)
	r.run("retry-now", "--yes")
	drain.expectExit(t, 0)
	if s := r.status(); s.Total.WaitingKeys != 0 || !s.Partitions[0].Still || r.seen()[0] != "a:fail" || slices.Contains(r.seen(), "b:late") {
		t.Errorf("handled %q, status %+v", r.seen(), s)
	}
}

func TestDrainThatIsInterruptedResumesWhatItPaused(t *testing.T) {
	r := newLiveRoute(t, worker.Route{Concurrency: 2})
	r.send(0, "a:block")
	r.startWorker()
	r.await("the call", func() bool { return r.blocked.Load() == 1 })
	drain := r.start("drain", "--yes")
	drain.stderr.await(t, "1 of 2 partitions paused")
	drain.stop()
	drain.expectExit(t, exitFailure)
	expectText(t, drain.stderr.String(), "not drained: interrupted", "it is safe to drain again")
	r.send(1, "b:ok")
	r.expectHandled("b:ok")
}

func TestDrainLeavesAnotherOperatorsPauseInForce(t *testing.T) {
	r := newLiveRoute(t, worker.Route{Concurrency: 2})
	drain := r.drainARetry()
	r.run("pause", "--yes")
	drain.expectExit(t, exitFailure)
	expectText(t, drain.stderr.String(), "partition 0: work is pending and it is paused")
	for _, p := range r.status().Partitions {
		if !p.Still || p.Queued == "resume" || p.Queued == "drain" {
			t.Errorf("partition %+v", p)
		}
	}
}

func TestDrainPausesWorkersThatLeaveWhileItWaits(t *testing.T) {
	r := newLiveRoute(t, worker.Route{})
	r.send(0, "a:fail")
	stop := r.startWorker()
	r.awaitCaughtUp()
	restart := sync.OnceFunc(func() {
		r.mended.Store(true)
		r.run("retry-now", "--yes")
		r.expectHandled("a:fail")
		stop()
	})
	_, err := admin.Route{Client: newClient(t, r.config.Brokers[0]), Names: r.names}.Drain(t.Context(), func(admin.Status) { restart() })
	noError(t, err)
	for _, p := range r.status().Partitions {
		if p.Queued != "pause" {
			t.Errorf("a worker that comes back would run partition %+v", p)
		}
	}
	expectText(t, r.run("drain"), "Before keyrail runs this route again")
}

func TestDrainDoesNotTakeHiddenSideTopicsForNone(t *testing.T) {
	t.Parallel()
	cluster := fakeBrokers(t)
	r := newLiveRouteAt(t, cluster.ListenAddrs()[0], worker.Route{SideTopics: worker.DeadLetterOnly})
	stop := r.startWorker()
	r.awaitCaughtUp()
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: r.names.Control(), Err: kerr.TopicAuthorizationFailed, Count: -1})
	r.expectFailure([]string{"drain", "--yes"}, "no right to describe "+r.names.Control(), "stop the workers")
	stop()
	expectText(t, r.run("drain"), "Another consumer can take over")
}

func TestDrainFailsEarlyWhereWaitingCannotHelp(t *testing.T) {
	t.Parallel()
	drain := []string{"drain", "--yes", "--timeout", "2h"}
	stuck := func(t *testing.T, route worker.Route, records ...string) (r *liveRoute, stop func()) {
		r = newLiveRoute(t, route)
		r.send(0, records...)
		stop = r.startWorker()
		r.awaitCaughtUp()
		return r, stop
	}
	t.Run("parked", func(t *testing.T) {
		r, _ := stuck(t, worker.Route{Park: true}, "a:dead")
		r.expectFailure(drain, "partition 0: keys are parked", "keyrail dlq replay")
	})
	t.Run("scheduled", func(t *testing.T) {
		r, _ := stuck(t, worker.Route{AllowDefer: true}, "a:later")
		r.expectFailure(drain, "partition 0: records are scheduled until")
	})
	t.Run("fuse", func(t *testing.T) {
		r, _ := stuck(t, worker.Route{Fuse: worker.Fuse{DeadLetters: 1}}, "a:fail", "b:dead")
		r.expectFailure(drain, "partition 0: work is pending and the fuse has blown")
	})
	t.Run("paused, then stopped", func(t *testing.T) {
		r, stop := stuck(t, worker.Route{}, "a:fail")
		r.run("pause", "--yes")
		r.expectFailure(drain, "partition 0: work is pending and it is paused: run keyrail resume")
		stop()
		r.expectFailure(drain, "partition 0: work is pending and the group has no members")
	})
	t.Run("halted", func(t *testing.T) {
		r := newLiveRoute(t, worker.Route{})
		r.haltByLosingARetry()
		r.expectFailure(drain, "partition 0: halted: records were pending")
	})
}

func TestDrainTimesOutNamingWhatIsLeft(t *testing.T) {
	r := newLiveRoute(t, worker.Route{})
	r.send(0, "a:fail")
	r.startWorker()
	r.awaitCaughtUp()
	r.expectFailure([]string{"drain", "--yes", "--timeout", "500ms"}, "timed out after 500ms with 1 retry", "keyrail retry-now")
}

func TestDrainReportsWhatAnotherConsumerWouldRepeat(t *testing.T) {
	r := newLiveRoute(t, worker.Route{SideTopics: worker.DeadLetterOnly})
	r.send(0, "a:ok", "b:fail", "c:ok", "d:ok")
	r.startWorker()
	r.expectHandled("a:ok", "c:ok", "d:ok")
	expectText(t, r.run("drain", "--yes"), "Partition 0: another consumer will repeat up to 2 finished records above the commit at offset 1")
}

func TestDrainMakesWayForOtherSideTopics(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]func(*liveRoute){
		"order": func(r *liveRoute) { r.route.Order = worker.OrderPartition },
		"dlq":   func(r *liveRoute) { r.route.SideTopics = worker.DeadLetterOnly },
		"none": func(r *liveRoute) {
			r.route.SideTopics = worker.NoSideTopics
			r.run("seek", "--all-partitions", "--to", "current", "--yes")
		},
		"template": func(r *liveRoute) { r.names.Template = "{kind}.{group}.{topic}" },
	} {
		t.Run(name, func(t *testing.T) {
			r := newLiveRoute(t, worker.Route{})
			r.send(0, "a:fail", "a:next")
			stop := r.startWorker()
			r.awaitCaughtUp()
			stop()

			// Pending retries still run on a route that makes no more.
			r.route.Retry = retrytopics.List()
			r.mended.Store(true)
			stop = r.startWorker()
			r.run("retry-now", "--yes")
			r.run("drain", "--yes")
			stop()

			change(r)
			r.config.SideTopicTemplate = r.names.Template
			r.send(0, "a:last")
			r.startWorker()
			if r.route.SideTopics != worker.NoSideTopics {
				r.run("resume", "--yes")
			}
			r.expectHandled("a:fail", "a:next", "a:last")
			if r.awaitCaughtUp().Partitions[0].Paused {
				t.Error("the status says that it is paused")
			}
		})
	}
}

func TestDrainWarnsIfItMayNotPurge(t *testing.T) {
	t.Parallel()
	cluster := fakeBrokers(t)
	cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DeleteRecords}, Err: kerr.TopicAuthorizationFailed, Count: -1})
	r := newLiveRouteAt(t, cluster.ListenAddrs()[0], worker.Route{})
	r.startWorker()
	drain := r.start("drain", "--yes")
	drain.expectExit(t, 0)
	expectText(t, drain.stderr.String(), "warning: cannot purge the side topics")
}
