package main

import (
	"testing"

	"github.com/keyrail/keyrail/worker"
)

func TestPauseWaitsForCallsAndOutlastsARestart(t *testing.T) {
	r := newLiveRoute(t, worker.Route{Concurrency: 2})
	r.send(0, "a:block", "a:next")
	stop := r.startWorker()
	r.await("the call", func() bool { return r.blocked.Load() == 1 })

	pause := r.start("pause", "--yes")
	pause.stderr.await(t, "waiting for partition 0: calls are still running")
	expectText(t, squeezed(r.run("status")), "0 pausing", "1 paused")
	close(r.unblock)
	pause.expectExit(t, 0)
	expectText(t, pause.stdout.String(), "Paused")

	stop()
	r.startWorker()
	r.run("retry-now", "--yes") // which shows that the new worker has recovered
	r.expectHandled("a:block")
	expectText(t, r.run("resume", "--yes", "--json"), `{"command":"resume","result":"obeyed","partitions":2}`)
	r.expectHandled("a:block", "a:next")
}

func TestPauseIsQueuedWhileNoWorkerRuns(t *testing.T) {
	r := newLiveRoute(t, worker.Route{})
	r.startWorker()()
	r.send(0, "a:ok")
	expectText(t, r.run("pause", "--yes"), "The pause is queued")
	expectText(t, r.run("status"), "unowned, pause queued")
	r.startWorker()
	r.awaitStatus("the pause", func(s statusJSON) bool { return s.Partitions[0].Still && s.Partitions[0].Queued == "" })
	r.expectHandled()
}

func TestPauseNamesThePartitionsThatHaveNotObeyed(t *testing.T) {
	r := newLiveRoute(t, worker.Route{Concurrency: 2})
	r.send(1, "a:block")
	r.startWorker()
	r.await("the call", func() bool { return r.blocked.Load() == 1 })
	interrupted := r.start("pause", "--yes")
	interrupted.stderr.await(t, "waiting for partition 1: calls are still running")
	interrupted.stop()
	interrupted.expectExit(t, exitFailure)
	expectText(t, interrupted.stderr.String(), "keyrail: interrupted; the pause stays in force")

	c := r.expectFailure([]string{"pause", "--yes", "--json", "--timeout", "5s"}, "timed out after 5s", "not confirmed for partition 1: calls are still running")
	expectText(t, c.stdout.String(), `"result":"unconfirmed"`, `"outstanding":{"1":"calls are still running"}`)
}

func TestPauseIsNotConfirmedByOneThatAResumeIsAboutToLift(t *testing.T) {
	r := newLiveRoute(t, worker.Route{Park: true})
	r.blockAReplay("a:next", "pause") // with no Concurrency, its owner reads no command meanwhile
	r.run("pause", "--yes")
	resume := r.start("resume", "--yes")
	resume.stderr.await(t, "waiting for partition 0: its owner has not confirmed it")
	resume.stop()

	pause := r.start("pause", "--yes")
	pause.stderr.await(t, "waiting for partition 0: its owner has not confirmed it")
	close(r.unblock)
	pause.expectExit(t, 0)
}

func TestPauseDoesNotWaitForAHaltedPartition(t *testing.T) {
	r := newLiveRoute(t, worker.Route{})
	r.haltByLosingARetry()
	r.expectFailure([]string{"pause", "--yes", "--timeout", "1h"}, "all have obeyed but partition 0: halted: records were pending")
}

func TestPauseAsksFirst(t *testing.T) {
	r := newLiveRoute(t, worker.Route{})
	r.startWorker()()
	unattended := r.start("pause")
	unattended.expectExit(t, exitUsage)
	expectText(t, unattended.stderr.String(), "--yes")
	startAnswering(t, "n\n", r.args("pause")...).expectExit(t, exitFailure)
	expectText(t, r.run("pause", "--dry-run", "--yes", "--json"), `"result":"dry-run"`)
	if queued := r.status().Partitions[0].Queued; queued != "" {
		t.Fatalf("a %s was written without consent", queued)
	}
	startAnswering(t, "y\n", r.args("pause")...).expectExit(t, 0)
	if r.status().Partitions[0].Queued != "pause" {
		t.Error("no pause was written")
	}
}

func TestPauseRefusesARouteWithoutSideTopics(t *testing.T) {
	r := newLiveRoute(t, worker.Route{SideTopics: worker.NoSideTopics})
	r.startWorker()
	r.expectFailure([]string{"pause", "--yes"}, "a route with no side topics takes no commands")
	expectText(t, r.run("drain"), "the route has no side topics")
}

func TestRetryNowEndsAnHoursWait(t *testing.T) {
	r := newLiveRoute(t, worker.Route{})
	r.send(0, "a:fail", "a:next")
	r.startWorker()
	r.awaitCaughtUp()
	r.mended.Store(true)
	expectText(t, r.run("retry-now", "--yes"), "All waiting retries are due")
	r.expectHandled("a:fail", "a:next")
}

func TestResumeResetsTheFuseThatStatusShows(t *testing.T) {
	r := newLiveRoute(t, worker.Route{Fuse: worker.Fuse{DeadLetters: 1}})
	r.send(0, "a:dead", "a:next")
	r.startWorker()
	r.awaitStatus("the fuse", func(s statusJSON) bool { return s.Partitions[0].FuseBlown })
	expectText(t, r.run("status"), "blown the fuse", "keyrail resume")
	r.run("resume", "--yes")
	r.expectHandled("a:next")
	r.awaitStatus("the fuse to be reset", func(s statusJSON) bool { return !s.Partitions[0].FuseBlown })
}
